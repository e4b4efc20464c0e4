# Refuses kubectl exec and attach into Pods labelled postern.dev/no-exec=true.
# The request holds only the command: parent is the Pod.
apiVersion: postern.dev/v1alpha1
kind: Decider
metadata:
  name: no-exec
spec:
  handler: cel
  params:
    validations:
      - expression: parent.metadata.?labels[?'postern.dev/no-exec'].orValue('') != 'true'
        messageExpression: "'Pod ' + request.name + ' is labelled postern.dev/no-exec'"
  rules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CONNECT]
      resources: [pods/exec, pods/attach]
