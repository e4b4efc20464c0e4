// Package e2e tests bin/postern from outside, with a real kube-apiserver and kubectl. Run it
// with `make test-e2e`. The tests share one API server, and each has a namespace and a gateway.
package e2e
