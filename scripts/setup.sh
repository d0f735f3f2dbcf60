#!/bin/bash
# setup.sh GROUP...: installs whatever is missing for build, test, lint, fuzz, package, node or caf-source.
# Libraries and compilers come from apt. Servers go into .tools/, so that no service is installed or started.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
PATH=$tools/bin:$PATH

die() {
  echo "setup: $*" >&2
  exit 1
}

have() { command -v "$1" >/dev/null; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  else
    have sudo || die "this needs root, and there is no sudo: $*"
    sudo "$@"
  fi
}

update_once() {
  [[ -v updated ]] && return
  updated=yes
  as_root apt-get update -qq || echo "setup: apt-get update failed; trying the package lists at hand" >&2
}

install_packages() {
  if ! have apt-get; then
    echo "setup: no apt here; assuming that you have the equivalents of: $*" >&2
    return
  fi
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "setup: installing ${missing[*]}"
  update_once
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# unpack_programs PACKAGE PROGRAM...
unpack_programs() {
  local package=$1 program missing=()
  for program in "${@:2}"; do have "$program" || missing+=("./usr/bin/$program"); done
  ((${#missing[@]})) || return 0
  have apt-get || die "put ${*:2} on PATH"
  echo "setup: unpacking $package into .tools/"
  update_once
  local download
  download=$(mktemp -d)
  (cd "$download" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "$package")
  dpkg-deb --fsys-tarfile "$download"/*.deb | tar -x -C "$download" "${missing[@]}"
  mkdir -p "$tools/bin"
  mv "$download"/usr/bin/* "$tools/bin/"
  rm -r "$download"
}

# With a source list and state of its own, so that the machine's apt configuration stays as it is.
fetch_caf_source() {
  [[ -d $tools/caf ]] && return
  update_once
  local state=$tools/apt
  mkdir -p "$state/lists/partial"
  # shellcheck disable=SC2016 # apt expands these
  apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Label: Debian' | sort -u >"$state/sources.list"
  local apt=(apt-get -qq -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  (cd "$state" && "${apt[@]}" source --tar-only "$(dpkg-query -W -f '${source:Package}=${source:Version}' libcaf-dev)")
  mkdir -p "$state/caf"
  tar -xf "$state"/*.orig.tar.* -C "$state/caf" --strip-components=1
  mv "$state/caf" "$tools/caf"
  rm -r "$state"
}

for group; do
  case $group in
    build)
      install_packages g++ cmake ninja-build mold pkgconf tzdata libcaf-dev libcctz-dev libcli11-dev \
        libcpp-httplib-dev libcurl4-openssl-dev libexpected-dev libfmt-dev libsimdjson-dev libspdlog-dev libssl-dev \
        libutfcpp-dev libyaml-cpp-dev nlohmann-json3-dev prometheus-cpp-dev uuid-dev
      ;;
    test)
      install_packages libbenchmark-dev libfccp-dev libgmock-dev libgtest-dev ca-certificates curl dpkg-dev file lua5.1
      unpack_programs etcd-server etcd
      unpack_programs etcd-client etcdctl
      unpack_programs prometheus prometheus promtool
      scripts/fetch-kubernetes.sh "$tools"
      ;;
    lint) install_packages clang-format clang-tidy git shellcheck ;;
    fuzz) install_packages clang libclang-rt-dev ;;
    package) install_packages dpkg-dev file ;;
    node)
      install_packages buildah e2fsprogs kmod libelf1 mmdebstrap procps qemu-system-x86 socat systemd
      scripts/fetch-kubernetes.sh "$tools" kubelet
      ;;
    caf-source) fetch_caf_source ;;
    *) die "unknown group $group; choose from build, test, lint, fuzz, package, node and caf-source" ;;
  esac
done
