package server

import (
	"net"
	"slices"
	"sync"
)

// boundedListener keeps the number of open connections, and so their memory, within a limit.
// To stop accepting would let one caller shut out the API server and the kubelet's probes. So
// past the limit it closes the oldest connection of the host that has the most.
type boundedListener struct {
	net.Listener
	limit int

	mu     sync.Mutex
	open   int
	byHost map[string][]*boundedConnection
}

type boundedConnection struct {
	net.Conn
	host     string
	listener *boundedListener
}

func bounded(listener net.Listener, limit int) net.Listener {
	return &boundedListener{Listener: listener, limit: limit, byHost: map[string][]*boundedConnection{}}
}

func (l *boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	c := &boundedConnection{conn, host, l}
	if surplus := l.add(c); surplus != nil {
		_ = surplus.Close() // fails only if it is closed already
	}
	return c, nil
}

func (l *boundedListener) add(c *boundedConnection) (surplus *boundedConnection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byHost[c.host] = append(l.byHost[c.host], c)
	if l.open++; l.open <= l.limit {
		return nil
	}
	var most []*boundedConnection
	for _, connections := range l.byHost {
		if len(connections) > len(most) {
			most = connections
		}
	}
	return most[0]
}

func (c *boundedConnection) Close() error {
	l := c.listener
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.byHost[c.host], c); i >= 0 {
		l.open--
		if l.byHost[c.host] = slices.Delete(l.byHost[c.host], i, i+1); len(l.byHost[c.host]) == 0 {
			delete(l.byHost, c.host)
		}
	}
	return c.Conn.Close()
}
