package load_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/bench/load"
)

var errWrong = errors.New("wrong answer")

func primed(t *testing.T, handlers ...http.HandlerFunc) *load.Client {
	client := &load.Client{Requests: []load.Request{{Wire: load.Post("/", []byte("right")), Check: func(answers []load.Answer) error {
		for _, answer := range answers {
			if string(answer.Body) != "right" {
				return errWrong
			}
		}
		return nil
	}}}}
	for _, handler := range handlers {
		server := httptest.NewTLSServer(handler)
		t.Cleanup(server.Close)
		client.Addrs = append(client.Addrs, server.Listener.Addr().String())
		client.TLS = server.Client().Transport.(*http.Transport).TLSClientConfig
	}
	t.Cleanup(client.Close)
	require.NoError(t, client.Prime())
	return client
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func TestOneWrongAnswerFromOneServerFailsTheRun(t *testing.T) {
	var calls atomic.Int32
	client := primed(t, echo, func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) != 50 {
			echo(w, r)
		}
	})
	_, err := client.Run(t.Context(), 4, time.Minute)
	require.ErrorIs(t, err, errWrong)
}

func TestServersWorkAtOnceAndCountAsOne(t *testing.T) {
	var calls atomic.Int32
	meeting := make(chan struct{})
	client := primed(t,
		func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-meeting:
				echo(w, r)
			case <-time.After(30 * time.Second):
			}
		},
		func(w http.ResponseWriter, r *http.Request) {
			calls.Add(1)
			meeting <- struct{}{}
			w.Header().Set("Connection", "close")
			echo(w, r)
		})
	result, err := client.Run(t.Context(), 2, 50*time.Millisecond)
	require.NoError(t, err)
	require.Len(t, result.Latencies, int(calls.Load())-1)
}

func TestPercentile(t *testing.T) {
	var result load.Result
	for i := range 200 {
		result.Latencies = append(result.Latencies, time.Duration(i+1))
	}
	require.EqualValues(t, 100, result.Percentile(50))
	require.EqualValues(t, 198, result.Percentile(99))
}
