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

{{/* Takes (list repository tag-or-digest). */}}
{{- define "gpufleet.image" -}}
{{- $tag := toString (last .) -}}
{{ first . }}{{ ternary "@" ":" (hasPrefix "sha256:" $tag) }}{{ $tag }}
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
