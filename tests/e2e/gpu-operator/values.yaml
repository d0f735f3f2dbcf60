driver:
  repository: registry.example
  image: driver
  version: 580.65.06
  manager: {repository: registry.example, image: driver-manager, version: v1}
  kernelModuleConfig: {name: module-options}
  upgradePolicy: {autoUpgrade: true, maxUnavailable: 100%, gpuPodDeletion: {force: true}}
toolkit: {enabled: true, repository: registry.example, image: toolkit, version: v1}
extraObjects:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: module-options}, data: {nvidia.conf: A=1}}
