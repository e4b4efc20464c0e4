apiVersion: v1
kind: ConfigMap
metadata: {{- include "postern.metadata" . | nindent 2 }}
data:
  config.yaml: | {{- include "postern.config" . | nindent 4 }}
  {{- with .Values.tls.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
