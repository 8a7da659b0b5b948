package membership

import (
	"bytes"
	"context"
	"log/slog"
	"math/rand/v2"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
)

// mesh starts members on one network.
type mesh struct {
	t       *testing.T
	network network.Network
	// simulated is true when time is the test's own, so that limits on it are
	// exact and do not depend on the machine.
	simulated bool
}

func inMemory(t *testing.T, test func(*mesh)) {
	bubble.Test(t, func(t *testing.T) {
		// Memberlist does not wait for its last probe, and the bubble must.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(&mesh{t, network.NewMemory(), true})
	})
}

func onEachNetwork(t *testing.T, test func(*mesh)) {
	t.Parallel()
	t.Run("memory", func(t *testing.T) { inMemory(t, test) })
	t.Run("host", func(t *testing.T) {
		test(&mesh{t, network.Host(), false})
	})
}

type node struct {
	*List
	self Member
	addr string
	port int
	mux  *network.Mux
	log  *logBuffer
	// cut, while true, drops what it sends and fails its dials.
	cut atomic.Bool
	// announced is what Alive said in the last OnChange.
	announced atomic.Pointer[[]Member]
}

// start binds port, or a free one. Options change the Config before it is used.
func (m *mesh) start(incarnation uint64, port int, join []string, options ...func(*Config)) *node {
	m.t.Helper()
	endpoint, err := network.Bind(m.network, "", port)
	if err != nil {
		m.t.Fatal(err)
	}
	n := &node{addr: endpoint.Stream.Addr().String(), port: endpoint.Port, log: new(logBuffer)}
	n.mux = network.NewMux(endpoint.Stream, network.KindMembership)
	started := make(chan struct{})
	defer close(started)
	cfg := Config{
		Self:   Member{Incarnation: incarnation, Boot: rand.Uint64(), Role: RoleBroker, BrokerID: int(incarnation), Addresses: []string{n.addr}, StatusPort: 1},
		MeshID: m.t.Name(), Join: join, Logger: slog.New(slog.NewTextHandler(n.log, nil)),
		Network: cuttableNetwork{m.network, &n.cut}, Streams: n.mux.Listener(network.KindMembership), Packets: cuttableSocket{endpoint.Packet, &n.cut},
		OnChange: func() {
			<-started
			n.announced.Store(new(n.Alive()))
		},
	}
	for _, option := range options {
		option(&cfg)
	}
	n.self = cfg.Self
	n.announced.Store(&[]Member{n.self})
	if n.List, err = Start(cfg); err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(n.kill)
	return n
}

// three starts members that joined through the first.
func (m *mesh) three(options ...func(*Config)) (a, b, c *node) {
	m.t.Helper()
	a = m.start(1, 0, nil, options...)
	b, c = m.start(2, 0, []string{a.addr}, options...), m.start(3, 0, []string{a.addr}, options...)
	m.agree(soon, a, b, c)
	return a, b, c
}

func (n *node) kill() {
	n.closeOnce.Do(n.halt)
	_ = n.mux.Close()
}

// await holds a condition to limit in simulated time, and is patient otherwise.
func (m *mesh) await(limit time.Duration, what string, holds func() bool) {
	m.t.Helper()
	if !m.simulated {
		limit = time.Minute
	}
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			m.t.Fatalf("not within %v: %s", limit, what)
		}
	}
}

// agree waits until each of nodes, given by rising incarnation, has announced
// exactly those nodes.
func (m *mesh) agree(limit time.Duration, nodes ...*node) {
	m.t.Helper()
	var want []Member
	for _, n := range nodes {
		want = append(want, n.self)
	}
	m.await(limit, strconv.Itoa(len(nodes))+" members agree", func() bool {
		return !slices.ContainsFunc(nodes, func(n *node) bool { return !reflect.DeepEqual(*n.announced.Load(), want) })
	})
}

type cuttableNetwork struct {
	network.Network
	cut *atomic.Bool
}

func (n cuttableNetwork) Dial(ctx context.Context, addr string) (net.Conn, error) {
	if n.cut.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return n.Network.Dial(ctx, addr)
}

type cuttableSocket struct {
	net.PacketConn
	cut *atomic.Bool
}

func (s cuttableSocket) WriteTo(b []byte, to net.Addr) (int, error) {
	if s.cut.Load() {
		return 0, net.ErrWriteToConnected
	}
	return s.PacketConn.WriteTo(b, to)
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(b)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logBuffer) count(s string) int { return strings.Count(l.String(), s) }
