# Keeps replicas × memory limits of each workload within 8Gi, in the namespaces
# that carry the label below. The rule also covers kubectl scale and autoscalers.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: memory-budget
spec:
  handler: replica-budget
  params:
    maxMemory: 8Gi
  rules:
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [deployments, statefulsets]
  namespaceSelector:
    matchLabels:
      postern.dev/budget: standard
