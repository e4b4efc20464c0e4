# Gives the new Pods of one namespace a team label and a seccomp profile.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: pod-defaults
spec:
  handler: defaults
  phase: Mutate
  params:
    always:
      metadata:
        labels:
          example.com/team: shop
    ifAbsent:
      spec:
        securityContext:
          seccompProfile:
            type: RuntimeDefault
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: shop
