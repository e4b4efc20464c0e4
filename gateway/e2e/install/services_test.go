package install_test

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	discoveryapply "k8s.io/client-go/applyconfigurations/discovery/v1"

	"github.com/postern-dev/postern/decider"
	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// isolatedVariable is set in a test binary that has a network of its own.
const isolatedVariable = "POSTERN_TEST_ISOLATED"

// isolated reports whether this process has a network of its own, in which all of
// 192.0.2.0/24 is local. If not, it runs the test again in one that has.
// EndpointSlices may not hold loopback addresses.
func isolated(t *testing.T) bool {
	if os.Getenv(isolatedVariable) != "" {
		return true
	}
	if runtime.GOOS != "linux" {
		t.Skip("only Linux has network namespaces")
	}
	command := exec.CommandContext(t.Context(), "unshare", "--user", "--map-root-user", "--net",
		"sh", "-ec", `PATH=$PATH:/usr/sbin:/sbin; ip link set lo up; ip address add 192.0.2.1/24 dev lo; exec "$@"`, "sh",
		os.Args[0], "-test.v", "-test.timeout=10m", "-test.run=^"+t.Name()+"$")
	command.Env = append(os.Environ(), isolatedVariable+"=1")
	out, err := command.CombinedOutput()
	t.Logf("in a network namespace:\n%s", out)
	require.NoError(t, err, "this test needs unshare, ip and unprivileged user namespaces")
	require.Contains(t, string(out), "--- PASS: "+t.Name()+" ")
	return false
}

func TestDeciderBehindAService(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	c := newCluster(t)
	c.install()
	c.start()
	c.installTeam(`deciders: {guard: {handler: refuse, timeout: 20s, ` + onEverything + `}}`)

	c.step("with no ready endpoint it does not block its own Pods", ownPods)

	sandbox := c.newSandbox(db, "guard")
	servers := []*server{c.serveIn(sandbox, "192.0.2.11:9443")}
	c.publish(true, servers...)
	c.settled("guard")
	c.eventually(c.enforced("guard"))

	c.step("going from one replica to three, all get calls", func(c cluster) {
		servers = append(servers, c.serveIn(sandbox, "192.0.2.12:9443"), c.serveIn(sandbox, "192.0.2.13:9443"))
		c.publish(true, servers...)
		c.timed("all three are called", func(t *assert.CollectT) {
			_, err := c.write(shop, "")
			assert.NoError(c.t, err)
			for _, s := range servers {
				assert.Positive(t, s.calls.Load(), s.address)
			}
		})
	})
	c.step("a caller without the gateway's certificate is refused", func(c cluster) { strangers(c, servers[0]) })
	c.step("a replica that is withdrawn gets no more", func(c cluster) {
		c.publish(true, servers[0])
		c.eventually(func(t *assert.CollectT) {
			before := servers[0].calls.Load()
			for range 10 {
				_, err := c.write(shop, "")
				assert.NoError(c.t, err)
			}
			assert.Equal(t, before+10, servers[0].calls.Load())
		})
	})
	c.step("it is reached again after a restart", func(c cluster) {
		servers[0].stop()
		// The status takes its time, by which the gateway has long been backing off.
		c.eventually(c.reports("guard", "Reachable", "Unreachable"))
		_, err := c.write(shop, "")
		require.ErrorContains(c.t, err, "cannot be reached")
		c.serveIn(sandbox, servers[0].address)
		c.timed("reconnected", c.enforced("guard"))
	})
}

// publish stands in for the controller that lists a Service's Pods.
func (c cluster) publish(ready bool, servers ...*server) {
	c.t.Helper()
	slice := discoveryapply.EndpointSlice("guard", db).WithLabels(map[string]string{discoveryv1.LabelServiceName: "guard"}).
		WithAddressType(discoveryv1.AddressTypeIPv4).WithPorts(discoveryapply.EndpointPort().WithName("grpc").WithPort(9443))
	for _, s := range servers {
		ip, _, _ := net.SplitHostPort(s.address)
		slice.WithEndpoints(discoveryapply.Endpoint().WithAddresses(ip).WithConditions(discoveryapply.EndpointConditions().WithReady(ready)))
	}
	c.ok(c.admin.DiscoveryV1().EndpointSlices(db).Apply(c.ctx(), slice, metav1.ApplyOptions{FieldManager: "test"}))
}

func ownPods(c cluster) {
	ctx, create, pods := c.ctx(), metav1.CreateOptions{}, c.admin.CoreV1().Pods(db)
	c.eventually(c.reports("guard", "Reachable", "NoEndpoints"))
	c.eventually(func(t *assert.CollectT) {
		_, err := c.write(db, "")
		assert.ErrorContains(t, err, "no ready endpoint")
	})

	c.ok(pods.Create(ctx, pod("guard-0", false), create))
	require.NoError(c.t, pods.Bind(ctx, &corev1.Binding{ObjectMeta: named("guard-0"), Target: corev1.ObjectReference{Name: "worker"}}, create))
	c.publish(false, &server{address: "192.0.2.11:9443"})
	c.ok(pods.Create(ctx, pod("guard-1", false), create))
	own, err := pods.Get(ctx, "guard-0", metav1.GetOptions{})
	require.NoError(c.t, err)
	own.Status.Phase = corev1.PodRunning
	c.ok(pods.UpdateStatus(ctx, own, metav1.UpdateOptions{}))

	_, err = c.admin.CoreV1().Pods(shop).Create(ctx, pod("elsewhere", false), create)
	assert.ErrorContains(c.t, err, "no ready endpoint")
}

func strangers(c cluster, s *server) {
	const host = "guard." + db + ".svc"
	issued, authorities := c.secret(c.t, db, "guard-postern-tls").Data, c.secret(c.t, home, "postern-certs").Data
	check := func(security credentials.TransportCredentials) error {
		connection, err := grpc.NewClient(s.address, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
		require.NoError(c.t, err)
		defer connection.Close()
		_, err = pb.NewDeciderServiceClient(connection).Check(c.ctx(), &pb.CheckRequest{Handler: "refuse"})
		return err
	}
	showing := func(shown ...tls.Certificate) credentials.TransportCredentials {
		return credentials.NewTLS(trusting(c.t, issued["ca.crt"], host, shown...))
	}
	asGateway := func(ca credential) tls.Certificate {
		return ca.issue(c.t, x509.ExtKeyUsageClientAuth, decider.GatewayName).Certificate
	}
	realCA, err := tls.X509KeyPair(authorities["current-decider-ca.crt"], authorities["current-decider-ca.key"])
	require.NoError(c.t, err)
	require.NoError(c.t, check(showing(asGateway(credential{Certificate: realCA}))), "the certificate must be all that the others lack")

	own, err := tls.X509KeyPair(issued["tls.crt"], issued["tls.key"])
	require.NoError(c.t, err)
	assert.Equal(c.t, []string{host}, own.Leaf.DNSNames)
	for name, security := range map[string]credentials.TransportCredentials{
		"plaintext":               insecure.NewCredentials(),
		"no certificate":          showing(),
		"a decider's certificate": showing(own),
		"another CA":              showing(asGateway(newAuthority(c.t, nextMonth()))),
	} {
		assert.Equal(c.t, codes.Unavailable, status.Code(check(security)), name)
	}
}
