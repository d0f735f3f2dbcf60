#!/bin/bash
# prepare.sh WORK: makes the guest's kernel and disk in WORK, with every image in a registry on that disk.
# It runs as root in a mount namespace of its own. A step is skipped while its code and inputs are unchanged.
set -euo pipefail
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
work=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
here=tests/node
mkdir -p "$work"
exec 3>&2
# shellcheck source=tests/node/images.sh
. $here/images.sh

# step FUNCTION INPUT...   an input is a file, a folder, or the mark $work/STEP.done of an earlier step
step() {
  local mark=$work/$1.done key started=$SECONDS
  key=$({ declare -f "$1" bootstrap && find /dev/null "${@:2}" -type f -print0 | sort -z | xargs -0r sha256sum; } | sha256sum)
  [[ -f $mark && $(<"$mark") == "$key" ]] && return
  echo "node-test: ${1//_/ } (log: $work/$1.log)"
  rm -f "$mark"
  # shellcheck disable=SC2064 # the step is known now
  trap "tail -n 20 '$work/$1.log' >&3" EXIT
  "$1" >"$work/$1.log" 2>&1
  trap - EXIT
  echo "$key" >"$mark"
  echo "node-test: that took $((SECONDS - started)) s"
}

# bootstrap FOLDER [OPTION...]   a minimal Debian 12 from the archive of this machine's apt, or else from Debian's own
bootstrap() {
  local archive
  # shellcheck disable=SC2016 # apt expands it
  archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' |
    sed -n '/^http/p' | sort -u | head -n 1)
  rm -rf --one-file-system "$1"
  mmdebstrap --variant=minbase "${@:2}" bookworm "$1" ${archive:+"$archive"}
}

install_guest_system() {
  bootstrap "$work/guest" --include=systemd,systemd-sysv,dbus,kmod,iproute2,iptables,procps \
    --include=containerd,runc,containernetworking-plugins,nginx-light,qemu-guest-agent
}

# Unpacked, not installed, so that this machine's /boot stays as it is. The kernel needs no initrd.
unpack_kernel_and_busybox() {
  local image release
  apt-get update -qq || true # a list that is out of date shows in the download
  image=$(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
  release=${image#linux-image-}
  rm -rf "$work/kernel"
  mkdir "$work/kernel"
  (cd "$work/kernel" && apt-get download -o APT::Sandbox::User=root "$image" "linux-headers-$release" \
    "linux-headers-${release%-cloud-amd64}-common" linux-kbuild-6.1 busybox-static)
  for package in "$work"/kernel/*.deb; do dpkg-deb --extract "$package" "$work/kernel"; done
  install -m 644 "$work/kernel/boot/vmlinuz-$release" "$work/vmlinuz"
  depmod --basedir "$work/kernel" "$release"
}

build_modules() {
  rm -rf "$work/module"
  cp -r $here/module "$work/module"
  # The kernel's build takes no space in a path, and its headers refer to each other by their installed paths.
  mount --bind "$work" /mnt
  sed -i 's| /usr/src/| /mnt/kernel/usr/src/|' /mnt/kernel/usr/src/*-cloud-amd64/Makefile
  make -C /mnt/kernel/usr/src/*-cloud-amd64 M=/mnt/module CONFIG_DEBUG_INFO_BTF_MODULES= modules
  umount /mnt
}

write_disk() {
  local root=$work/root
  rm -rf "$root" "$work/disk"
  cp -a "$work/guest" "$root"
  cp -r $here/guest/. "$root"
  cp -al "$work/kernel/lib/modules" "$root/usr/lib/modules"
  install "$(command -v kubelet)" "$root/usr/local/bin/"
  fill_registry "$root/srv/registry"
  systemctl --root="$root" add-wants multi-user.target guest-network guest-agent kubelet
  systemctl --root="$root" mask systemd-udevd systemd-udev-trigger serial-getty@ttyS0 getty.target timers.target
  mke2fs -q -t ext4 -d "$root" "$work/disk" 6G
  chmod 644 "$work/disk"
}

step install_guest_system
step unpack_kernel_and_busybox
step build_modules $here/module "$work/unpack_kernel_and_busybox.done"
step make_base_image
step build_gpufleet_image Dockerfile .dockerignore LICENSE Makefile CMakeLists.txt cmake scripts/{setup,copy-program}.sh \
  base kube rules metrics informers actors reports cli "$work/make_base_image.done"
step build_stand_in_images $here/stand-ins $here/images.sh scripts/copy-program.sh "$work/build_modules.done"
step write_disk $here/guest "$(realpath "$(command -v kubelet)")" ${MANAGER_IMAGE_ARCHIVE:+"$MANAGER_IMAGE_ARCHIVE"} \
  "$work"/{install_guest_system,build_gpufleet_image,build_stand_in_images}.done
echo "node-test: gpufleet's image is $(du -cb "$work"/images/gpufleet:*/* | awk 'END { print int($1 / 1e6 + 0.5) }') MB"
