{{- if .Values.flowControl.enabled }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {{- include "postern.clusterMetadata" . | nindent 2 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: {{ .Values.flowControl.shares }}
    # Seats lent to a burst of evictions would be held by those that wait for us.
    lendablePercent: 0
    limitResponse:
      type: Queue
      # The gateway is one flow, so one queue.
      queuing: {queues: 1, handSize: 1, queueLengthLimit: 1000}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {{- include "postern.clusterMetadata" . | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: postern}
  # Ahead of the built-in schemas for service accounts, at 900 and 9000.
  matchingPrecedence: 700
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: postern, namespace: {{ quote .Release.Namespace }}}
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
      nonResourceRules:
        - verbs: [get]
          nonResourceURLs: ["*"]
{{- end }}
