package interop

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// natsSite is where a scenario runs: three brokers, or one nats-server three times.
type natsSite struct {
	addrs  [3]string
	aether bool
}

func natsSiteOf(m *mesh) natsSite {
	return natsSite{addrs: [3]string{m.natsAddr(0), m.natsAddr(1), m.natsAddr(2)}, aether: true}
}

// onBothNATS runs scenarios in parallel, so each keeps to subjects of its own.
func onBothNATS(t *testing.T, scenarios map[string]func(*testing.T, natsSite)) {
	t.Parallel()
	run := func(t *testing.T, site natsSite) {
		for name, scenario := range scenarios {
			t.Run(name, func(t *testing.T) { t.Parallel(); scenario(t, site) })
		}
	}
	t.Run("aether", func(t *testing.T) { t.Parallel(); run(t, natsSiteOf(openMesh(t))) })
	t.Run("nats-server", func(t *testing.T) {
		t.Parallel()
		port := freePort(t)
		startServer(t, port, "nats-server", "--addr", "127.0.0.1", "--port", strconv.Itoa(port))
		run(t, natsSite{addrs: [3]string{loopback(port), loopback(port), loopback(port)}})
	})
}

func (s natsSite) dial(i int, opts ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(s.addrs[i], append([]nats.Option{nats.Timeout(patience), nats.DrainTimeout(patience)}, opts...)...)
}

func (s natsSite) connect(t testing.TB, i int, opts ...nats.Option) *nats.Conn {
	t.Helper()
	nc, err := s.dial(i, opts...)
	check(t, err)
	t.Cleanup(nc.Close)
	return nc
}

func natsFlush(t testing.TB, nc *nats.Conn) {
	t.Helper()
	check(t, nc.FlushTimeout(patience))
}

func natsSubscribe(t testing.TB, nc *nats.Conn, filter string) *nats.Subscription {
	t.Helper()
	sub, err := nc.SubscribeSync(filter)
	check(t, err)
	check(t, sub.SetPendingLimits(-1, -1))
	natsFlush(t, nc)
	return sub
}

func natsNext(t testing.TB, sub *nats.Subscription) *nats.Msg {
	t.Helper()
	m, err := sub.NextMsg(patience)
	check(t, err)
	return m
}

// natsExpect takes the next messages, which must have these subjects.
func natsExpect(t testing.TB, sub *nats.Subscription, subjects ...string) {
	t.Helper()
	for _, want := range subjects {
		if got := natsNext(t, sub).Subject; got != want {
			t.Fatalf("%s got a message on %q, not %q", sub.Subject, got, want)
		}
	}
}

// natsErrors collects what the library reports in the background.
func natsErrors() (nats.Option, func(testing.TB) error) {
	reported := make(chan error, 64)
	return nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { reported <- err }), func(t testing.TB) error {
		t.Helper()
		eventually(t, "an error to be reported", func() bool { return len(reported) > 0 })
		return <-reported
	}
}

// natsWire speaks the protocol by hand.
type natsWire struct {
	t    testing.TB
	conn net.Conn
	in   *bufio.Reader
	info map[string]any // the first
}

func (s natsSite) wire(t testing.TB, i int) *natsWire {
	t.Helper()
	conn, err := net.Dial("tcp", s.addrs[i])
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	w := &natsWire{t: t, conn: conn, in: bufio.NewReader(conn)}
	w.info = w.nextInfo()
	return w
}

func (w *natsWire) nextInfo() (info map[string]any) {
	w.t.Helper()
	line, err := w.in.ReadString('\n')
	check(w.t, err)
	check(w.t, json.Unmarshal([]byte(strings.TrimPrefix(line, "INFO ")), &info))
	return info
}

func (w *natsWire) send(text string) {
	w.t.Helper()
	_, err := io.WriteString(w.conn, text)
	check(w.t, err)
}

// expect passes over the server's own PINGs, which nats-server sends soon after CONNECT.
func (w *natsWire) expect(want string) {
	w.t.Helper()
	var got string
	for len(got) < len(want) && strings.HasPrefix(want, got) {
		line, err := w.in.ReadString('\n')
		if line != "PING\r\n" {
			got += line
		}
		if err != nil {
			w.t.Fatalf("got %q and then %v, not %q", got, err, want)
		}
	}
	if got != want {
		w.t.Fatalf("got %q, not %q", got, want)
	}
}

// rest returns all that comes before the server hangs up.
func (w *natsWire) rest() string {
	w.t.Helper()
	rest, err := io.ReadAll(w.in)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is still open after %q", rest)
	}
	return strings.ReplaceAll(string(rest), "PING\r\n", "")
}
