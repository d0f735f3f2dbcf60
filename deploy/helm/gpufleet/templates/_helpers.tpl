{{/* Short enough that every suffix used here fits in 63 characters. */}}
{{- define "gpufleet.name" -}}
{{- ternary .Release.Name (printf "%s-gpufleet" .Release.Name) (contains "gpufleet" .Release.Name) | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "gpufleet.selector" -}}
app.kubernetes.io/name: gpufleet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "gpufleet.labels" -}}
{{ include "gpufleet.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes .Values. Helm drops a key that is left blank, and that must not cost a fleet its drivers. */}}
{{- define "gpufleet.keepsDrivers" -}}
{{ if ne (toString .keepDrivers) "false" }}true{{ end }}
{{- end }}

{{/* The annotations by which Helm, Flux and Argo CD leave an object alone when they would delete it. */}}
{{- define "gpufleet.keep" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}

{{/* The cluster's ClusterPolicy, as YAML for fromYaml. Empty if there is none, and under `helm template`. */}}
{{- define "gpufleet.livePolicy" -}}
{{- if .Capabilities.APIVersions.Has "nvidia.com/v1/ClusterPolicy" -}}
{{ lookup "nvidia.com/v1" "ClusterPolicy" "" "cluster-policy" | toYaml }}
{{- end -}}
{{- end }}

{{/* Takes (list repository tag-or-digest). */}}
{{- define "gpufleet.image" -}}
{{- $tag := toString (last .) -}}
{{ first . }}{{ ternary "@" ":" (hasPrefix "sha256:" $tag) }}{{ $tag }}
{{- end }}

{{/* The variables that name the images of drivers that name none, as YAML for fromYaml. Takes .Values. */}}
{{- define "gpufleet.defaultImages" -}}
{{- $variables := dict "driver" "DRIVER_IMAGE" "driverManager" "DRIVER_MANAGER_IMAGE" "gds" "GDS_IMAGE" "gdrcopy" "GDRCOPY_IMAGE" "vgpuManager" "VGPU_MANAGER_IMAGE" -}}
{{- $images := dict -}}
{{- /* The GPU Operator's chart sets them through operator.env. */ -}}
{{- range (.operator).env -}}
  {{- if and .value (has .name (values $variables)) }}{{ $_ := set $images .name .value }}{{ end -}}
{{- end -}}
{{- with .driver.manager -}}
  {{- if and .repository .image .version -}}
    {{- $_ := set $images "DRIVER_MANAGER_IMAGE" (include "gpufleet.image" (list (printf "%s/%s" .repository .image) .version)) -}}
  {{- end -}}
{{- end -}}
{{- range $key, $image := .controller.defaultImages -}}
  {{- if $image }}{{ $_ := set $images (get $variables $key) $image }}{{ end -}}
{{- end -}}
{{- /* Server-side apply refuses a variable that is named twice. */ -}}
{{- range .controller.env }}{{ $_ := unset $images .name }}{{ end -}}
{{ toYaml $images }}
{{- end }}

{{/* Takes (list root role-kind name namespace), and binds the role of that name to the controller. */}}
{{- define "gpufleet.binding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata:
  name: {{ index . 2 }}
  {{- with index . 3 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "gpufleet.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ include "gpufleet.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
