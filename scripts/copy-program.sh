#!/bin/bash
# copy-program.sh ROOT PROGRAM...: copies programs into ROOT/usr/bin, with the shared libraries that they load.
# Each library's Debian package leaves its licence there, and its version where image scanners look for it. So does
# each of DATA_PACKAGES, whose files the caller copies.
set -euo pipefail
root=$1
shift

# record_package NAME
record_package() {
  mkdir -p "$root/var/lib/dpkg/status.d"
  dpkg-query --status "$1" >"$root/var/lib/dpkg/status.d/${1%:*}"
  install -D -m 644 "/usr/share/doc/${1%:*}/copyright" "$root/usr/share/doc/${1%:*}/copyright"
}

install -D -s -t "$root/usr/bin" "$@"
ldd "$@" | sed -nE 's|.*[[:space:]](/[^ ]+) \(0x.*|\1|p' | sort -u | while read -r library; do
  install -D "$library" "$root$library"
  # dpkg knows a file by the path that its package gave, which may lack the /usr.
  file=$(realpath "$library")
  owner=$(dpkg-query --search "*${file#/usr}")
  record_package "${owner%%: *}"
done
for package in ${DATA_PACKAGES:-}; do record_package "$package"; done
