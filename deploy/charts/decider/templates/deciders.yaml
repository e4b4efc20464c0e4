{{- $endpoint := dict "service" (dict "namespace" .Release.Namespace "name" .Release.Name "port" .Values.port) }}
{{- if .Values.plaintext }}
{{- $_ := set $endpoint "tls" (dict "plaintext" true) }}
{{- end }}
{{- range $name, $spec := .Values.deciders }}
---
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: {{ quote $name }}
  labels: {{- include "decider.selector" $ | nindent 4 }}
spec: {{- set (deepCopy $spec) "endpoint" $endpoint | toYaml | nindent 2 }}
{{- end }}
