package faults_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/postern-dev/postern/decider"
	"github.com/postern-dev/postern/gateway/internal/testbed/harness"
)

// underBothPolicies declares the Deciders NAME-fail and NAME-ignore, each for the
// ConfigMaps that are labelled for it.
func (e *env) underBothPolicies(name string, fields ...string) {
	for _, policy := range []string{"Fail", "Ignore"} {
		full := name + "-" + strings.ToLower(policy)
		e.Declare(full, append([]string{harness.On("CREATE", "configmaps"), harness.OnlyFor(full), "failurePolicy: " + policy}, fields...)...)
	}
}

// startGuarding returns once the API server calls the env's validators.
func (e *env) startGuarding() harness.Gateway {
	e.Declare("probe", harness.On("CREATE", "configmaps"), harness.OnlyFor("probe"), e.Serve(harness.Deny(refusal)).At)
	g := e.start(e.Alone()...)
	e.Eventually(e.Refuses(refusal, "for=probe"))
	return g
}

// submit creates an object, and returns the API server's warnings.
func (e *env) submit(resource string, object any) (warnings string, err error) {
	result := e.Client.CoreV1().RESTClient().Post().Namespace(e.Namespace).Resource(resource).Body(object).Do(e.Context())
	for _, warning := range result.Warnings() {
		warnings += warning.Text + "\n"
	}
	return warnings, result.Error()
}

// assertFailsClosed and assertFailsOpen check that the gateway applied the policy,
// rather than the API server after waiting for it.
func (e *env) assertFailsClosed(name string, labels ...string) {
	_, err := e.Write(append(labels, "for="+name+"-fail")...)
	assert.True(e, apierrors.IsInternalError(err), "%s: %v", name, err)
	assert.ErrorContains(e, err, "denied the request: "+name+"-fail failed: ")
}

func (e *env) assertFailsOpen(name string, labels ...string) {
	warnings, err := e.submit("configmaps", &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName(), append(labels, "for="+name+"-ignore")...)})
	assert.NoError(e, err, name)
	assert.Contains(e, warnings, name+"-ignore: failed, and the request went on without it")
}

// garbling is a codec that sends bytes of its own in place of each answer.
type garbling struct {
	encoding.CodecV2
	instead string
}

func (g garbling) Marshal(any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(g.instead)}, nil
}

func (e *env) serveWebPage() string {
	server := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html>allowed</html>")
	})}
	server.Protocols.SetUnencryptedHTTP2(true)
	listener := e.Listen()
	go func() { _ = server.Serve(listener) }() // until Close
	e.Cleanup(func() { server.Close() })
	return harness.At(listener.Addr().String())
}

