#!/bin/sh
# The entry point of a driver image. The image sets DRIVER_VERSION, and FAST_PATH if it stores its digest.
# shellcheck source=common.sh
. /usr/bin/common

unload_modules() {
  is_loaded nvidia || return 0
  [ "$(cat /sys/module/nvidia/refcnt)" = 0 ] || return
  for module in nvidia_peermem nvidia_fs gdrdrv nvidia; do
    if is_loaded $module; then rmmod $module || return; fi
  done
}

shut_down() {
  unload_modules && unmount_driver_root && rm -f /run/nvidia/nvidia-driver.pid
}

install_driver() {
  exec 3>/run/nvidia/nvidia-driver.pid
  flock -n 3 || die "driver $DRIVER_VERSION finds another one running"
  trap 'exit 1' TERM
  mkdir -p /run/nvidia/validations /run/nvidia/driver /usr/src
  echo NotReady >/run/nvidia/validations/.driver-daemons-status
  if [ -n "$FAST_PATH" ] && has_wanted_module; then
    say "driver $DRIVER_VERSION keeps the module"
  else
    unload_modules || die "driver $DRIVER_VERSION cannot unload the module"
    say "driver $DRIVER_VERSION builds its module"
    sleep 5
    insmod /drivers/nvidia.ko version="$DRIVER_VERSION"
  fi
  unmount_driver_root
  sed "s/@VERSION@/$DRIVER_VERSION/" /drivers/nvidia-smi >/usr/bin/nvidia-smi
  chmod +x /usr/bin/nvidia-smi
  echo Ready >/run/nvidia/validations/.driver-daemons-status
  mount --make-runbindable /sys
  mount --rbind / /run/nvidia/driver
  if [ -n "$FAST_PATH" ]; then echo "${DRIVER_CONFIG_DIGEST:-}" >/run/nvidia/nvidia-driver.state; fi
  say "driver $DRIVER_VERSION is installed"
  # As the real one does, it stays until it is killed if the module is in use.
  until_stopped shut_down
}

# load_addition MODULE
load_addition() {
  is_loaded "$1" || insmod "/drivers/$1.ko"
  say "sidecar loads $1"
  until_stopped true
}

case "${0##*/} $1" in
  "nvidia-driver init") install_driver ;;
  "nvidia-driver reload_nvidia_peermem")
    until is_loaded nvidia; do sleep 2; done
    load_addition nvidia_peermem
    ;;
  "nvidia-driver probe_nvidia_peermem") is_loaded nvidia_peermem ;;
  "nvidia-gds-driver install") load_addition nvidia_fs ;;
  "nvidia-gdrcopy-driver install") load_addition gdrdrv ;;
  *) die "driver does not know $*" ;;
esac
