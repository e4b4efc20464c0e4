{{- /*
The chart makes these empty and the gateway fills them. So an upgrade or a GitOps
sync finds nothing to undo, and the webhooks that an uninstall removes cannot come
back. The gateway makes its own Lease, since Argo CD never applies one.
*/}}
{{- range list "Validating" "Mutating" }}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata: {{- include "postern.clusterMetadata" $ | nindent 2 }}
  annotations:
    # Else AKS hides from every webhook each namespace that has the label control-plane.
    admissions.enforcer/disabled: "true"
---
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: postern-certs
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "postern.labels" . | nindent 4 }}
