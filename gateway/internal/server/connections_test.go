package server

import (
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// callers hands out connections from the hosts that it is sent.
type callers struct {
	net.Listener
	next chan *caller
}

type caller struct {
	net.Conn
	host   string
	closed bool
}

func (l callers) Accept() (net.Conn, error) { return <-l.next, nil }
func (c *caller) RemoteAddr() net.Addr      { return &net.TCPAddr{IP: net.ParseIP(c.host)} }
func (c *caller) Close() error              { c.closed = true; return nil }

func TestTheHostWithTheMostConnectionsLosesItsOldest(t *testing.T) {
	source := callers{next: make(chan *caller, 1)}
	listener := bounded(source, 3)
	var all []*caller
	connect := func(host string) net.Conn {
		all = append(all, &caller{host: host})
		source.next <- all[len(all)-1]
		conn, err := listener.Accept()
		require.NoError(t, err)
		return conn
	}
	closed := func() (indexes []int) {
		for i, c := range all {
			if c.closed {
				indexes = append(indexes, i)
			}
		}
		return indexes
	}
	apiServer := connect("192.0.2.1")
	for range 4 {
		connect("192.0.2.2")
	}
	assert.Equal(t, []int{1, 2}, closed())
	require.NoError(t, errors.Join(apiServer.Close(), apiServer.Close()))
	connect("192.0.2.1")
	assert.Equal(t, []int{0, 1, 2}, closed(), "one place was free")
	connect("192.0.2.3")
	assert.Equal(t, []int{0, 1, 2, 3}, closed())
}
