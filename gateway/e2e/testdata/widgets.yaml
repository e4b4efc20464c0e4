# A custom resource with two versions, no fixed schema and its own replica path.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: &schema
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
      subresources: &subresources
        status: {}
        scale: {specReplicasPath: .spec.pool.size, statusReplicasPath: .status.size}
    - name: v1beta1
      served: true
      storage: false
      schema: *schema
      subresources: *subresources
