package install_test

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/internal/testbed"
)

// endpointLag is how long the Service takes to follow a replica's readiness.
const endpointLag = 200 * time.Millisecond

// replica is one Pod of the chart's Deployment.
type replica struct {
	*testbed.Gateway
	sandbox     *sandbox
	stock       *testbed.Process
	stopProbing func()
}

// start runs a replica as the Deployment now describes it, and waits until it is ready.
// Only the addresses to listen on, and the way to the API server, are not the chart's.
func (c cluster) start() *replica {
	c.t.Helper()
	r := &replica{sandbox: c.newSandbox(home, "postern")}
	var err error
	r.stock, err = testbed.Start(r.sandbox.command(r.sandbox.InitContainers[0]))
	require.NoError(c.t, err)
	c.owner.Cleanup(r.stock.Kill)

	kubeconfig, err := c.plane.WriteKubeconfig(filepath.Base(r.sandbox.dir), c.token(home, r.sandbox.ServiceAccountName))
	require.NoError(c.t, err)
	command := r.sandbox.command(r.sandbox.Containers[0])
	require.Equal(c.t, "serve", command.Args[0])
	command.Args[0] = "--kubeconfig=" + kubeconfig
	r.Gateway, err = testbed.StartGateway(c.ctx(), command)
	require.NoError(c.t, err)
	c.owner.Cleanup(r.Kill)

	c.service.Set(r.WebhookAddr, true)
	r.stopProbing = c.repeat(endpointLag, func(ctx context.Context) {
		ready := r.Ready(ctx) == nil
		time.Sleep(endpointLag)
		c.service.Set(r.WebhookAddr, ready)
	})
	c.replicas = append(c.replicas, r)
	return r
}

// stop ends replicas as the kubelet does: SIGTERM, and the sidecar last.
func (c cluster) stop(replicas ...*replica) {
	c.t.Helper()
	ended := make(chan error, len(replicas))
	for _, r := range replicas {
		go func() { ended <- r.Stop() }()
	}
	for range replicas {
		require.NoError(c.t, <-ended)
	}
	c.kill(replicas...)
}

// kill ends replicas at once. A Lease that one of them holds has to run out.
func (c cluster) kill(replicas ...*replica) {
	for _, r := range slices.Clone(replicas) {
		r.Kill()
		r.stock.Kill()
		r.sandbox.close()
		c.withdraw(r)
		c.replicas = slices.DeleteFunc(slices.Clone(c.replicas), func(other *replica) bool { return other == r })
	}
}

// withdraw leaves a replica running, with no traffic.
func (c cluster) withdraw(r *replica) {
	r.stopProbing()
	c.service.Sever(r.WebhookAddr)
}

// leader waits for a running replica to have taken the Lease.
func (c cluster) leader() (leader *replica) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		latest := time.Time{}
		for _, r := range c.replicas {
			for _, line := range r.Logged("leading") {
				since, err := time.Parse(time.RFC3339Nano, line["time"].(string))
				if require.NoError(t, err); since.After(latest) {
					leader, latest = r, since
				}
			}
		}
		assert.NotNil(t, leader)
	})
	return leader
}
