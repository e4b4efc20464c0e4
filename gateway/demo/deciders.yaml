# The demo's own Deciders. Its others are in deploy/examples.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: memory-budget
spec:
  handler: replica-budget
  params: {maxMemory: 2Gi}
  rules:
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [deployments]
---
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: inventory
spec:
  endpoint:
    address: INVENTORY_ADDRESS # The demo fills this in.
  phase: Mutate
  sideEffects: NoneOnDryRun
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, DELETE]
      resources: [pods]
