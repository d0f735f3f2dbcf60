#!/bin/bash
# The release downloads of scripts/fetch-kubernetes.sh, against a folder that is laid out like the projects' sites.
set -euo pipefail
script=$(realpath "$(dirname "$0")/../../scripts/fetch-kubernetes.sh")
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
fail() {
  echo "FAILED: $*"
  exit 1
}

# A PATH with no conda client, and with kubectl alone of the five.
mkdir path
for tool in curl gzip install mkdir mktemp realpath rm sha256sum tar uname; do ln -s "$(command -v $tool)" path/; done
ln -s /bin/true path/kubectl

arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
release=site/v$(sed -n 's/^kubernetes_version=//p' "$script")/bin/linux/$arch
archive=helm-v$(sed -n 's/^helm_version=//p' "$script")-linux-$arch.tar.gz
mkdir -p "$release" "linux-$arch"
for program in kube-apiserver kube-controller-manager kube-scheduler; do
  echo "echo $program" >"$release/$program"
  sha256sum <"$release/$program" | head -c 64 >"$release/$program.sha256"
done
echo "echo helm" >"linux-$arch/helm"
tar -czf "site/$archive" "linux-$arch"
(cd site && sha256sum "$archive" >"$archive.sha256sum")

fetch() { env PATH="$scratch/path" KUBERNETES_RELEASES="file://$scratch/site" HELM_RELEASES="file://$scratch/site" "$script" "$1"; }

fetch good
for program in kube-apiserver kube-controller-manager kube-scheduler helm; do
  [[ $(good/bin/$program) == "$program" ]] || fail "$program was not installed"
done
[[ ! -e good/bin/kubectl ]] || fail "kubectl was on PATH and was fetched anyway"

echo damaged >>"$release/kube-apiserver"
fetch bad 2>errors && fail "a damaged download was accepted"
grep -q "does not match its checksum" errors || fail "the error names no cause: $(cat errors)"
[[ ! -e bad/bin/kube-apiserver ]] || fail "a damaged download was kept"
