{{/* Each of these returns YAML for fromYaml. */}}

{{/* A map without its nulls and empty strings, lists and maps, at any depth. False and 0 are settings, and stay. */}}
{{- define "gpufleet.compact" -}}
{{- $kept := dict -}}
{{- range $key, $value := . -}}
  {{- if kindIs "map" $value }}{{ $value = include "gpufleet.compact" $value | fromYaml }}{{ end -}}
  {{- if or $value (has (kindOf $value) (list "bool" "float64" "int64" "int")) }}{{ $_ := set $kept $key $value }}{{ end -}}
{{- end -}}
{{ toYaml $kept }}
{{- end }}

{{/* The image and environment of one container. YAML reads a driver branch such as 580 as a number. */}}
{{- define "gpufleet.container" -}}
{{- $fields := pick . "enabled" "repository" "image" "imagePullPolicy" "imagePullSecrets" "args" "env" -}}
{{ toYaml (set $fields "version" (.version | default "" | toString)) }}
{{- end }}

{{/* What a ClusterPolicy's driver section and an NVIDIADriver's spec have in common. Takes .Values.driver. */}}
{{- define "gpufleet.driver" -}}
{{- $spec := omit (include "gpufleet.container" . | fromYaml) "enabled" -}}
{{- range $key, $value := pick . "kernelModuleType" "usePrecompiled" "hostNetwork" "secretEnv" "resources" "rdma" "startupProbe" "livenessProbe" "readinessProbe" "certConfig" "kernelModuleConfig" -}}
  {{- $_ := set $spec $key $value -}}
{{- end -}}
{{- $_ := set $spec "manager" (include "gpufleet.container" .manager | fromYaml) -}}
{{- with .upgradePolicy -}}
  {{- $policy := pick . "autoUpgrade" "maxParallelUpgrades" "maxUnavailable" "waitForCompletion" "drain" -}}
  {{- /* podDeletion is the field's own name, and so the one that messages give. */ -}}
  {{- $deletion := deepCopy (.gpuPodDeletion | default dict) -}}
  {{- range $key, $value := .podDeletion }}{{ $_ := set $deletion $key $value }}{{ end -}}
  {{- $_ := set $spec "upgradePolicy" (set $policy "podDeletion" $deletion) -}}
{{- end -}}
{{ toYaml $spec }}
{{- end }}

{{/* Labels and annotations as text, whatever YAML made of them. An empty value is a real one. */}}
{{- define "gpufleet.strings" -}}
{{- $strings := dict -}}
{{- range $key, $value := . -}}
  {{- if and (kindIs "float64" $value) (eq (floor $value) $value) }}{{ $value = int64 $value }}{{ end -}}
  {{- if not (kindIs "invalid" $value) }}{{ $_ := set $strings $key (toString $value) }}{{ end -}}
{{- end -}}
{{ toYaml $strings }}
{{- end }}

{{/* The settings of driver pods. Nothing of the chart's own goes here, or a new chart would restart every driver. */}}
{{- define "gpufleet.pods" -}}
{{- $pods := include "gpufleet.compact" (pick . "priorityClassName" "tolerations" "podSecurityContext") | fromYaml -}}
{{- range $key, $value := pick . "labels" "annotations" -}}
  {{- with $value }}{{ $_ := set $pods $key (include "gpufleet.strings" . | fromYaml) }}{{ end -}}
{{- end -}}
{{ toYaml $pods }}
{{- end }}
