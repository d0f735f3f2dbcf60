apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
spec:
  hostPaths: {rootFS: /sysroot}
  driver:
    repository: registry.example:5000/gpu
    image: driver
    version: "570.172.08"
    kernelModuleType: open
    args: [init, --no-drm]
    env:
      - {name: KERNEL_MODULE_TYPE, value: auto}
      - {name: MOTTO, value: grüß "dich"}
    manager:
      repository: registry.example:5000/gpu
      image: k8s-driver-manager
      version: v0.12.0
      env:
        - {name: ENABLE_AUTO_DRAIN, value: "true"}
    rdma: {enabled: true, useHostMofed: true}
    secretEnv: tokens
    repoConfig: {configMapName: mirrors}
    certConfig: {name: authorities}
    kernelModuleConfig: {name: options}
    virtualTopology: {config: topology}
    licensingConfig: {secretName: licence}
  gds: {enabled: true, repository: registry.example/gpu, image: nvidia-fs, version: 2.26.6, env: [{name: A, value: b}]}
  gdrcopy: {enabled: true, repository: registry.example/gpu, image: gdrdrv, version: v2.5.1}
