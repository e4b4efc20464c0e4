// Package e2e tests bin/postern from outside, with a real kube-apiserver and
// kubectl. Run it with `make test-e2e`.
//
// The tests share one control plane. Each has an env: a namespace and a gateway
// of its own, whose Deciders are confined to that namespace, so tests run in
// parallel. The files named harness_*_test.go hold that machinery.
package e2e
