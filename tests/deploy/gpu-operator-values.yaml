# Values as a team would write them for NVIDIA's GPU Operator chart.
operator:
  repository: registry.example/not-for-gpufleet
  upgradeCRD: true
toolkit:
  version: not-for-gpufleet
node-feature-discovery:
  priorityClassName: not-for-gpufleet
daemonsets:
  updateStrategy: RollingUpdate
  labels: {team: ml, empty: "", ticket: 20260101}
driver:
  version: 580
  useOpenKernelModules: false
  env:
    - {name: TEXT, value: 'a: "b" {{ c }}'}
  repoConfig: {configMapName: mirror}
  licensingConfig: {configMapName: licence, nlsEnabled: false}
  virtualTopology: {config: topology}
  upgradePolicy:
    maxParallelUpgrades: 0
    maxUnavailable: "2"
    gpuPodDeletion: {force: true}
gds:
  enabled: true
