#!/bin/bash
# fetch-kubernetes.sh DIR [MORE...]: puts into DIR/bin those Kubernetes programs, and Helm, that are not on PATH.
# They come from conda-forge if there is a client for it, or else from the projects' own releases.
set -euo pipefail
tools=$(realpath -m "$1")
PATH=$tools/bin:$PATH
kubernetes_version=1.34.3
helm_version=4.2.0
: "${KUBERNETES_RELEASES:=https://dl.k8s.io/release}" "${HELM_RELEASES:=https://get.helm.sh}"

die() {
  echo "setup: $*" >&2
  exit 1
}

from_conda() {
  local client
  client=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  echo "setup: installing $* from conda-forge into $tools"
  "$client" create --yes --quiet --prefix "$tools/conda" --override-channels --channel conda-forge \
    "kubernetes-server=$kubernetes_version" "kubernetes-client=$kubernetes_version" "kubernetes-helm=$helm_version" \
    >/dev/null || return 1
  for program; do ln -sf "../conda/bin/$program" "$tools/bin/$program"; done
}

# download URL CHECKSUM_SUFFIX FILE
download() {
  local expected
  echo "setup: downloading $1"
  if ! expected=$(curl -fsSL --retry 3 "$1$2") || ! curl -fsSL --retry 3 -o "$3" "$1"; then
    die "cannot download $1; put the program on PATH, or install micromamba"
  fi
  sha256sum --check --status <<<"${expected%% *}  $3" || die "$1 does not match its checksum"
}

from_releases() {
  local arch
  arch=$(uname -m)
  arch=${arch/x86_64/amd64}
  arch=${arch/aarch64/arm64}
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  for program; do
    if [[ $program == helm ]]; then
      download "$HELM_RELEASES/helm-v$helm_version-linux-$arch.tar.gz" .sha256sum "$scratch/helm.tar.gz"
      tar -xzOf "$scratch/helm.tar.gz" "linux-$arch/helm" >"$scratch/helm"
    else
      download "$KUBERNETES_RELEASES/v$kubernetes_version/bin/linux/$arch/$program" .sha256 "$scratch/$program"
    fi
    install -m 755 "$scratch/$program" "$tools/bin/"
  done
}

missing=()
for program in kube-apiserver kube-controller-manager kube-scheduler kubectl helm "${@:2}"; do
  command -v "$program" >/dev/null || missing+=("$program")
done
if ((${#missing[@]})); then
  mkdir -p "$tools/bin"
  from_conda "${missing[@]}" || from_releases "${missing[@]}"
fi
