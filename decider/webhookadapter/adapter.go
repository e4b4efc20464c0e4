// Package webhookadapter serves an existing admission webhook as a decider.
//
//	decider.Main(decider.Handlers{"deployments": webhookadapter.New(webhook)})
//
// The webhook is any http.Handler that answers an admission.k8s.io/v1
// AdmissionReview. It is called in this process, as the API server would call it.
package webhookadapter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"runtime/debug"
	"strings"
	"time"

	"github.com/postern-dev/postern/decider"
)

type params struct {
	// Path picks one of the webhooks of a mux.
	Path string `json:"path"`
}

func (p *params) Validate() error {
	if p.Path = cmp.Or(p.Path, "/"); !strings.HasPrefix(p.Path, "/") {
		return fmt.Errorf("path: %q does not start with /", p.Path)
	}
	return nil
}

// New makes a decider of a webhook. The Decider's one param, path, is the URL
// path that the webhook is called on: "/" unless it is set.
func New(webhook http.Handler) decider.Handler {
	return decider.WithParams(func(ctx context.Context, req *decider.Request, p params) decider.Result {
		review, err := json.Marshal(reviewOf(req))
		if err != nil {
			return decider.Fail(err)
		}
		answer, err := post(withParent(ctx, req), webhook, p.Path, review)
		if err != nil {
			return decider.Fail(err)
		}
		return judge(req, answer)
	})
}

type parentKey struct{}

func withParent(ctx context.Context, req *decider.Request) context.Context {
	if req.Via != "" {
		return context.WithValue(ctx, parentKey{}, req.Proto().GetOldObject())
	}
	return context.WithValue(ctx, parentKey{}, req.Proto().GetParent())
}

// Parent returns the stored object behind a subresource request, such as the Pod
// of an exec, given the context of the webhook's HTTP request. It is nil for
// other requests, and when the API server itself calls the webhook.
func Parent(ctx context.Context) json.RawMessage {
	if text, _ := ctx.Value(parentKey{}).(string); text != "" {
		return json.RawMessage(text)
	}
	return nil
}

// post returns when the context ends, even if the webhook does not.
func post(ctx context.Context, webhook http.Handler, path string, review []byte) ([]byte, error) {
	target := url.URL{Path: path}
	if deadline, ok := ctx.Deadline(); ok {
		target.RawQuery = fmt.Sprintf("timeout=%.0fs", max(1, math.Ceil(time.Until(deadline).Seconds())))
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://localhost"+target.RequestURI(), bytes.NewReader(review))
	if err != nil {
		return nil, err
	}
	request.RequestURI = target.RequestURI()
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, */*")

	reply, done := &recorder{header: http.Header{}}, make(chan error, 1)
	go func() {
		defer func() {
			if value := recover(); value != nil {
				done <- &decider.PanicError{Value: value, Stack: string(debug.Stack())}
			}
			close(done)
		}()
		webhook.ServeHTTP(reply, request)
	}()
	select {
	case err = <-done:
	case <-ctx.Done():
	}
	// What comes after the deadline is no verdict: often it only reports the deadline.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	if reply.status > http.StatusPartialContent {
		return nil, fmt.Errorf("the webhook answered POST %s with HTTP %d", path, reply.status)
	}
	return reply.body.Bytes(), nil
}

// recorder keeps an answer in memory.
type recorder struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (r *recorder) Header() http.Header { return r.header }
func (r *recorder) Flush()              { r.WriteHeader(http.StatusOK) }

func (r *recorder) WriteHeader(status int) {
	if r.status < http.StatusOK {
		r.status = status
	}
}

func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.body.Write(data)
}
