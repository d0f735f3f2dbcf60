apiVersion: apps/v1
kind: Deployment
metadata: {name: gpu-operator}
spec:
  replicas: 1
  selector: {matchLabels: {app: gpu-operator}}
  template:
    metadata: {labels: {app: gpu-operator}}
    spec: {containers: [{name: operator, image: registry.example/operator}]}
---
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata: {name: cluster-policy}
spec:
  driver:
    {{- omit .Values.driver "upgradePolicy" | toYaml | nindent 4 }}
    upgradePolicy: {autoUpgrade: true}
  toolkit: {{ toJson .Values.toolkit }}
  operator: {defaultRuntime: containerd}
  daemonsets: {}
  dcgm: {enabled: false}
  dcgmExporter: {enabled: true}
  devicePlugin: {enabled: true}
  gfd: {enabled: true}
  mig: {strategy: mixed}
  nodeStatusExporter: {enabled: false}
{{- range .Values.extraObjects }}
---
{{ toYaml . }}
{{- end }}
