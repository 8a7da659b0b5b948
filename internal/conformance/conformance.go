// Package conformance is the suite that every client transport passes. It sees a mesh only as
// users do, so the brokers may be in the test's process or across a bad network.
//
// Only tests import it.
package conformance

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/aether/aether/node/client"
)

const patience = 2 * time.Minute

// Mesh is three brokers with a key.
type Mesh struct {
	Transport client.Transport
	// Server is the first broker, which all clients start on, and Token an admin's.
	Server, Token, Pin string
	// StopFirst ends that broker.
	StopFirst func() `json:"-"`
}

// Run leaves the mesh with two brokers.
func Run(t *testing.T, mesh Mesh) {
	for _, c := range []struct {
		name string
		run  func(suite)
	}{
		{"messages of every size come once and in order", suite.sizes},
		{"a reader that stops slows nobody and misses nothing", suite.slowReader},
		{"a durable subscription resumes", suite.durable},
		{"requests and queue groups", suite.requests},
		{"a recording replays", suite.archive},
		{"strangers stay out", suite.strangers},
		{"permissions and removal", suite.permissions},
		{"failover", suite.failover},
	} {
		t.Run(c.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			c.run(suite{mesh, t, ctx})
		})
	}
}

type suite struct {
	Mesh
	t   *testing.T
	ctx context.Context
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (m suite) eventually(what string, holds func() bool) {
	m.t.Helper()
	for ; !holds(); time.Sleep(10 * time.Millisecond) {
		if m.ctx.Err() != nil {
			m.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// Write takes a client's warnings, such as that it has fallen back to another transport.
func (m suite) Write(line []byte) (int, error) {
	m.t.Errorf("a client warns: %s", line)
	return len(line), nil
}

// url has a ping timeout that outlasts a run of losses, so that clients move only when their broker ends.
func (m suite) url(token, pin string) client.Options {
	return client.Options{
		Servers: []string{fmt.Sprintf("%s://%s@%s?pin=%s", m.Transport, token, m.Server, pin)}, PingTimeout: patience / 4,
		Logger: slog.New(slog.NewTextHandler(m, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

func (m suite) client(token string) *client.Client {
	c := must(client.Connect(m.ctx, m.url(token, m.Pin)))
	m.t.Cleanup(func() { _ = c.Close() })
	m.requireTransport(c)
	return c
}

func (m suite) requireTransport(c *client.Client) {
	m.t.Helper()
	want := m.Transport
	if want == client.Multicast {
		want = client.TCP
	}
	if got := c.Stats().Transport; got != want {
		m.t.Errorf("the client uses %q", got)
	}
}

func (m suite) subscribe(c *client.Client, filter string, opts client.SubscribeOptions) *client.Subscription {
	sub := must(c.Subscribe(m.ctx, filter, opts))
	m.awaitGroup(sub)
	return sub
}

func (m suite) awaitGroup(sub *client.Subscription) {
	m.t.Helper()
	m.eventually("the group to feed the subscription", func() bool { return sub.Multicast() == (m.Transport == client.Multicast) })
}

var filler = func() []byte {
	data := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}()

func numbered(n, size int) []byte {
	return append(binary.LittleEndian.AppendUint32(nil, uint32(n)), filler[n:][:size]...)
}

func (m suite) publish(p *client.Publisher, subject string, first, last int, size func(int) int) {
	for n := first; n <= last; n++ {
		must(p.PublishAsync(m.ctx, client.Message{Subject: subject, Payload: numbered(n, size(n))}))
	}
}

func (m suite) expect(sub *client.Subscription, first, last int, size func(int) int) {
	m.t.Helper()
	for n := first; n <= last; n++ {
		if got, err := sub.Next(m.ctx); err != nil || !bytes.Equal(got.Payload, numbered(n, size(n))) {
			m.t.Fatalf("for message %d came %d bytes, which start with %.4x: %v", n, len(got.Payload), got.Payload, err)
		}
	}
}

func (m suite) publisher() *client.Publisher {
	return must(m.client(m.Token).NewPublisher(client.PublisherOptions{AckTimeout: patience}))
}

func (m suite) flush(p *client.Publisher) {
	m.t.Helper()
	if err := p.Flush(m.ctx); err != nil {
		m.t.Fatal(err)
	}
}
