package network

import (
	"context"
	"io"
	"net"
	"net/http"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func startMux(t *testing.T, n Network) (*Mux, string) {
	l := opened(n.Listen(anyPort))(t)
	return opened(NewMux(l, KindClient, KindLink), nil)(t), l.Addr().String()
}

func TestMuxHandsOverRawStreamsByKind(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		mux, addr := startMux(t, n)
		silent := opened(n.Dial(t.Context(), addr))(t)
		link := opened(DialKind(t.Context(), n.Dial, addr, KindLink))(t)
		send(t, link, "link")
		send(t, opened(n.Dial(t.Context(), addr))(t), "AETHCclient")

		expect(t, opened(mux.Listener(KindClient).Accept())(t), "client")
		accepted := opened(mux.Listener(KindLink).Accept())(t)
		expect(t, accepted, "link")
		if reflect.TypeOf(accepted) != reflect.TypeOf(silent) || reflect.TypeOf(link) != reflect.TypeOf(silent) {
			t.Errorf("got a %T and a %T, want the network's own %T", accepted, link, silent)
		}

		if err := mux.Close(); err != nil {
			t.Fatal(err)
		}
		wantClosed(t, silent)
		_, err := mux.Listener(KindClient).Accept()
		wantError(t, err, net.ErrClosed)
		send(t, accepted, "still open")
		expect(t, link, "still open")
	})
}

func TestMuxTurnsStrangersAway(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, n Network) {
		mux, addr := startMux(t, n)
		_ = mux.Listener(KindLink).Close()
		for _, start := range []string{"SSH-2.0-x\r\n", "AETHR", "AETHL"} {
			conn := opened(n.Dial(t.Context(), addr))(t)
			send(t, conn, start)
			wantClosed(t, conn)
		}

		client := http.Client{Timeout: patience, Transport: &http.Transport{
			DialContext: func(ctx context.Context, _, addr string) (net.Conn, error) { return n.Dial(ctx, addr) },
		}}
		response, err := client.Get("http://" + addr + "/status")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusBadRequest || !strings.Contains(string(body), "not an HTTP port") {
			t.Errorf("HTTP got %s: %s", response.Status, body)
		}
	})
}

func TestMuxBoundsSilentConnections(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := NewMemory()
		mux, addr := startMux(t, n)
		start := time.Now()
		var silent []net.Conn
		for range maxPendingConns {
			silent = append(silent, opened(n.Dial(t.Context(), addr))(t))
		}
		client := opened(DialKind(t.Context(), n.Dial, addr, KindClient))(t)
		accepted := opened(mux.Listener(KindClient).Accept())(t)
		wantClosed(t, silent[0])
		if waited := time.Since(start); waited != 0 {
			t.Errorf("the oldest gave way only after %v", waited)
		}
		wantClosed(t, silent[1])
		if waited := time.Since(start); waited != preambleTimeout {
			t.Errorf("silence was borne for %v, want %v", waited, preambleTimeout)
		}
		synctest.Wait()
		send(t, client, "no deadline is left behind")
		expect(t, accepted, "no deadline is left behind")
	})
}

// exhaustedListener has no file descriptor for its first few calls.
type exhaustedListener struct {
	net.Listener
	failures int
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
	}
	return l.Listener.Accept()
}

func TestMuxOutlastsAcceptErrors(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n := NewMemory()
		l := opened(n.Listen(anyPort))(t)
		mux := opened(NewMux(&exhaustedListener{l, 20}, KindClient), nil)(t)
		send(t, opened(DialKind(t.Context(), n.Dial, l.Addr().String(), KindClient))(t), "hello")
		expect(t, opened(mux.Listener(KindClient).Accept())(t), "hello")
	})
}
