package remote

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/api/v1alpha1"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

const (
	// flowWindow is fixed, which spares the pings that gRPC sizes its windows by.
	flowWindow = 4 << 20
	// dnsInterval is how often a host name is resolved again. gRPC's own resolver
	// waits for a connection to break, and so never sees a new replica.
	dnsInterval  = 5 * time.Second
	tcpKeepAlive = 30 * time.Second
)

// connection reaches all replicas behind one endpoint.
type connection struct {
	endpoint *v1alpha1.Endpoint
	channel  *grpc.ClientConn
	service  pb.DeciderServiceClient
	streams  streams
	// empty is set while a Service is known to have no ready endpoint.
	empty atomic.Bool
	stop  context.CancelFunc
}

func (p *Pool) connect(endpoint *v1alpha1.Endpoint) (*connection, error) {
	// gRPC's dialer leaves keepalives to the kernel, which waits two hours: longer than balancers do.
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		return (&net.Dialer{KeepAlive: tcpKeepAlive}).DialContext(ctx, "tcp", address)
	}
	if endpoint == nil {
		endpoint = &v1alpha1.Endpoint{Address: p.options.StockAddress}
		if endpoint.Address == "" {
			endpoint.Address = "127.0.0.1:0" // only a name for the dialer below
			dial = func(ctx context.Context, _ string) (net.Conn, error) { return p.dialStock(ctx) }
		}
	}
	address := Address(endpoint)
	security, err := p.credentials(endpoint)
	if err != nil {
		return nil, err
	}
	addresses, target := manual.NewBuilderWithScheme("postern"), "postern:///"+address
	options := p.dialOptions()
	if isSocket(address) {
		target = address
	} else {
		options = append(options, grpc.WithContextDialer(dial))
	}
	channel, err := grpc.NewClient(target, append(options, grpc.WithResolvers(addresses), grpc.WithTransportCredentials(security))...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &connection{endpoint: endpoint, channel: channel, service: pb.NewDeciderServiceClient(channel), stop: stop}
	channel.Connect()

	update := func(found []string) {
		var state resolver.State
		for _, address := range found {
			state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address}}})
		}
		addresses.UpdateState(state)
		c.empty.Store(len(found) == 0 && endpoint.Service != nil)
		c.streams.spreadOver(len(found))
	}
	if endpoint.Service != nil && p.options.WatchService != nil {
		go p.options.WatchService(ctx, *endpoint.Service, update)
	} else if !isSocket(address) {
		go watchDNS(ctx, address, update)
	}
	return c, nil
}

func (c *connection) close() {
	c.stop()
	_ = c.channel.Close() // fails only if it is closed already
}

func (p *Pool) dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDisableServiceConfig(),
		grpc.WithNoProxy(),
		grpc.WithIdleTimeout(0),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 2 * time.Second,
		}),
		// A stock server hangs up on pings less than five minutes apart. The timeout also
		// ends a connection whose data goes unacknowledged, as when a Node vanishes.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 6 * time.Minute, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(flowWindow),
		grpc.WithStaticConnWindowSize(4 * flowWindow),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(p.codec), grpc.MaxCallRecvMsgSize(usualResponse), grpc.MaxCallSendMsgSize(decider.MaxMessageSize)),
	}
}

// Address returns an endpoint as HOST:PORT or unix:///PATH.
func Address(endpoint *v1alpha1.Endpoint) string {
	if service := endpoint.Service; service != nil {
		return net.JoinHostPort(fmt.Sprintf("%s.%s.svc", service.Name, service.Namespace), strconv.Itoa(int(service.Port)))
	}
	return endpoint.Address
}

func isSocket(address string) bool { return strings.HasPrefix(address, "unix:") }

func (p *Pool) credentials(endpoint *v1alpha1.Endpoint) (credentials.TransportCredentials, error) {
	var settings v1alpha1.TLS
	if endpoint.TLS != nil {
		settings = *endpoint.TLS
	}
	host, _, _ := net.SplitHostPort(Address(endpoint))
	ip, _ := netip.ParseAddr(host)
	local := isSocket(endpoint.Address) || host == "localhost" || ip.IsLoopback()
	if settings.Plaintext || local && settings.CABundle == nil {
		return insecure.NewCredentials(), nil
	}
	config, err := p.options.TLS(host, settings.CABundle)
	if err != nil {
		return nil, err
	}
	return credentials.NewTLS(config), nil
}

// watchDNS reports the addresses of a HOST:PORT until the context ends. While DNS
// fails, the last ones stay.
func watchDNS(ctx context.Context, address string, update func([]string)) {
	host, port, _ := net.SplitHostPort(address)
	if _, err := netip.ParseAddr(host); err == nil {
		update([]string{address})
		return
	}
	var known []string
	for first := true; ; first = false {
		found, err := net.DefaultResolver.LookupHost(ctx, host)
		for i, ip := range found {
			found[i] = net.JoinHostPort(ip, port)
		}
		if slices.Sort(found); first || err == nil && !slices.Equal(found, known) {
			known = found
			update(found)
		}
		wait := dnsInterval
		if len(known) == 0 {
			wait = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}
