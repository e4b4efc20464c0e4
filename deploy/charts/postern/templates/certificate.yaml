{{- with .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "postern.metadata" $ | nindent 2 }}
spec:
  secretName: {{ include "postern.servingSecret" $ | quote }}
  dnsNames: [postern.{{ $.Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
  issuerRef: {{- toYaml . | nindent 4 }}
{{- end }}
