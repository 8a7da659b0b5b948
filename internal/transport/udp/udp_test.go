package udp

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/network/networktest"
)

const patience = 20 * time.Second

type noLog struct{}

func (noLog) Write(line []byte) (int, error) { panic("quic-go has logged: " + string(line)) }

func TestMain(m *testing.M) {
	log.SetOutput(noLog{})
	goleak.VerifyTestMain(m)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// rig is a server, and the way to it.
type rig struct {
	*Server
	t          testing.TB
	socket     net.PacketConn
	dialPacket func(context.Context, string) (net.Conn, error)
	admitted   chan *Conn
}

func serve(t testing.TB, socket net.PacketConn, dialPacket func(context.Context, string) (net.Conn, error)) *rig {
	cfg := &tls.Config{NextProtos: []string{Unverified}, Certificates: []tls.Certificate{*must(keyring.New().Issue(nil, time.Now()))}}
	r := &rig{Server: must(Listen(socket, cfg, [32]byte{1})), t: t, socket: socket, dialPacket: dialPacket, admitted: make(chan *Conn, 1)}
	stop := r.Serve(func(c *Conn) { r.admitted <- c })
	t.Cleanup(func() { _, _, _ = stop(), r.Close(), socket.Close() })
	return r
}

func onHost(t testing.TB) *rig {
	return serve(t, must(net.ListenPacket("udp", "127.0.0.1:0")), network.DialHostPacket)
}

func inMemory(t testing.TB) *rig {
	lan := network.NewMemory()
	return serve(t, must(lan.ListenPacket("10.0.0.1:8000")), lan.DialPacket)
}

func onBoth(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("host", func(t *testing.T) { test(t, onHost(t)) })
	t.Run("memory", func(t *testing.T) { test(t, inMemory(t)) })
}

func (r *rig) open() net.Conn {
	return must(r.dialPacket(r.t.Context(), r.socket.LocalAddr().String()))
}

func (r *rig) connect() (dialled, accepted *Conn) { return r.connectBy(r.open()) }

func (r *rig) connectBy(socket net.Conn) (dialled, accepted *Conn) {
	dialled = must(Dial(r.t.Context(), socket, nil))
	must(dialled.Write([]byte{0}))
	accepted = <-r.admitted
	must(accepted.Read(make([]byte, 1)))
	deadline := time.Now().Add(patience)
	_, _ = dialled.SetDeadline(deadline), accepted.SetDeadline(deadline)
	r.t.Cleanup(func() { _, _ = accepted.Close(), dialled.Close() })
	return dialled, accepted
}

func TestBytesBeyondTheWindowArriveInOrderAndEachDirectionEndsByItself(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		dialled, accepted := r.connect()
		sent := make([]byte, 4*firstWindowBytes)
		_, _ = rand.Read(sent)
		go func() {
			for rest := sent; len(rest) > 0; {
				n, _ := dialled.WriteNow(rest[:min(len(rest), 5000)])
				m, _ := dialled.Write(rest[n:min(len(rest), 20000)])
				rest = rest[max(n+m, 1):]
			}
			_ = dialled.CloseWrite()
		}()
		if got := must(io.ReadAll(accepted)); !bytes.Equal(got, sent) {
			t.Fatalf("got %d bytes, which are not the %d that were sent", len(got), len(sent))
		}
		networktest.Send(t, accepted, "still open")
		networktest.Expect(t, dialled, "still open")
	})
}

func TestWriteNowQueuesOnlySoMuch(t *testing.T) {
	dialled, _ := inMemory(t).connect()
	taken := 0
	for range firstWindowBytes / 1000 {
		n, _ := dialled.WriteNow(make([]byte, 1000))
		taken += n
	}
	if taken == 0 || taken > maxEagerBytes {
		t.Errorf("it took %d bytes, want some and at most %d", taken, maxEagerBytes)
	}
}

// gated drops what it reads while it is deaf.
type gated struct {
	net.Conn
	deaf    atomic.Bool
	dropped atomic.Int64
}

func (g *gated) Read(p []byte) (int, error) {
	for {
		if n, err := g.Conn.Read(p); err != nil || !g.deaf.Load() {
			return n, err
		}
		g.dropped.Add(1)
	}
}

func TestLastWordsOutliveCloseAndTheirOwnLoss(t *testing.T) {
	r := inMemory(t)
	socket := &gated{Conn: r.open()}
	dialled, accepted := r.connectBy(socket)
	socket.deaf.Store(true)
	networktest.Send(t, accepted, "last words")
	_ = accepted.Close()
	await(t, "the words and their repeats to be lost", func() bool { return socket.dropped.Load() >= 4 })
	socket.deaf.Store(false)
	await(t, "writes to fail", func() bool { _, err := dialled.Write([]byte{0}); return errors.Is(err, syscall.EPIPE) })
	if got, err := io.ReadAll(dialled); string(got) != "last words" || err != nil {
		t.Errorf("got %q and %v", got, err)
	}
	_ = dialled.Close()
	await(t, "the server to forget the connection", func() bool { return accepted.quic.Context().Err() != nil })
}

