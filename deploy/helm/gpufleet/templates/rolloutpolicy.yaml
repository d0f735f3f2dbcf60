{{- if .Values.rolloutPolicy.enabled }}
apiVersion: gpufleet.io/v1alpha1
kind: RolloutPolicy
metadata:
  name: default
  labels: {{- include "gpufleet.labels" . | nindent 4 }}
spec: {{- toYaml (.Values.rolloutPolicy.spec | default dict) | nindent 2 }}
{{- end }}
