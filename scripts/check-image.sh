#!/bin/bash
# check-image.sh [GIT_URL]: follows the Dockerfile with chroot, for a machine that has no container engine. Run as root.
# A minimal Debian 12 from debootstrap stands for each base image, and a clone of GIT_URL (default: this checkout's
# last commit) for the build context. It leaves a root for each stage in build-image/, and there a script `run` that
# starts the entry point as the image's user.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build-image
url=${1:-file://$PWD}

die() {
  echo "check-image: $*" >&2
  exit 1
}

((EUID == 0)) || die "chroot needs root"
if [[ ! -d $work/base ]]; then
  command -v debootstrap >/dev/null || die "install debootstrap"
  rm -rf --one-file-system "$work/base.partial"
  mkdir -p "$work"
  debootstrap --variant=minbase bookworm "$work/base.partial" >"$work/debootstrap.log"
  mv "$work/base.partial" "$work/base"
fi
rm -rf "$work/context"
git clone -q "$url" "$work/context"

# from IMAGE AS NAME
from() {
  [[ $1 == debian:12-slim && $# == 3 ]] || die "FROM must read: debian:12-slim AS name"
  root=$work/stage-$3 user=0:0 directory=/
  rm -rf --one-file-system "$root"
  cp -a "$work/base" "$root"
  # As Debian's images do, keep packages from starting services.
  printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
}

# copy [--from=STAGE] SOURCE FOLDER
copy() {
  local origin=$work/context
  if [[ $1 == --from=* ]]; then
    origin=$work/stage-${1#--from=}
    shift
  fi
  local target=$root/$2
  [[ $2 == /* ]] || target=$root/$directory/$2
  mkdir -p "$target"
  # shellcheck disable=SC2086 # the source may be a pattern
  cp -a "$origin"/$1 "$target"
}

run() {
  chroot --userspec="$user" "$root" env -i -C "$directory" PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/ sh -c "$1" </dev/null
}

# shellcheck disable=SC2162 # without -r, read joins continued lines
while read instruction rest; do
  [[ -z $instruction || $instruction == '#'* ]] && continue
  echo "check-image: $instruction $rest"
  read -ra words <<<"$rest"
  case $instruction in
    FROM) from "${words[@]}" ;;
    COPY) copy "${words[@]}" ;;
    RUN) run "$rest" ;;
    USER) user=$rest ;;
    WORKDIR) directory=$rest && mkdir -p "$root/$directory" ;;
    ENTRYPOINT) entry_point=$(tr -d '[]",' <<<"$rest") ;;
    CMD | EXPOSE | LABEL) ;;
    *) die "this script does not know $instruction" ;;
  esac
done <"$work/context/Dockerfile"

printf '#!/bin/bash\nexec chroot --userspec=%q %q %s "$@"\n' "$user" "$root" "$entry_point" >"$work/run"
chmod +x "$work/run"
"$work/run" --version