func TestABrokenDeciderFailsByItsPolicy(t *testing.T) {
	t.Parallel()
	e := newMemoryEnv(t)
	says := func(text string) string {
		return e.serveTCP(e.Listen(), func(conn net.Conn) {
			_, _ = io.WriteString(conn, text) // the gateway hangs up when it likes
			_, _ = io.Copy(io.Discard, conn)
		})
	}
	garbled := func(instead string) string {
		return e.Serve(harness.Allow, grpc.ForceServerCodecV2(garbling{encoding.GetCodecV2(proto.Name), instead})).At
	}
	const brief = ", timeout: 500ms"
	broken := map[string]string{
		"hanging":         e.ServeScript(hang).At + brief,
		"silent":          says("") + brief,
		"empty":           e.Serve(harness.Always(new(response))).At,
		"huge":            garbled(strings.Repeat("\x00", decider.MaxMessageSize+1)),
		"erring":          e.ServeScript(func(context.Context, *request) (*response, error) { return nil, errors.New("out of order") }).At,
		"not-protobuf":    garbled("\xff\xff\xff\xff"),
		"cut-short":       garbled("\x0a\x7f\x00"),
		"unknown-verdict": garbled("\xfa\x07\x00"),
		"not-json":        e.Serve(harness.JSONPatch("<html>")).At + ", phase: Mutate",
		"web-page":        e.serveWebPage(),
		"http-1":          says("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
		"garbage":         says(strings.Repeat("\xde\xad\xbe\xef", 1000)),
		"hanging-up":      e.serveTCP(e.Listen(), func(net.Conn) {}),
	}
	for name, fields := range broken {
		e.underBothPolicies(name, fields)
	}
	g := e.startGuarding()
	e.Eventually(e.Refuses("not-json-fail", "for=not-json-fail")) // mutators are registered apart

	var writers sync.WaitGroup
	for name := range broken {
		writers.Go(func() {
			for range sized(2, 20) {
				e.assertFailsClosed(name)
				e.assertFailsOpen(name)
			}
		})
	}
	writers.Wait()

	_, err := e.Write("for=probe")
	require.ErrorContains(t, err, refusal)
	e.assertFits("the gateway", g.Process, e.chart.container)
}

func TestADeciderThatCrashesInACallIsUsedAgainOnceItIsBack(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	address := e.FreeAddr()
	e.underBothPolicies("frail", harness.At(address), "handler: refuse")
	e.startGuarding()

	for range sized(1, 10) {
		for _, fails := range []func(string, ...string){e.assertFailsClosed, e.assertFailsOpen} {
			process := e.StartTeam(address)
			e.Eventually(e.Refuses(refusal, "for=frail-fail", harness.ForbiddenBy("frail-fail")))
			e.Eventually(e.Refuses(refusal, "for=frail-ignore", harness.ForbiddenBy("frail-ignore")))

			fails("frail", "fatal=true")
			harness.Receive(e, process.Exited())
			fails("frail")
		}
	}
}

// doubled sends each answer twice, with or without its request's sequence.
type doubled struct {
	grpc.ServerStream
	numbered bool
}

func (d doubled) SendMsg(answer any) error {
	if !d.numbered {
		answer.(*response).Sequence = 0
	}
	return errors.Join(d.ServerStream.SendMsg(answer), d.ServerStream.SendMsg(answer))
}

func answeringTwice(numbered bool) grpc.ServerOption {
	return grpc.StreamInterceptor(func(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		return handle(server, doubled{stream, numbered})
	})
}

func TestAStrayAnswerIsNeverTakenForAnotherRequests(t *testing.T) {
	t.Parallel()
	e := newEnv(t)
	label := func(req *request, key string) bool { return gjson.Get(req.GetObject(), "metadata.labels."+key).Bool() }
	honest := func(_ context.Context, req *request) (*response, error) {
		if label(req, "late") {
			time.Sleep(req.GetTimeLeft().AsDuration() + 100*time.Millisecond)
		}
		if label(req, "forbidden") {
			return harness.Deny(refusal)(nil), nil
		}
		return harness.Allow(nil), nil
	}
	e.underBothPolicies("late", e.ServeScript(honest).At, "timeout: 500ms")
	e.underBothPolicies("twice", e.ServeScript(honest, answeringTwice(true)).At)
	e.underBothPolicies("twice-unnumbered", e.ServeScript(honest, answeringTwice(false)).At)
	e.startGuarding()

	// A forbidden write follows each stray allow. It may fail, and pass under Ignore with a warning.
	neverAllowed := func(e *env, name string) {
		_, err := e.Write("for="+name+"-fail", forbidden)
		assert.Error(e, err)
		warnings, err := e.submit("configmaps", &corev1.ConfigMap{ObjectMeta: harness.Meta(harness.UniqueName(), "for="+name+"-ignore", forbidden)})
		assert.True(e, err != nil || strings.Contains(warnings, "failed"), "a forbidden write passed in silence")
	}
	e.step("late", func(e *env) {
		for range sized(2, 20) {
			e.assertFailsClosed("late", "late=true")
			neverAllowed(e, "late")
			e.assertFailsOpen("late", "late=true")
			neverAllowed(e, "late")
		}
	})
	for _, name := range []string{"twice", "twice-unnumbered"} {
		e.step(name, func(e *env) {
			for range sized(5, 100) {
				e.OK(e.Write("for=" + name + "-fail"))
				e.OK(e.Write("for=" + name + "-ignore"))
				neverAllowed(e, name)
			}
		})
	}
}
