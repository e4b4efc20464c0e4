package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/decider/decidertest"
)

func TestKeepPrimary(t *testing.T) {
	handler := decider.Func(keepPrimary)
	primary := `{apiVersion: v1, kind: Pod, metadata: {name: db-0, labels: {role: primary}}}`
	standby := `{apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {role: standby}}}`

	out := decidertest.Run(t, handler, decidertest.Evict(primary))
	assert.Equal(t, "denied: db-0 is the primary: fail over first", out.String())
	assert.True(t, decidertest.Run(t, handler, decidertest.Evict(standby)).Allowed)
	assert.True(t, decidertest.Run(t, handler, decidertest.Delete(primary)).Allowed)
}
