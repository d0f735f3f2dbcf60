#!/bin/sh
# Gives containerd the NVIDIA runtime for as long as this runs. Both changes restart containerd.
# shellcheck source=common.sh
. /usr/bin/common

remove_runtime() { sed -i '/^# The NVIDIA runtime/,$d' "$CONTAINERD_CONFIG"; }

restart_containerd() {
  [ -S "$CONTAINERD_SOCKET" ] || die "toolkit finds no socket at $CONTAINERD_SOCKET"
  pkill -HUP -x containerd
}

clean_up() {
  say "toolkit stops"
  remove_runtime
  restart_containerd
}

say "toolkit starts with the driver in $NVIDIA_DRIVER_ROOT"
[ -x "$DRIVER_ROOT_CTR_PATH/usr/bin/nvidia-smi" ] || die "toolkit finds no driver"
mkdir -p "$ROOT/toolkit"
cp /usr/bin/nvidia-container-runtime "$ROOT/toolkit/"
remove_runtime
cat >>"$CONTAINERD_CONFIG" <<END
# The NVIDIA runtime
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.$CONTAINERD_RUNTIME_CLASS]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$ROOT/toolkit/nvidia-container-runtime"}
END
sync "$CONTAINERD_CONFIG" "$ROOT/toolkit/nvidia-container-runtime"
restart_containerd
until_stopped clean_up
