package testbed

import (
	"io"
	"net"
	"slices"
	"sync"
)

// Balancer stands in for kube-proxy: it hands each new connection to the next ready
// backend, and leaves established ones where they are.
type Balancer struct {
	listener net.Listener

	mu       sync.Mutex
	ready    []string
	open     map[net.Conn]string // the callers' connections, and their backends
	accepted int
}

// NewBalancer accepts connections until the listener is closed.
func NewBalancer(listener net.Listener) *Balancer {
	b := &Balancer{listener: listener, open: map[net.Conn]string{}}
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

// Port is the one that it listens on.
func (b *Balancer) Port() string {
	_, port, _ := net.SplitHostPort(b.listener.Addr().String())
	return port
}

// Set says whether a backend gets new connections.
func (b *Balancer) Set(backend string, ready bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.ready, backend); i < 0 && ready {
		b.ready = append(b.ready, backend)
	} else if i >= 0 && !ready {
		b.ready = slices.Delete(b.ready, i, i+1)
	}
}

// Sever makes a backend unready, and ends the connections that it has.
func (b *Balancer) Sever(backend string) {
	b.Set(backend, false)
	b.mu.Lock()
	defer b.mu.Unlock()
	for caller, to := range b.open {
		if to == backend {
			caller.Close()
		}
	}
}

// Connections counts those that were handed on so far.
func (b *Balancer) Connections() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accepted
}

func (b *Balancer) forward(caller net.Conn) {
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

// connect dials under the lock, so that a backend gets nothing new once Set has returned.
func (b *Balancer) connect(caller net.Conn) net.Conn {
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
