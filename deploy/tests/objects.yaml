# What is in the cluster before each case of examples.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {postern.dev/budget: standard}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  labels: {interceptDBSetPodEvictions: "true"}
spec:
  containers: [{name: db, image: example.com/db:1}]
---
apiVersion: v1
kind: Pod
metadata:
  name: db-1
  namespace: shop
  labels: {interceptDBSetPodEvictions: "true"}
  annotations: {postern.dev/evictable: "true"}
spec:
  containers: [{name: db, image: example.com/db:1}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: example.com/web:1
          resources:
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {pool: general}
