package remote

import (
	"context"
	"net"
	"runtime"

	"google.golang.org/grpc/credentials"
)

// batching lets requests gather between two writes to a decider, so that under load
// one system call and one wake-up of that process carry several. No request waits
// for another. gRPC does the same by itself, but only for less than a kilobyte.
type batching struct {
	credentials.TransportCredentials
}

func (b batching) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := b.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		return nil, nil, err
	}
	return yielding{conn}, info, nil
}

func (b batching) Clone() credentials.TransportCredentials {
	return batching{b.TransportCredentials.Clone()}
}

// wellFilled is a write that has already carried a few of the usual requests.
const wellFilled = 8 << 10

type yielding struct{ net.Conn }

func (y yielding) Write(data []byte) (int, error) {
	written, err := y.Conn.Write(data)
	if len(data) < wellFilled {
		runtime.Gosched()
	}
	return written, err
}
