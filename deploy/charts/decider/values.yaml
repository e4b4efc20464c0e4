# The decider's image, with its tag or digest. Required.
image: ""
imagePullSecrets: []
args: []
env: []
replicas: 2
port: 9443

# Decider specs by name. The chart adds each one's endpoint. Deciders are
# cluster-scoped, so leave this empty if someone else applies them.
deciders: {}

# Turns mutual TLS off, for a service mesh that provides its own.
plaintext: false

gateway:
  namespace: postern-system

networkPolicy:
  # Admits only the gateway's Pods. Turn it off if they use the host's network.
  enabled: true

# Left empty, the decider gets no token for the Kubernetes API.
serviceAccountName: ""
resources:
  requests: {cpu: 50m, memory: 64Mi}
  limits: {memory: 512Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
