// Package load sends prepared HTTP/1.1 requests over TLS and checks every answer.
// It shares the machine with what it measures, so it does as little as it can.
package load

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// patience bounds the wait for an answer.
const patience = time.Minute

// Request is sent again and again.
type Request struct {
	// Wire comes from Post.
	Wire []byte
	// Check judges the answers, one from each server.
	Check func([]Answer) error
	// Untimed keeps it out of the latencies.
	Untimed bool

	checked []Answer
}

// Answer is a server's response.
type Answer struct {
	Status int
	Body   []byte
}

// Post returns a request with a JSON body as it goes over the wire.
func Post(path string, body []byte, headers ...string) []byte {
	wire := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n", path, len(body))
	for _, header := range headers {
		wire = append(wire, header+"\r\n"...)
	}
	return slices.Concat(wire, []byte("\r\n"), body)
}

// Client sends each request to all of its servers at once, as the API server does
// with validating webhooks, and counts it when all have answered.
type Client struct {
	Addrs    []string
	TLS      *tls.Config
	Requests []Request
	// Pace, if set, is the least time between one caller's requests.
	Pace time.Duration

	callers []*caller
}

// Prime sends and checks each request once. After it, the same answer byte for
// byte needs no second check, so checking costs the same whoever answers.
func (c *Client) Prime() error {
	if err := c.connect(1); err != nil {
		return err
	}
	for i := range c.Requests {
		request := &c.Requests[i]
		answers, err := c.callers[0].call(request.Wire)
		if err == nil {
			err = request.Check(answers)
		}
		if err != nil {
			return fmt.Errorf("request %d: %w", i, err)
		}
		request.checked = nil
		for _, answer := range answers {
			request.checked = append(request.checked, Answer{answer.Status, bytes.Clone(answer.Body)})
		}
	}
	return nil
}

// Result is one run.
type Result struct {
	// Latencies are sorted.
	Latencies []time.Duration
	// Elapsed ends with the last answer.
	Elapsed time.Duration
}

// Percentile returns a latency by nearest rank.
func (r Result) Percentile(p int) time.Duration { return r.Latencies[(len(r.Latencies)*p+99)/100-1] }

// Run has each caller send its next request as soon as the last is answered, until
// the time is up and it has timed one. A wrong answer ends the run.
func (c *Client) Run(ctx context.Context, callers int, duration time.Duration) (Result, error) {
	if err := c.connect(callers); err != nil {
		return Result{}, err
	}
	latencies := make([][]time.Duration, callers)
	group, ctx := errgroup.WithContext(ctx)
	start := time.Now()
	for i, caller := range c.callers[:callers] {
		group.Go(func() error {
			time.Sleep(c.Pace * time.Duration(i) / time.Duration(callers))
			for ctx.Err() == nil && (time.Since(start) < duration || latencies[i] == nil) {
				caller.turn = (caller.turn + 1) % len(c.Requests)
				request := &c.Requests[caller.turn]
				sent := time.Now()
				answers, err := caller.call(request.Wire)
				took := time.Since(sent)
				if err == nil && !slices.EqualFunc(answers, request.checked, sameAnswer) {
					err = request.Check(answers)
				}
				if err != nil {
					return fmt.Errorf("request %d: %w", caller.turn, err)
				}
				if !request.Untimed {
					latencies[i] = append(latencies[i], took)
				}
				time.Sleep(c.Pace - took)
			}
			return ctx.Err()
		})
	}
	err := group.Wait()
	result := Result{Elapsed: time.Since(start), Latencies: slices.Concat(latencies...)}
	slices.Sort(result.Latencies)
	return result, err
}

func sameAnswer(a, b Answer) bool { return a.Status == b.Status && bytes.Equal(a.Body, b.Body) }

// Close ends the connections, which otherwise last from run to run.
func (c *Client) Close() {
	for _, caller := range c.callers {
		for _, conn := range caller.conns {
			_ = conn.tls.Close() // nothing is in flight
		}
	}
}

func (c *Client) connect(callers int) error {
	for len(c.callers) < callers {
		next := &caller{turn: len(c.callers), answers: make([]Answer, len(c.Addrs))}
		for _, addr := range c.Addrs {
			conn := &conn{addr: addr, config: c.TLS}
			if err := conn.dial(); err != nil {
				return err
			}
			next.conns = append(next.conns, conn)
		}
		c.callers = append(c.callers, next)
	}
	return nil
}

// caller has a connection to each server.
type caller struct {
	conns   []*conn
	answers []Answer
	turn    int
}

// call writes to every server before it reads, so they all work at once. The
// answers last until the next call.
func (c *caller) call(wire []byte) (_ []Answer, err error) {
	for _, conn := range c.conns {
		if err := conn.send(wire); err != nil {
			return nil, err
		}
	}
	for i, conn := range c.conns {
		if c.answers[i], err = conn.receive(); err != nil {
			return nil, err
		}
	}
	return c.answers, nil
}

type conn struct {
	addr   string
	config *tls.Config
	tls    *tls.Conn
	reader *bufio.Reader
	body   bytes.Buffer
}

// dial offers no protocol, which leaves HTTP/1.1.
func (c *conn) dial() error {
	dialed, err := tls.Dial("tcp", c.addr, c.config)
	if err == nil {
		c.tls, c.reader = dialed, bufio.NewReader(dialed)
	}
	return err
}

func (c *conn) send(wire []byte) error {
	if err := c.tls.SetDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.tls.Write(wire)
	return err
}

func (c *conn) receive() (Answer, error) {
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	c.body.Reset()
	if _, err = c.body.ReadFrom(response.Body); err == nil && response.Close {
		_ = c.tls.Close() // the server has ended it
		err = c.dial()
	}
	return Answer{response.StatusCode, c.body.Bytes()}, err
}
