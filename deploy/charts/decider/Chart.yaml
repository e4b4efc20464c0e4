apiVersion: v2
name: decider
description: One team's decider behind a Service, with mutual TLS from the Postern gateway
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0"
