# What the gateway would otherwise read from a cluster: the objects that the
# recorded evictions and the recorded scale refer to.
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: drain-0
  labels: {team: payments, interceptDBSetPodEvictions: "true"}
spec:
  containers: [{name: db, image: registry.example.com/shop/db:16}]
status: {phase: Running}
---
apiVersion: v1
kind: Pod
metadata:
  namespace: shop
  name: evict
  labels: {team: payments}
spec:
  containers: [{name: app, image: registry.example.com/shop/checkout:1.42.0}]
status: {phase: Running}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: shop
  name: checkout
  # The recorded Scale names this version of the Deployment.
  uid: b0355058-58d5-4187-a959-cfb8b934fa1f
  resourceVersion: "242"
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: checkout}
  template:
    metadata:
      labels: {app.kubernetes.io/name: checkout}
    spec:
      containers:
        - name: app
          image: registry.example.com/shop/checkout:1.43.0
          resources:
            limits: {memory: 512Mi}
        - name: proxy
          image: registry.example.com/infra/envoy:v1.31.2
          resources:
            limits: {memory: 128Mi}
