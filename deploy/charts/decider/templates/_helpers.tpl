{{- define "decider.selector" -}}
app.kubernetes.io/name: postern-decider
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "decider.metadata" -}}
name: {{ quote .Release.Name }}
namespace: {{ quote .Release.Namespace }}
labels: {{- include "decider.selector" . | nindent 2 }}
{{- end }}

{{/* The name under which the gateway looks for a Service's Secret. */}}
{{- define "decider.secret" -}}
{{ .Release.Name }}-postern-tls
{{- end }}
