# The chart's values for the guest. Every image comes from its own registry.
controller:
  image: {repository: "localhost:5000/gpufleet", tag: v1}
operands: {enabled: true}
rolloutPolicy: {enabled: true}

driver:
  nvidiaDriverCRD: {enabled: true}
  repository: &registry localhost:5000
  version: "600.1"
  kernelModuleType: open # as GPUDirect Storage demands
  manager: &manager {repository: *registry, image: manager, version: v1}
  startupProbe: {initialDelaySeconds: 5, periodSeconds: 3, failureThreshold: 40}
  upgradePolicy:
    gpuPodDeletion: {force: true}
gds: &sidecar {repository: *registry, image: driver, version: "600.1"}
gdrcopy: *sidecar

toolkit: &operand {repository: *registry, image: operand, version: v1}
validator: *operand
devicePlugin: *operand
gfd: *operand
migManager: *operand
dcgmExporter: {<<: *operand, image: dcgm-exporter, serviceMonitor: {enabled: false}}

vfioManager: {<<: *operand, driverManager: *manager}
vgpuDeviceManager: {<<: *operand, image: vgpu-device-manager}
sandboxDevicePlugin: {<<: *operand, image: sandbox-device-plugin}

draDriver:
  <<: *operand
  image: dra-driver
  gpus:
    kubeletPlugin:
      healthcheck: {enabled: false}
      env: [{name: MASK_NVIDIA_DRIVER_PARAMS, value: "true"}]
  computeDomains:
    kubeletPlugin:
      healthcheck: {enabled: false}
