package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
)

func TestCapReplicas(t *testing.T) {
	handler := decider.WithParams(capReplicas)
	web := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: new(int32(7))}}

	for replicas, want := range map[int]string{
		0: "allowed",
		6: "allowed", // over the cap, but going down
		8: "denied: too many replicas; spec.replicas: may be at most 5",
	} {
		out := decidertest.Run(t, handler, decidertest.Scale(web, replicas).WithParams("max: 5"))
		assert.Equal(t, want, out.String())
	}
}
