package testbed

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
)

// Gateway is a running `postern serve`.
type Gateway struct {
	*Process
	// WebhookAddr, MetricsAddr and DebugAddr are its listeners, as HOST:PORT.
	// DebugAddr is empty unless --debug-listen was given.
	WebhookAddr, MetricsAddr, DebugAddr string
	// CA verifies WebhookAddr, as PEM.
	CA []byte
	// Client trusts CA and speaks HTTP/1.1, as the API server does to a Service.
	Client *http.Client
}

// StartGateway runs `postern serve` with c.Args and waits until it is ready.
// Unless those say otherwise, it listens on free loopback ports.
func StartGateway(ctx context.Context, c Command) (*Gateway, error) {
	// Of two values for one flag the later wins. The debug service's fixed
	// default port would clash between gateways.
	c.Args = append([]string{"serve", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0", "--debug-listen="}, c.Args...)
	process, err := Start(c)
	if err != nil {
		return nil, err
	}
	g := &Gateway{Process: process}
	for _, step := range []func(context.Context) error{g.readAddresses, g.Ready, g.trustCA} {
		if err := g.WaitUntil(ctx, step); err != nil {
			g.Kill()
			return nil, err
		}
	}
	return g, nil
}

// StartStock runs `postern stock` on a free loopback port, which it returns,
// and waits until that accepts connections.
func StartStock(ctx context.Context, c Command) (*Process, string, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, "", err
	}
	c.Args = append([]string{"stock", "--listen=" + addr}, c.Args...)
	process, err := Start(c)
	if err != nil {
		return nil, "", err
	}
	if err := process.WaitUntil(ctx, Listening(addr)); err != nil {
		process.Kill()
		return nil, "", err
	}
	return process, addr, nil
}

// Listening returns a check, for WaitUntil, that addr accepts connections.
func Listening(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

// URL returns the webhook's address for a path such as "/validate".
func (g *Gateway) URL(path string) string { return "https://" + g.WebhookAddr + path }

// Ready returns nil if /readyz passes.
func (g *Gateway) Ready(ctx context.Context) error {
	_, err := Get(ctx, http.DefaultClient, "http://"+g.MetricsAddr+"/readyz")
	return err
}

// Logged returns the log lines so far whose message is msg.
func (g *Gateway) Logged(msg string) []map[string]any {
	var entries []map[string]any
	for line := range strings.Lines(g.Log()) {
		var entry map[string]any
		if json.Unmarshal([]byte(line), &entry) == nil && entry["msg"] == msg {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (g *Gateway) readAddresses(context.Context) error {
	entries := g.Logged("listening")
	if len(entries) == 0 {
		return errors.New(`it has not logged "listening"`)
	}
	g.WebhookAddr, _ = entries[0]["webhook"].(string)
	g.MetricsAddr, _ = entries[0]["metrics"].(string)
	g.DebugAddr, _ = entries[0]["debug"].(string)
	return nil
}

func (g *Gateway) trustCA(ctx context.Context) (err error) {
	if g.CA, err = Get(ctx, http.DefaultClient, "http://"+g.MetricsAddr+"/ca.crt"); err != nil {
		return err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(g.CA) {
		return errors.New("/ca.crt holds no certificate")
	}
	g.Client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	return nil
}

// Get fetches a URL. Any status but 200 is an error.
func Get(ctx context.Context, client *http.Client, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	return Do(client, request)
}

// Do sends a request and returns the answer's body. Any status but 200 is an error.
func Do(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", request.Method, request.URL, response.Status, body)
	}
	return body, err
}

// Ask posts an AdmissionReview to /validate or /mutate. An error means that there is no verdict.
func (g *Gateway) Ask(ctx context.Context, path string, review []byte) (*admissionv1.AdmissionResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, g.URL(path+"?timeout=30s"), bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	var answer admissionv1.AdmissionReview
	body, err := Do(g.Client, request)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	if err == nil && (answer.Response == nil || !answer.Response.Allowed && answer.Response.Result == nil) {
		err = errors.New("the answer holds no verdict")
	}
	return answer.Response, err
}
