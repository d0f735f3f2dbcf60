#!/bin/sh
# The init container of a driver pod. It pauses the operands, which hold the device, and unloads the modules.
# shellcheck source=common.sh
. /usr/bin/common

[ "$1" = uninstall_driver ] || die "manager does not know $*"
node=$(api "nodes/$NODE_NAME")

# set_deploy_labels PAUSED   an absent label is written as empty, as the real one does
set_deploy_labels() {
  labels=
  for operand in operator-validator container-toolkit device-plugin gpu-feature-discovery dcgm dcgm-exporter \
    mig-manager sandbox-validator sandbox-device-plugin vgpu-device-manager dra-validator dra-driver client; do
    value=$(echo "$node" | value_of "nvidia.com/gpu.deploy.$operand")
    case $value in true | paused-for-driver-upgrade) value=$1 ;; esac
    labels="$labels${labels:+,}\"nvidia.com/gpu.deploy.$operand\": \"$value\""
  done
  api "nodes/$NODE_NAME" --request PATCH --header 'Content-Type: application/merge-patch+json' \
    --data "{\"metadata\": {\"labels\": {$labels}}}" >/dev/null
}

operands_are_gone() {
  apps=nvidia-operator-validator,nvidia-container-toolkit-daemonset,nvidia-device-plugin-daemonset
  apps=$apps,gpu-feature-discovery,nvidia-dcgm-exporter,nvidia-mig-manager,nvidia-dra-driver-kubelet-plugin
  pods=$(api "namespaces/$OPERATOR_NAMESPACE/pods" --get --data-urlencode "labelSelector=app in ($apps)" \
    --data-urlencode "fieldSelector=spec.nodeName=$NODE_NAME") || return
  echo "$pods" | grep -q '"items": \[\]'
}

# Here the real one would cordon, evict and uncordon by itself, outside every budget.
if [ "$ENABLE_GPU_POD_EVICTION" = true ] &&
  [ "$(echo "$node" | value_of nvidia.com/gpu-driver-upgrade-enabled)" != true ]; then
  say "manager is left in charge of the node"
fi

trap 'set_deploy_labels true' EXIT
if is_loaded nvidia; then
  say "manager pauses the operands"
  set_deploy_labels paused-for-driver-upgrade
  until operands_are_gone; do sleep 2; done
  if has_wanted_module; then
    say "manager keeps the module"
  else
    unload_modules || die "manager cannot unload the module"
  fi
fi
unmount_driver_root
rm -f /run/nvidia/nvidia-driver.pid
