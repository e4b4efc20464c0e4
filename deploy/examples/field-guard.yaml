# Lets the network plugin change two Node labels and nothing else. The rule also
# covers labels, annotations and finalizers written through nodes/status.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: aws-node-labels
spec:
  handler: field-guard
  params:
    allow: # in a JSON Pointer, ~1 stands for /
      - /metadata/labels/vpc.amazonaws.com~1has-trunk-attached
      - /metadata/labels/vpc.amazonaws.com~1eniConfig
  users: ["system:serviceaccount:kube-system:aws-node"]
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [nodes]
