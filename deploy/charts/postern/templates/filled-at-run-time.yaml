{{- /*
The chart makes these empty and the gateway fills them. So the gateway needs no
right to create anything, an upgrade or a GitOps sync finds nothing to undo, and
what an uninstall removes cannot come back.
*/}}
{{- range list "Validating" "Mutating" }}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata: {{- include "postern.clusterMetadata" $ | nindent 2 }}
---
{{- end }}
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {{- include "postern.metadata" . | nindent 2 }}
---
apiVersion: v1
kind: Secret
metadata:
  name: postern-certs
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
