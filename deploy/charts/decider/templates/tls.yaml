{{- /* An empty Secret, and the gateway's right to fill that one alone. */}}
{{- if not .Values.plaintext }}
{{- $name := include "decider.secret" . }}
{{- $metadata := set (include "decider.metadata" . | fromYaml) "name" $name | toYaml }}
apiVersion: v1
kind: Secret
metadata: {{- $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: postern, namespace: {{ quote .Values.gateway.namespace }}}
{{- end }}
