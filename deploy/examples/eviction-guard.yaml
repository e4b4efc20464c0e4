# Makes kubectl drain wait for database Pods. Release one with
#   kubectl annotate pod NAME postern.dev/evictable=true
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: protect-databases
spec:
  handler: eviction-guard
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods/eviction]
  # These are the Pod's labels, not the Eviction's.
  objectSelector:
    matchLabels:
      interceptDBSetPodEvictions: "true"