func TestDeadlinesAndCloseEndBlockedCalls(t *testing.T) {
	dialled, accepted := inMemory(t).connect()
	tooMuch := make([]byte, 2*maxWindowBytes)
	_ = accepted.SetDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := accepted.Write(tooMuch)
	networktest.WantError(t, err, os.ErrDeadlineExceeded)
	_, err = accepted.Read(make([]byte, 1))
	networktest.WantError(t, err, os.ErrDeadlineExceeded)

	_ = accepted.SetDeadline(time.Time{})
	failures := make(chan error)
	go func() { _, err := accepted.Write(tooMuch); failures <- err }()
	go func() { _, err := accepted.Read(make([]byte, 1)); failures <- err }()
	must(io.ReadFull(dialled, make([]byte, 2*firstWindowBytes))) // so the second write has begun
	_ = accepted.Close()
	networktest.WantError(t, <-failures, net.ErrClosed)
	networktest.WantError(t, <-failures, net.ErrClosed)
}

func TestADeadServersHostSaysSo(t *testing.T) {
	r := onHost(t)
	dialled, _ := r.connect()
	_ = r.socket.Close()
	_, _ = dialled.Write([]byte("ping")) // an ack may have found out already
	_, err := dialled.Read(make([]byte, 1))
	networktest.WantError(t, err, syscall.ECONNREFUSED)
	_, err = Dial(t.Context(), r.open(), nil)
	networktest.WantError(t, err, syscall.ECONNREFUSED)
}

func TestARestartedServerResetsItsOldClients(t *testing.T) {
	lan := network.NewMemory()
	r := serve(t, must(lan.ListenPacket("10.0.0.1:8000")), lan.DialPacket)
	dialled, _ := r.connect()
	_ = r.socket.Close()
	serve(t, must(lan.ListenPacket("10.0.0.1:8000")), lan.DialPacket)
	_, _ = dialled.Write([]byte("12345")) // the shortest frame
	_, err := dialled.Read(make([]byte, 1))
	networktest.WantError(t, err, syscall.ECONNRESET)
}

func TestOtherPacketsAreDivertedAndJunkHarmsNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, r *rig) {
		dialled, accepted := r.connect()
		r.Shared().Divert(func(packet []byte, from net.Addr) { _, _ = r.Shared().WriteTo(packet, from) })
		other := r.open()
		defer other.Close()
		_ = other.SetDeadline(time.Now().Add(patience))
		for _, junk := range []string{"", "\x40", "\xc0\x00\x00\x00\x01\xff", "\x80"} {
			must(other.Write([]byte(junk)))
		}
		must(other.Write([]byte("\x3fgossip")))
		for got := make([]byte, 100); string(got[:must(other.Read(got))]) != "\x3fgossip"; {
			clear(got)
		}
		networktest.Send(t, dialled, "hello")
		networktest.Expect(t, accepted, "hello")
	})
}

// retryCounter stands for a forged address, which hears nothing.
type retryCounter struct {
	net.Conn
	retried *atomic.Int64
}

func (c retryCounter) Read(p []byte) (int, error) {
	for first := true; ; first = false {
		n, err := c.Conn.Read(p)
		if err != nil {
			return n, err
		}
		if first && p[0]&0xf0 == 0xf0 {
			c.retried.Add(1)
		}
	}
}

func (r *rig) underWay() int {
	r.handshakes.mu.Lock()
	defer r.handshakes.mu.Unlock()
	return r.handshakes.all
}

func TestACrowdThatNeverAnswersIsAskedForProofAndKeepsNobodyOut(t *testing.T) {
	r := inMemory(t)
	ctx, cancel := context.WithCancel(t.Context())
	var crowd sync.WaitGroup
	defer crowd.Wait()
	defer cancel()
	var retried atomic.Int64
	for range maxUnproved + 10 {
		crowd.Go(func() {
			for ctx.Err() == nil { // a handshake ends within seconds, maybe before the rest have begun
				_, _ = Dial(ctx, retryCounter{r.open(), &retried}, nil)
			}
		})
	}
	await(t, "the last of the crowd to be asked for proof", func() bool { return retried.Load() > 0 })
	if places := r.underWay(); places > maxUnproved {
		t.Errorf("the crowd holds %d places without proof, and may hold %d", places, maxUnproved)
	}
	r.connect()
	await(t, "only the unproved to have places", func() bool { return r.underWay() <= maxUnproved })
}
