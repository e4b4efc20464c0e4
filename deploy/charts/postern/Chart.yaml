apiVersion: v2
name: postern
description: An admission gateway that hands requests to gRPC deciders
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
