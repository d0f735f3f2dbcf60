# shellcheck shell=bash disable=SC2154 # prepare.sh sets $work and $here
# The steps of prepare.sh that make images. Each ends up as a folder $work/images/NAME:TAG.

buildah() {
  command buildah --storage-driver vfs --root "$work/containers" --runroot "$work/containers/run" "$@"
}

# export_image IMAGE NAME:TAG   uncompressed, which the emulated guest unpacks much faster
export_image() {
  mkdir -p "$work/images"
  buildah push --format oci --disable-compression "$1" "dir:$work/images/$2"
}

# In the place of the Dockerfile's base, so that no registry is needed.
make_base_image() {
  local container
  bootstrap "$work/base"
  container=$(buildah from scratch)
  buildah add "$container" "$work/base" /
  buildah commit --rm "$container" docker.io/library/debian:12-slim
}

build_gpufleet_image() {
  # The build folder is kept, so that the next build compiles only what has changed.
  mkdir -p "$work/gpufleet-build"
  buildah build --isolation chroot --network host --pull-never --volume "$work/gpufleet-build:/src/build" \
    --tag gpufleet .
  export_image gpufleet gpufleet:v1
}

# derive_image PARENT NAME:TAG [OPTION OF buildah config...]
derive_image() {
  local container
  container=$(buildah from --pull-never "$1")
  buildah config "${@:3}" "$container"
  buildah commit --rm "$container" "$2"
  export_image "$2" "$2"
}

# layer_image PARENT NAME FOLDER
layer_image() {
  local container
  container=$(buildah from --pull-never "$1")
  buildah add "$container" "$3" /
  buildah config --env PATH=/usr/bin:/usr/local/bin "$container"
  buildah commit --rm "$container" "$2"
}

# Like NVIDIA's, the operands' images have BusyBox and no bash. Those of the driver and the DRA plugin have both.
build_stand_in_images() {
  local root=$work/stand-ins/operand driver=$work/stand-ins/driver name
  rm -rf "$work/stand-ins"
  find "$work/images" -mindepth 1 -maxdepth 1 ! -name 'gpufleet:*' -exec rm -r {} +
  scripts/copy-program.sh "$root" /usr/bin/curl /usr/bin/flock /usr/bin/pkill
  install "$work/kernel/bin/busybox" "$root/usr/bin/"
  ln -s usr/bin "$root/bin"
  mkdir "$root/root"
  for name in $("$root/usr/bin/busybox" --list); do
    [[ -e $root/usr/bin/$name ]] || ln -s busybox "$root/usr/bin/$name"
  done
  for name in common driver-manager nvidia-{driver,validator,toolkit,container-runtime} operand pause; do
    install "$here/stand-ins/$name.sh" "$root/usr/bin/$name"
  done
  for name in nvidia-{device-plugin,mig-manager} gpu-feature-discovery dcgm-exporter vfio-manage job \
    sandbox-device-plugin vgpu-device-manager {gpu,compute-domain}-kubelet-plugin; do
    ln -s operand "$root/usr/bin/$name"
  done
  layer_image scratch operand "$root"

  scripts/copy-program.sh "$driver" /bin/bash
  install -D -t "$driver/drivers" "$work"/module/*.ko
  install "$here/stand-ins/nvidia-smi.sh" "$driver/drivers/nvidia-smi"
  for name in gds gdrcopy; do ln -s nvidia-driver "$driver/usr/bin/nvidia-$name-driver"; done
  layer_image operand with-bash "$driver"

  derive_image operand operand:v1 --cmd false
  derive_image operand pause:v1 --cmd pause
  for name in dcgm-exporter sandbox-device-plugin vgpu-device-manager; do derive_image operand $name:v1 --cmd $name; done
  derive_image with-bash dra-driver:v1 --cmd false
  for name in 600.{1..8} 666.1; do
    derive_image with-bash "driver:$name-debian12" --env DRIVER_VERSION="$name" --env FAST_PATH=yes
  done
  derive_image with-bash driver:500.1-debian12 --env DRIVER_VERSION=500.1 --env FAST_PATH=
}

# fill_registry FOLDER   in the layout that the guest's nginx serves
fill_registry() {
  local image digest
  if [[ -n ${MANAGER_IMAGE_ARCHIVE:-} ]]; then
    export_image "$(buildah pull --quiet "docker-archive:$MANAGER_IMAGE_ARCHIVE")" manager:v1
  else
    export_image operand manager:v1
  fi
  mkdir -p "$1"/{blobs,tags}
  for image in "$work"/images/*; do
    digest=$(sha256sum <"$image/manifest.json")
    cp "$image"/* "$1/blobs/"
    cp "$image/manifest.json" "$1/blobs/${digest%% *}"
    cp "$image/manifest.json" "$1/tags/${image##*/}"
  done
  chmod -R a+rX "$1"
}
