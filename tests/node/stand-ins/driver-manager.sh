#!/bin/sh
# The init container of a driver pod. It pauses the operands, which hold the device, and unloads the modules.
# shellcheck source=common.sh
. /usr/bin/common

[ "$1" = uninstall_driver ] || die "manager does not know $*"
node=$(api "nodes/$NODE_NAME")

operands="operator-validator container-toolkit device-plugin gpu-feature-discovery dcgm dcgm-exporter nvsm mig-manager
  sandbox-validator sandbox-device-plugin vgpu-device-manager dra-validator dcgm-dra dcgm-exporter-dra client"

# set_deploy_labels VALUE OPERANDS   like the real one, it writes most absent labels as empty
set_deploy_labels() {
  labels=
  for operand in $2; do
    value=$(echo "$node" | value_of "nvidia.com/gpu.deploy.$operand")
    case $operand=$value in
      mig-manager= | client=) continue ;;
      *=true | *=paused-for-driver-upgrade) value=$1 ;;
    esac
    labels="$labels${labels:+,}\"nvidia.com/gpu.deploy.$operand\": \"$value\""
  done
  api "nodes/$NODE_NAME" --request PATCH --header 'Content-Type: application/merge-patch+json' \
    --data "{\"metadata\": {\"labels\": {$labels}}}" >/dev/null
}

# pause OPERANDS APPS   returns once the node has no pod with one of those labels `app`
pause() {
  set_deploy_labels paused-for-driver-upgrade "$1"
  until api "namespaces/$OPERATOR_NAMESPACE/pods" --get --data-urlencode "labelSelector=app in ($2)" \
    --data-urlencode "fieldSelector=spec.nodeName=$NODE_NAME" | grep -q '"items": \[\]'; do sleep 2; done
}

# Unlike the driver, it removes the idle modules even if the main one is in use.
unload_what_it_can() {
  for module in nvidia_peermem nvidia_fs gdrdrv nvidia; do
    if is_loaded $module; then rmmod $module || die "manager cannot unload the module"; fi
  done
}

# Here the real one would cordon, evict and uncordon by itself, outside every budget.
if [ "$ENABLE_GPU_POD_EVICTION" = true ] &&
  [ "$(echo "$node" | value_of nvidia.com/gpu-driver-upgrade-enabled)" != true ]; then
  say "manager is left in charge of the node"
fi

trap 'set_deploy_labels true "$operands dra-driver"' EXIT
if is_loaded nvidia; then
  say "manager pauses the operands"
  apps=nvidia-operator-validator,nvidia-container-toolkit-daemonset,nvidia-device-plugin-daemonset,gpu-feature-discovery
  apps=$apps,nvidia-dcgm,nvidia-dcgm-exporter,nvidia-dcgm-dra,nvidia-dcgm-exporter-dra,nvidia-mig-manager
  pause "$operands" $apps,nvidia-sandbox-validator,nvidia-sandbox-device-plugin-daemonset,nvidia-vgpu-device-manager
fi
pause dra-driver nvidia-dra-driver-kubelet-plugin
has_wanted_module || unload_what_it_can
unmount_driver_root
rm -f /run/nvidia/nvidia-driver.pid
