apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{- include "postern.clusterMetadata" . | nindent 2 }}
description: Other Pods may not be admitted until the gateway runs.
value: 1000000000
{{- end }}
