package web

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/env"
	"github.com/aether/aether/node/internal/sim"
	"github.com/aether/aether/node/internal/stream"
)

const (
	allowanceBytes = 1 << 20
	serverPatience = time.Minute
)

// site is a simulated mesh whose first broker serves HTTP over pipes. It belongs in a
// synctest bubble, and the mesh's time follows the bubble's.
type site struct {
	*Gateway
	t     *testing.T
	world *sim.World
	pipes pipes
	// stop starts the broker's stop.
	stop func()
}

// newSite returns before the brokers have met.
func newSite(t *testing.T, brokers int, tune func(*engine.Config)) *site {
	t.Helper()
	closing := make(chan struct{})
	s := &site{t: t, world: sim.NewWorld(1), pipes: make(pipes), stop: sync.OnceFunc(func() { close(closing) })}
	for range brokers {
		s.world.AddBroker(tune)
	}
	first, loop := s.world.Brokers[0], stream.NewLoop()
	s.Gateway = New(Config{Host: first.Engine.Guests(), Loop: loop, Allowance: stream.NewAllowance(allowanceBytes), Closing: closing})
	open, err := guard.Open(guard.Config{})
	if err != nil {
		t.Fatal(err)
	}
	loop.Start(func() { s.world.Run(env.TickInterval) }, func() { first.Do(func() {}) }, nil)
	server := &http.Server{
		Handler:     open.Protect(guard.Door{Need: func(*http.Request) guard.Need { return guard.Client }}, s.Gateway),
		ReadTimeout: serverPatience, WriteTimeout: serverPatience,
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(s.pipes) })
	t.Cleanup(func() {
		s.stop()
		if err := errors.Join(server.Close(), s.Close(), open.Close()); err != nil {
			t.Error(err)
		}
		serving.Wait()
		loop.Stop()
	})
	return s
}

func solo(cfg *engine.Config) { cfg.Joins = false }

// published counts the messages that the first broker has taken in.
func (s *site) published() (n uint64) {
	s.Loop.Do(func() { n = s.Host.Gate.Published })
	return n
}

// pipes is a net.Listener.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, open := <-p; open {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

// caller is one connection.
type caller struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

// send starts a request, all but its body.
func (s *site) send(line string, headers ...string) *caller {
	s.t.Helper()
	near, far := net.Pipe()
	s.pipes <- far
	s.t.Cleanup(func() { _ = near.Close() })
	c := &caller{Conn: near, t: s.t, in: bufio.NewReader(near)}
	c.write(line + " HTTP/1.1\r\n" + strings.Join(append(headers, "Host: broker"), "\r\n") + "\r\n\r\n")
	return c
}

func (c *caller) write(text string) {
	c.t.Helper()
	if _, err := fmt.Fprint(c, text); err != nil {
		c.t.Fatal(err)
	}
}

// answer is an ack or an error, and is only a status if it has no body.
type answer struct {
	ack
	status        int
	Error, Detail string
}

func (c *caller) answer() answer {
	c.t.Helper()
	response, err := http.ReadResponse(c.in, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	defer response.Body.Close()
	a := answer{status: response.StatusCode}
	if response.ContentLength != 0 {
		if err := json.NewDecoder(response.Body).Decode(&a); err != nil {
			c.t.Fatal(err)
		}
	}
	return a
}
