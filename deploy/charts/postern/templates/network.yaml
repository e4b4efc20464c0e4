apiVersion: v1
kind: Service
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  selector: {{- include "postern.selector" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ get .Values.settings "service-port" | default 443 }}
      targetPort: webhook
{{- if and .Values.networkPolicy.enabled (not .Values.hostNetwork) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "postern.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "postern.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ .Values.port }}, protocol: TCP}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from:
        {{- toYaml . | nindent 8 }}
        {{- /* On GKE and AKS the API server's calls come from these Pods, not from its own address. */}}
        {{- range list "k8s-app" "app" }}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
          podSelector: {matchLabels: { {{- . }}: konnectivity-agent}}
        {{- end }}
      {{- end }}
    - ports: [{port: {{ .Values.metricsPort }}, protocol: TCP}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
