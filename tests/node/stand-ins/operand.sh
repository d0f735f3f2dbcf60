#!/bin/sh
# Every other operand, under the name of its program. It tells what its script has prepared for it, and most hold the
# device open, so that the module cannot be unloaded until the driver manager has paused them.
# shellcheck source=common.sh
. /usr/bin/common

name=${0##*/}
case $name in
  nvidia-device-plugin)
    nvidia-smi
    details="driver=$NVIDIA_DRIVER_ROOT gdrcopy=${GDRCOPY_ENABLED:-} gds=${GDS_ENABLED:-} mofed=${MOFED_ENABLED:-}"
    ;;
  nvidia-mig-manager) details="host-clients=$WITH_SHUTDOWN_HOST_GPU_CLIENTS" ;;
  *-kubelet-plugin) details="driver=$NVIDIA_DRIVER_ROOT $(cat /proc/driver/nvidia/params)" ;;
  dcgm-exporter)
    mkdir -p /www && touch /www/health
    httpd -p "${DCGM_EXPORTER_LISTEN#:}" -h /www
    ;;
esac
say "$name starts" ${details:+"$details"} "$@"
case $name in
  vfio-manage) exit ;;
  *-kubelet-plugin | sandbox-device-plugin | vgpu-device-manager) ;;
  *) exec 3</dev/nvidia0 ;;
esac
until_stopped true
