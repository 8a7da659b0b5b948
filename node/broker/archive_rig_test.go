package broker_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

// site is a mesh on a network in memory and a clock of its own. Broker n is on port n.
type site struct {
	t       *testing.T
	lan     *network.Memory
	configs map[int]broker.Config
	brokers map[int]*broker.Broker
	log     logbook

	mu    sync.Mutex
	apart map[int]bool
	conns map[net.Conn][2]int
}

func onSite(t *testing.T, n int, test func(*testing.T, *site)) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := &site{t: t, lan: network.NewMemory(), configs: map[int]broker.Config{}, brokers: map[int]*broker.Broker{}, apart: map[int]bool{}, conns: map[net.Conn][2]int{}}
		t.Cleanup(func() {
			if time.Sleep(time.Minute); t.Failed() { // for memberlist's last probes
				t.Log(s.log.String())
			}
		})
		for id := 1; id <= n; id++ {
			s.add(id, broker.Config{Join: []string{address(1)}})
		}
		s.awaitLinks(n)
		test(t, s)
	})
}

func address(id int) string { return "127.0.0.1:" + strconv.Itoa(id) }

func (s *site) add(id int, cfg broker.Config) {
	cfg.BrokerID, cfg.Port, cfg.DataDir, cfg.SnapshotInterval = id, id, s.t.TempDir(), -1
	cfg.Network, cfg.Logger = socket{s.lan, s, id}, s.log.logger().With("broker", id)
	s.configs[id] = cfg
	s.start(id)
}

func (s *site) start(id int) { s.brokers[id] = start(s.t, s.configs[id]) }

// kill lets the broker say nothing more.
func (s *site) kill(id int) {
	s.isolate(id, true)
	if err := s.brokers[id].Close(); err != nil {
		s.t.Fatal(err)
	}
	s.isolate(id, false)
}

func (s *site) awaitLinks(n int) {
	for id := 1; id <= n; id++ {
		eventually(s.t, "the brokers to meet", func() bool { status := s.brokers[id].Status(); return status.PeerCount == n-1 && status.Health.Ready })
	}
}

// isolate cuts a broker off from the others, and not from clients.
func (s *site) isolate(id int, apart bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.apart[id] = apart
	for conn, ends := range s.conns {
		if apart && slices.Contains(ends[:], id) {
			_ = conn.Close()
			delete(s.conns, conn)
		}
	}
}

type socket struct {
	network.Network
	site *site
	id   int
}

func (k socket) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := k.Network.Dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(addr)
	to, s := must(strconv.Atoi(port)), k.site
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.apart[k.id] || s.apart[to] {
		return nil, errors.Join(errors.New("no route"), conn.Close())
	}
	s.conns[conn] = [2]int{k.id, to}
	return conn, nil
}

func (s *site) connect(id int) *client.Client {
	c := must(client.Connect(s.t.Context(), client.Options{Servers: []string{address(id)}, Dial: s.lan.Dial}))
	s.t.Cleanup(func() { _ = c.Close() })
	return c
}

func (s *site) admin(id int) *admin.Client {
	return admin.New(address(id), admin.Options{Dial: s.lan.Dial})
}

func publish(t *testing.T, c *client.Client, subject string, from, to int) (payloads []string) {
	for n := from; n < to; n++ {
		payloads = append(payloads, fmt.Sprintf("%0200d", n))
		must(c.Publish(t.Context(), subject, []byte(payloads[len(payloads)-1])))
	}
	return payloads
}

// load has three publishers send a message each 20 ms, until the function that it returns
// is called. That gives all that they sent, sorted.
func (s *site) load(through int) (stop func() []string) {
	var mu sync.Mutex
	var sent []string
	var sending sync.WaitGroup
	ctx, cancel := context.WithCancel(s.t.Context())
	for p := range 3 {
		publisher := must(s.connect(through).NewPublisher(client.PublisherOptions{AckTimeout: time.Hour}))
		sending.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				payload := fmt.Sprintf("%d %06d", p, n)
				if _, err := publisher.Publish(s.t.Context(), client.Message{Subject: "load." + strconv.Itoa(p), Payload: []byte(payload)}); err != nil {
					return
				}
				mu.Lock()
				sent = append(sent, payload)
				mu.Unlock()
				time.Sleep(time.Duration(60+p*7) * time.Millisecond)
			}
		})
	}
	return func() []string {
		cancel()
		sending.Wait()
		return slices.Sorted(slices.Values(sent))
	}
}

// drain reads a replay to its end. A gap is "gap" and its size.
func drain(ctx context.Context, replay *client.Replay) (payloads []string, err error) {
	defer replay.Close()
	for {
		m, err := replay.Next(ctx)
		switch gap, isGap := errors.AsType[*client.GapError](err); {
		case isGap:
			payloads = append(payloads, fmt.Sprint("gap ", gap.Count()))
		case errors.Is(err, io.EOF):
			return payloads, nil
		case err != nil:
			return payloads, err
		default:
			payloads = append(payloads, string(m.Payload))
		}
	}
}

func replayed(t *testing.T, a *client.Archive, name string, opts client.ReplayOptions) []string {
	opts.NoFollow = true
	return must(drain(t.Context(), must(a.Replay(t.Context(), name, opts))))
}

// follow reads an active recording until that stops.
func follow(t *testing.T, a *client.Archive, name string) func() ([]string, error) {
	replay := must(a.Replay(t.Context(), name, client.ReplayOptions{}))
	result := sync.OnceValues(func() ([]string, error) { return drain(t.Context(), replay) })
	done := make(chan struct{})
	go func() { _, _ = result(); close(done) }()
	return func() ([]string, error) { <-done; return result() }
}

func awaitRecording(t *testing.T, a *client.Archive, name, what string, holds func(client.Recording) bool) {
	t.Helper()
	eventually(t, name+" "+what, func() bool {
		time.Sleep(100 * time.Millisecond)
		r, err := a.Get(t.Context(), name)
		return err == nil && holds(r)
	})
}

func guarded(r client.Recording) bool {
	return r.State != admin.RecordingUnavailable && len(r.Replicas) == 1 && r.Replicas[0].InSync
}

func wantEqual(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		i := 0
		for i < min(len(got), len(want)) && got[i] == want[i] {
			i++
		}
		t.Errorf("%s has %d items and should have %d; from %d on it has %.12q in place of %.12q", what, len(got), len(want), i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
	}
}

func wantCause(t *testing.T, err, cause error, phrase string) {
	t.Helper()
	if requireError(t, err, phrase); !errors.Is(err, cause) {
		t.Errorf("%v does not have the cause %v", err, cause)
	}
}

func failure[T any](_ T, err error) error { return err }

func awaitHome(t *testing.T, a *client.Archive, name, home string) {
	t.Helper()
	awaitRecording(t, a, name, "to be at "+home, func(r client.Recording) bool { return r.Home == home })
}
