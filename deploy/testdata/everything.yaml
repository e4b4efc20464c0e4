# Every option that works without other projects' CRDs and under restricted Pod security.
image: {repository: registry.example.com/postern, tag: "1.2"}
imagePullSecrets: [{name: registry}]
port: 10250
excludeNamespaces: [kube-system, cilium]
settings: {log-level: debug, service-port: 8443}
env: [{name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://collector.tracing:4317"}]
sidecars:
  - name: team
    image: registry.example.com/team:1
    env: [{name: POSTERN_LISTEN, value: "unix:///run/postern/team.sock"}]
    volumeMounts: [{name: scratch, mountPath: /tmp}]
volumes: [{name: scratch, emptyDir: {}}]
volumeMounts: [{name: scratch, mountPath: /scratch}]
tls: {secretName: own, clientCA: "line one\nline two\n"}
networkPolicy:
  webhookFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  metricsFrom: [{namespaceSelector: {matchLabels: {role: monitoring}}}]
monitoring: {dashboard: true, labels: {release: monitoring}}
priorityClassName: system-cluster-critical
nodeSelector: {role: infra}
tolerations: [{key: infra, operator: Exists}]
affinity:
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector: {matchLabels: {app.kubernetes.io/name: postern}}
podLabels: {team: platform}
podAnnotations: {example.com/note: "yes"}
