# Lets the Pods of one service account assume an AWS role.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: aws-identity
spec:
  handler: pod-identity
  phase: Mutate
  params:
    roles:
      shop/checkout: arn:aws:iam::111122223333:role/checkout
  # A second pass covers the containers that later mutators inject.
  reinvocationPolicy: IfNeeded
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE] # UPDATE is for kubectl debug
      resources: [pods]
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: shop
