package ipc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	"github.com/aether/aether/internal/network"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type rig struct {
	t        *testing.T
	addr     string
	admitted chan net.Conn
}

func newRig(t *testing.T) rig {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	mux, r := network.NewMux(l, network.KindIPC), rig{t, l.Addr().String(), make(chan net.Conn, 1)}
	stop := Serve(mux.Listener(network.KindIPC), func(c net.Conn) { r.admitted <- c })
	t.Cleanup(func() { _, _ = stop(), mux.Close() })
	return r
}

func (r rig) dial(dial func(context.Context, string) (net.Conn, error)) (c net.Conn, fallback error) {
	c, err := Dial(r.t.Context(), dial, r.addr, func(cause error) { fallback = cause })
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = c.Close() })
	return c, fallback
}

func (r rig) pair() (client, broker *conn) {
	c, fallback := r.dial(network.Host().Dial)
	if fallback != nil {
		r.t.Fatal(fallback)
	}
	client, broker = c.(*conn), (<-r.admitted).(*conn)
	r.t.Cleanup(func() { _ = broker.Close() })
	_, _ = client.SetDeadline(time.Now().Add(time.Minute)), broker.SetDeadline(time.Now().Add(time.Minute))
	return client, broker
}

func TestBytesCrossBothRingsWholeAndThenTheEnd(t *testing.T) {
	client, broker := newRig(t).pair()
	want, random := make([]byte, 5*ringBytes+17), rand.NewChaCha8([32]byte{})
	_, _ = random.Read(want)
	go func() {
		_, _ = io.CopyBuffer(broker, struct{ io.Reader }{broker}, make([]byte, 9973))
		_ = broker.CloseWrite()
	}()
	go func() {
		for rest := want; len(rest) > 0; {
			piece := rest[:min(len(rest), 1+int(random.Uint64()%(1<<(random.Uint64()%22))))]
			n, _ := client.WriteNow(piece)
			_, _ = client.Write(piece[n:])
			rest = rest[len(piece):]
		}
		_ = client.CloseWrite()
	}()
	if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, want) {
		t.Errorf("%d of %d bytes came back: %v", len(got), len(want), err)
	}
}

func TestNoBellIsMissed(t *testing.T) {
	client, broker := newRig(t).pair()
	go func() { _, _ = io.Copy(broker, broker) }()
	for i := range 3000 {
		client.in.trust = i % 2
		if _, err := client.Write([]byte{1}); err != nil {
			t.Fatal(err)
		}
		if _, err := client.Read(make([]byte, 1)); err != nil {
			t.Fatalf("round %d: %v", i, err)
		}
		if client.check(&client.in) != nil {
			t.Fatalf("round %d: the deadline woke the client, and no bell did", i)
		}
	}
}

func TestAClientThatDiesInAWriteLeavesOnlyWhatItFinished(t *testing.T) {
	client, broker := newRig(t).pair()
	_, _ = client.Write([]byte("whole"))
	copy(client.out.data[len("whole"):], "half")
	_, _ = client.in.bell.Close(), client.out.bell.Close() // all that the kernel does for a killed process
	if got, err := io.ReadAll(broker); err != nil || string(got) != "whole" {
		t.Errorf("the broker read %q, %v", got, err)
	}
	if _, err := broker.Write(make([]byte, 2*ringBytes)); !errors.Is(err, unix.EPIPE) {
		t.Errorf("a write to it: %v", err)
	}
}

func TestAScribbledRingEndsInAnErrorAndNothingWorse(t *testing.T) {
	r := newRig(t)
	for seed := range byte(20) {
		client, broker := r.pair()
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(client.region[:controlBytes])
		_, readErr := broker.Read(make([]byte, 2*ringBytes))
		n, _ := broker.WriteNow([]byte("x"))
		if _, err := broker.Write([]byte("x")); n != 0 || !errors.Is(err, errCorrupt) || !errors.Is(readErr, errCorrupt) {
			t.Errorf("seed %d: read: %v; write: %v", seed, readErr, err)
		}
	}
}

func TestDeadlinesHoldWhetherARingIsEmptyOrNever(t *testing.T) {
	client, broker := newRig(t).pair()
	for _, waiting := range []string{"", "more"} {
		_, _ = client.Write([]byte(waiting))
		if waiting == "" {
			_ = broker.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		}
		if _, err := broker.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("with %q waiting: %v", waiting, err)
		}
	}
}

func TestTheMemoryCannotBeResized(t *testing.T) {
	fd, err := sealedMemory()
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fd)
	if unix.Ftruncate(fd, 0) == nil || unix.Ftruncate(fd, 2*regionBytes) == nil {
		t.Error("it was resized")
	}
}

// tampered changes a byte of the offer.
type tampered struct {
	net.Conn
	at int
}

func (c tampered) Read(p []byte) (int, error) {
	n, err := io.ReadFull(c.Conn, p)
	p[c.at]++
	return n, err
}

func TestEachSideMustKnowTheSecretsOfTheOffer(t *testing.T) {
	r := newRig(t)
	for at, want := range map[int]string{0: "no offer", 2: "another host", 2 + secretBytes: "passed no memory", 2 + 2*secretBytes: "another process"} {
		c, fallback := r.dial(func(ctx context.Context, addr string) (net.Conn, error) {
			conn, err := network.Host().Dial(ctx, addr)
			return tampered{conn, at}, err
		})
		if _, isTCP := c.(tampered); !isTCP || fallback == nil || !strings.Contains(fallback.Error(), want) {
			t.Errorf("with byte %d changed it is a %T: %v", at, c, fallback)
		}
	}
	_ = (<-r.admitted).Close() // the broker could not know that its proof was changed
}

func TestBeyondTheLimitAClientFallsBackUntilThereIsRoom(t *testing.T) {
	r := newRig(t)
	var last *conn
	for range MaxConnections {
		_, last = r.pair()
	}
	if _, fallback := r.dial(network.Host().Dial); !errors.Is(fallback, errFull) {
		t.Errorf("one more: %v", fallback)
	}
	_ = last.Close()
	r.pair()
}
