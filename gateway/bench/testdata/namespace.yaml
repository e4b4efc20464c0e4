apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels:
    env: prod
    kubernetes.io/metadata.name: shop
