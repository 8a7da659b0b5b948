package network

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	anyPort  = "127.0.0.1:0"
	patience = 20 * time.Second
)

// onEachNetwork holds every form of Network to the same behaviour.
func onEachNetwork(t *testing.T, test func(*testing.T, Network)) {
	t.Run("host", func(t *testing.T) { test(t, Host()) })
	t.Run("memory", func(t *testing.T) { test(t, NewMemory()) })
}

// opened fails the test on an error, and closes the value when the test ends.
func opened[T io.Closer](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		if d, ok := any(value).(interface{ SetReadDeadline(time.Time) error }); ok {
			_ = d.SetReadDeadline(time.Now().Add(patience))
		}
		t.Cleanup(func() { _ = value.Close() })
		return value
	}
}

func connected(t *testing.T, n Network) (dialled, accepted net.Conn) {
	l := opened(n.Listen(anyPort))(t)
	return opened(n.Dial(t.Context(), l.Addr().String()))(t), opened(l.Accept())(t)
}

func send(t *testing.T, conn net.Conn, s string) {
	t.Helper()
	if _, err := io.WriteString(conn, s); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v, want %q", got, err, want)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func TestStreamsAreBufferedAndEndCleanly(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		a, b := connected(t, n)
		if a.LocalAddr().(*net.TCPAddr).String() != b.RemoteAddr().String() || a.RemoteAddr().String() != b.LocalAddr().String() {
			t.Errorf("the ends disagree: %v to %v, and %v to %v", a.LocalAddr(), a.RemoteAddr(), b.RemoteAddr(), b.LocalAddr())
		}
		send(t, a, "ping")
		send(t, b, "pong")
		expect(t, a, "pong")
		_ = a.Close()
		if got, err := io.ReadAll(b); err != nil || string(got) != "ping" {
			t.Fatalf("after the peer closed, read %q, %v", got, err)
		}
		_, err := a.Write([]byte("x"))
		wantError(t, err, net.ErrClosed)
		_ = b.SetWriteDeadline(time.Now().Add(patience))
		for err = nil; err == nil; {
			_, err = b.Write([]byte("x"))
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("writes to a closed peer never failed")
		}
	})
}

func TestLargeConcurrentWritesStayWhole(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		a, b := connected(t, n)
		x, y := make([]byte, 5*pipeBytes), make([]byte, 5*pipeBytes)
		_, _ = rand.Read(x)
		_, _ = rand.Read(y)
		var writers sync.WaitGroup
		defer writers.Wait()
		writers.Go(func() { _, _ = a.Write(x) })
		writers.Go(func() { _, _ = a.Write(y) })
		got := make([]byte, len(x)+len(y))
		if _, err := io.ReadFull(b, got); err != nil {
			t.Error(err)
		}
		if !bytes.Equal(got, slices.Concat(x, y)) && !bytes.Equal(got, slices.Concat(y, x)) {
			t.Error("the writes were mixed or damaged")
		}
	})
}

func TestDeadlines(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		a, b := connected(t, n)
		blocked := make(chan error)
		go func() {
			_, err := a.Read(make([]byte, 1))
			blocked <- err
		}()
		_ = a.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		var timeout net.Error
		if err := <-blocked; !errors.As(err, &timeout) || !timeout.Timeout() {
			t.Fatalf("a read past its deadline gave %v", err)
		}
		_ = a.SetReadDeadline(time.Time{})
		send(t, b, "later")
		expect(t, a, "later")

		// Nobody reads, so the buffers must fill.
		_ = a.SetWriteDeadline(time.Now().Add(50 * time.Millisecond))
		written, err := a.Write(make([]byte, 64<<20))
		wantError(t, err, os.ErrDeadlineExceeded)
		_ = a.Close()
		if read, _ := io.Copy(io.Discard, b); read != int64(written) {
			t.Fatalf("the write reported %d bytes and %d arrived", written, read)
		}
	})
}

func TestCloseUnblocks(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		l, socket := opened(n.Listen(anyPort))(t), opened(n.ListenPacket(anyPort))(t)
		conn, _ := connected(t, n)
		errs := make(chan error, 4)
		go func() { _, err := l.Accept(); errs <- err }()
		go func() { _, _, err := socket.ReadFrom(make([]byte, 1)); errs <- err }()
		go func() { _, err := conn.Read(make([]byte, 1)); errs <- err }()
		go func() { _, err := conn.Write(make([]byte, 64<<20)); errs <- err }()
		if err := errors.Join(l.Close(), socket.Close(), conn.Close()); err != nil {
			t.Fatal(err)
		}
		for range cap(errs) {
			wantError(t, <-errs, net.ErrClosed)
		}
	})
}

func TestPorts(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		l := opened(n.Listen(anyPort))(t)
		addr := l.Addr().(*net.TCPAddr).String()
		_, err := n.Listen(addr)
		wantError(t, err, syscall.EADDRINUSE)
		_, err = n.ListenPacket(opened(n.ListenPacket(anyPort))(t).LocalAddr().String())
		wantError(t, err, syscall.EADDRINUSE)

		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = n.Dial(cancelled, addr)
		wantError(t, err, context.Canceled)

		neverAccepted := opened(n.Dial(t.Context(), hostPort("localhost", Port(l.Addr()))))(t)
		_ = l.Close()
		wantClosed(t, neverAccepted)
		_, err = n.Dial(t.Context(), addr)
		wantError(t, err, syscall.ECONNREFUSED)
		opened(n.Listen(addr))(t)
	})
}

func wantClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	if n, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("the connection is still open: read %d bytes, %v", n, err)
	}
}

func TestPacketsKeepTheirBoundsAndSender(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		a, b := opened(n.ListenPacket(anyPort))(t), opened(n.ListenPacket(anyPort))(t)
		for _, s := range []string{"one", "cut short"} {
			if _, err := a.WriteTo([]byte(s), b.LocalAddr()); err != nil {
				t.Fatal(err)
			}
		}
		buffer := make([]byte, 5)
		for _, want := range []string{"one", "cut s"} {
			size, from, err := b.ReadFrom(buffer)
			if err != nil || string(buffer[:size]) != want || from.(*net.UDPAddr).String() != a.LocalAddr().String() {
				t.Fatalf("read %q from %v, %v, want %q from %v", buffer[:size], from, err, want, a.LocalAddr())
			}
		}
		_ = b.SetReadDeadline(time.Now().Add(10 * time.Millisecond))
		_, _, err := b.ReadFrom(buffer)
		wantError(t, err, os.ErrDeadlineExceeded)
		_ = b.Close()
		if _, err := a.WriteTo(buffer, b.LocalAddr()); err != nil {
			t.Fatalf("a packet to nobody should vanish: %v", err)
		}
	})
}

func TestMemoryHasEveryAddress(t *testing.T) {
	n := NewMemory()
	opened(n.Listen("127.0.0.2:80"))(t)
	opened(n.Listen("127.0.0.3:80"))(t)
	_, err := n.Listen("0.0.0.0:80")
	wantError(t, err, syscall.EADDRINUSE)
	_, err = n.Dial(t.Context(), "127.0.0.4:80")
	wantError(t, err, syscall.ECONNREFUSED)

	opened(n.Listen("0.0.0.0:81"))(t)
	for range listenBacklog {
		opened(n.Dial(t.Context(), "127.0.0.4:81"))(t)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err = n.Dial(ctx, "127.0.0.4:81")
	wantError(t, err, context.DeadlineExceeded)
}
