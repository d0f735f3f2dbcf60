#!/bin/sh
# The validator's checks. COMPONENT names one, and each leaves a file that other pods wait for.
# shellcheck source=common.sh
. /usr/bin/common

cd /run/nvidia/validations

driver_works() {
  [ -f .driver-ctr-ready ] && chroot "${DRIVER_INSTALL_DIR_CTR_PATH:-/run/nvidia/driver}" nvidia-smi || return
  for feature in GDRCOPY_ENABLED:gdrdrv GDS_ENABLED:nvidia_fs GPU_DIRECT_RDMA_ENABLED:nvidia_peermem; do
    if grep -qx "${feature%:*}: true" .driver-ctr-ready; then is_loaded "${feature#*:}" || return; fi
  done
}

# Like the real one, it runs a pod of its own beside gpufleet's.
run_cuda_pod() {
  pods=namespaces/$OPERATOR_NAMESPACE/pods
  api "$pods/nvidia-cuda-validator?gracePeriodSeconds=0" --request DELETE >/dev/null 2>&1 || true
  api "$pods" --header 'Content-Type: application/yaml' --data-binary @- >/dev/null <<END
metadata: {name: nvidia-cuda-validator, labels: {app: nvidia-cuda-validator}}
spec:
  nodeName: $NODE_NAME
  runtimeClassName: $VALIDATOR_RUNTIME_CLASS
  restartPolicy: OnFailure
  tolerations: [{operator: Exists}]
  containers:
    - {name: cuda, image: "$VALIDATOR_IMAGE", command: [nvidia-smi], env: [{name: NVIDIA_VISIBLE_DEVICES, value: all}]}
END
  until [ "$(api "$pods/nvidia-cuda-validator" | value_of phase)" = Succeeded ]; do sleep 2; done
}

# Passes at once, with no file, on a node that is set up for another workload.
only_for_workload() {
  workload=$(api "nodes/$NODE_NAME" | value_of nvidia.com/gpu.workload.config)
  echo "${workload:=$DEFAULT_GPU_WORKLOAD_CONFIG}" >workload-type
  [ "$workload" = "$1" ] || exit 0
}

rm -f "$COMPONENT-ready"
findings=
case $COMPONENT in
  driver)
    until driver_works; do sleep 2; done
    findings=$(printf '%s\n' IS_HOST_DRIVER=false NVIDIA_DRIVER_ROOT=/run/nvidia/driver \
      DRIVER_ROOT_CTR_PATH=/driver-root NVIDIA_DEV_ROOT=/run/nvidia/driver DEV_ROOT_CTR_PATH=/driver-root)
    ;;
  toolkit) nvidia-smi ;;
  cuda) run_cuda_pod ;;
  plugin) until api "nodes/$NODE_NAME" | grep -q '"nvidia.com/gpu": "1"'; do sleep 2; done ;;
  cc-manager) ;;
  vfio-pci) only_for_workload vm-passthrough ;;
  vgpu-devices) only_for_workload vm-vgpu ;;
  vgpu-manager)
    only_for_workload vm-vgpu
    until chroot /run/nvidia/driver nvidia-smi; do sleep 2; done
    ;;
  *) die "validator does not know $COMPONENT" ;;
esac
say "validator passes $COMPONENT"
echo "$findings" >"$COMPONENT-ready"
