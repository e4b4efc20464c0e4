# Something to try the example Deciders on.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {postern.dev/budget: standard}
---
# There is no controller manager to make these, and every Pod needs one.
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: default, name: default}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: shop, name: default}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: shop, name: checkout}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: db-0
  labels: {interceptDBSetPodEvictions: "true"}
spec:
  nodeName: node-1
  # With no kubelet to confirm its end, it would otherwise stay terminating.
  terminationGracePeriodSeconds: 0
  containers: [{name: db, image: registry.example.com/shop/db:16}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: checkout}
spec:
  replicas: 3
  selector:
    matchLabels: {app: checkout}
  template:
    metadata:
      labels: {app: checkout}
    spec:
      serviceAccountName: checkout
      containers:
        - name: app
          image: registry.example.com/shop/checkout:1.42.0
          resources:
            limits: {memory: 1Gi}
---
# The network plugin may edit Nodes, as far as RBAC is concerned.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: aws-node}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: aws-node}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: aws-node}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: aws-node}
