package install_test

import (
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// balancer stands in for kube-proxy: it hands each new connection to the next ready
// backend, and leaves established ones where they are.
type balancer struct {
	listener net.Listener

	mu       sync.Mutex
	ready    []string
	open     map[net.Conn]string // the callers' connections, and their backends
	accepted int
}

func newBalancer(t *testing.T) *balancer {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	b := &balancer{listener: listener, open: map[net.Conn]string{}}
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go b.forward(caller)
		}
	}()
	return b
}

func (b *balancer) port() string {
	_, port, _ := net.SplitHostPort(b.listener.Addr().String())
	return port
}

func (b *balancer) set(backend string, ready bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.ready, backend); i < 0 && ready {
		b.ready = append(b.ready, backend)
	} else if i >= 0 && !ready {
		b.ready = slices.Delete(b.ready, i, i+1)
	}
}

// sever also ends the connections that a backend has.
func (b *balancer) sever(backend string) {
	b.set(backend, false)
	b.mu.Lock()
	defer b.mu.Unlock()
	for caller, to := range b.open {
		if to == backend {
			caller.Close()
		}
	}
}

// connections counts those that were handed on so far.
func (b *balancer) connections() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accepted
}

func (b *balancer) forward(caller net.Conn) {
	defer caller.Close()
	backend := b.connect(caller)
	if backend == nil {
		return
	}
	go func() {
		_, _ = io.Copy(backend, caller) // either side's end is the other's
		backend.Close()
	}()
	_, _ = io.Copy(caller, backend)
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.open, caller)
}

// connect dials under the lock, so that a backend gets nothing new once set has returned.
func (b *balancer) connect(caller net.Conn) net.Conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.ready) == 0 {
		return nil
	}
	b.accepted++
	address := b.ready[b.accepted%len(b.ready)]
	backend, err := net.Dial("tcp", address)
	if err != nil {
		return nil
	}
	b.open[caller] = address
	return backend
}
