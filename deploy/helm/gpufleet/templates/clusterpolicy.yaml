{{- if and .Values.clusterPolicy.deployCR (not .Values.useExistingResources) }}
{{- $values := .Values }}
{{- $driver := dict }}
{{- if not $values.driver.nvidiaDriverCRD.enabled }}
  {{- $driver = include "gpufleet.driver" $values.driver | fromYaml }}
  {{- range $key, $value := pick $values.driver "repoConfig" "licensingConfig" "virtualTopology" }}
    {{- $_ := set $driver $key $value }}
  {{- end }}
{{- end }}
{{- $_ := set $driver "enabled" $values.driver.enabled }}
{{- $_ := set $driver "useNvidiaDriverCRD" $values.driver.nvidiaDriverCRD.enabled }}

{{- $vgpu := include "gpufleet.container" $values.vgpuManager | fromYaml }}
{{- range $key, $value := pick $values.vgpuManager "hostNetwork" "resources" "kernelModuleConfig" }}
  {{- $_ := set $vgpu $key $value }}
{{- end }}
{{- $_ := set $vgpu "driverManager" (include "gpufleet.container" $values.vgpuManager.driverManager | fromYaml) }}

{{- $spec := dict "driver" $driver "vgpuManager" $vgpu "hostPaths" $values.hostPaths "sandboxWorkloads" $values.sandboxWorkloads }}
{{- if ($values.psa).enabled }}{{ $_ := set $spec "psa" (dict "enabled" true) }}{{ end }}
{{- range $sidecar := list "gds" "gdrcopy" }}
  {{- $_ := set $spec $sidecar (include "gpufleet.container" (get $values $sidecar) | fromYaml) }}
{{- end }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {{- include "gpufleet.labels" . | nindent 4 }}
  {{- if $values.keepDrivers }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
spec:
  {{- include "gpufleet.compact" $spec | nindent 2 }}
  daemonsets: {{- include "gpufleet.pods" $values.daemonsets | nindent 4 }}
  operator:
    use_ocp_driver_toolkit: {{ $values.operator.use_ocp_driver_toolkit | default false }}
  # gpufleet runs none of these. The GPU Operator's CRD demands the sections.
  {{- range list "dcgm" "dcgmExporter" "devicePlugin" "gfd" "nodeStatusExporter" "toolkit" }}
  {{ . }}: {enabled: false}
  {{- end }}
{{- end }}
