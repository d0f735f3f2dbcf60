apiVersion: nvidia.com/v1alpha1
kind: NVIDIADriver
metadata:
  name: training
  uid: bfac7359-6033-45ce-88d6-53db0078526e
spec:
  repository: registry.example:5000/gpu
  image: driver
  version: "570.172.08"
  kernelModuleType: open
  args: [--no-drm]
  env:
    - {name: https_proxy, value: "http://gate.example:8080"}
    - {name: MOTTO, value: grüß "dich"}
  manager:
    repository: registry.example:5000/gpu
    image: k8s-driver-manager
    version: v0.12.0
    env:
      - {name: ENABLE_AUTO_DRAIN, value: "true"}
  rdma: {enabled: true, useHostMofed: true}
  gds: {enabled: true, repository: registry.example/gpu, image: nvidia-fs, version: 2.26.6, env: [{name: A, value: b}]}
  gdrcopy: {enabled: true, repository: registry.example/gpu, image: gdrdrv, version: v2.5.1}
  secretEnv: tokens
  repoConfig: {name: mirrors}
  certConfig: {name: authorities}
  kernelModuleConfig: {name: options}
  virtualTopologyConfig: {name: topology}
  licensingConfig: {secretName: licence}
