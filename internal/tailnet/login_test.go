package tailnet

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/network/networktest"
	"github.com/aether/aether/internal/tailnettest"
	"github.com/aether/aether/node/admin"
)

func TestOpenSaysWhyItFailed(t *testing.T) {
	isolated(t, func(w *world) {
		with := func(key string, tags ...string) Config {
			c := w.config("a", tags...)
			c.AuthKey = key
			return c
		}
		once := with(w.NewKey(tailnettest.SingleUse))
		w.open(once)
		w.wantFailure(once, "in use by another node")
		w.wantFailure(with(once.AuthKey), "has already been used", "make a reusable one")
		w.wantFailure(with(w.NewKey(tailnettest.Expired)), "has expired", "make a new one")
		w.wantFailure(with("0123456789abcdef"), "is not valid", "invalid key: [redacted]")
		w.wantFailure(with(w.AuthKey, tailnettest.ForbiddenTag), "may not have the tags", "tagOwners")
		w.wantFailure(with(w.NewOAuthSecret()), "needs tags")
		w.wantFailure(with(w.NewOAuthSecret()+"&colour=red", "mesh"), "bad option")
		w.wantFailure(with("tskey-client-wrong?baseURL="+w.ControlURL, "mesh"), "secret was refused")

		damaged := with(w.AuthKey)
		write(t, filepath.Join(damaged.Dir, keysFile), "{")
		w.wantFailure(damaged, "is damaged", damaged.Dir)

		w.StopControl()
		w.wantFailure(with(w.NewOAuthSecret(), "mesh"), "cannot reach "+w.ControlURL)
		c := with(w.AuthKey)
		w.wantFailure(c, "cannot reach the control server at "+w.ControlURL, "connection refused")
		w.StartControl()
		w.open(c)
		if strings.Contains(w.logged(), "0123456789abcdef") {
			t.Error("a key is in the log")
		}
	})
}

func TestLoginByLink(t *testing.T) {
	isolated(t, func(w *world) {
		c, links := w.config("a"), make(chan string, 8)
		c.AuthKey = ""
		c.OnLogin = func(link string) { links <- link; w.Login(link) }
		n := w.open(c)
		if len(links) != 1 || strings.Contains(w.logged(), "/auth/") {
			t.Errorf("OnLogin was called %d times, or the link is in the log", len(links))
		}

		c = w.config("unattended")
		c.AuthKey = ""
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			defer cancel()
			for !strings.Contains(w.logged(), `auth key)" node=unattended`) && ctx.Err() == nil {
				time.Sleep(20 * time.Millisecond)
			}
		}()
		_, err := Open(ctx, c)
		networktest.WantError(t, err, context.Canceled)
		wantText(t, err, "has not logged in")
		if !strings.Contains(w.logged(), w.ControlURL+"/auth/") {
			t.Error("with no OnLogin, the link is not in the log")
		}

		w.ExpireAt(n.Address(), time.Now().Add(-time.Minute))
		w.await("a second link is handed out", func() bool { return len(links) == 2 })
		w.awaitRunning(n)
	})
}

func TestApproval(t *testing.T) {
	isolated(t, func(w *world) {
		go func() {
			for !strings.Contains(w.logged(), "waiting for approval") && t.Context().Err() == nil {
				time.Sleep(20 * time.Millisecond)
			}
			for _, ip := range w.Addresses() {
				w.Approve(ip)
			}
		}()
		w.awaitRunning(w.open(w.config("a")))
	}, tailnettest.WithApproval)
}

func TestExpiredNodeKey(t *testing.T) {
	isolated(t, func(w *world) {
		c := w.config("a")
		c.AuthKey, c.AuthKeyFile = "", filepath.Join(t.TempDir(), "key")
		write(t, c.AuthKeyFile, w.NewKey(tailnettest.SingleUse))
		n := w.open(c)
		address, soon := n.Address(), time.Now().Add(time.Hour).Truncate(time.Second)
		w.ExpireAt(address, soon)
		w.awaitState(n, admin.TailnetRunning, "key expires at")
		if got := n.Status().KeyExpiresAt; got.Unix() != soon.Unix() {
			t.Errorf("the key expires at %v, want %v", got, soon)
		}

		w.ExpireAt(address, time.Now().Add(-time.Minute))
		w.awaitState(n, admin.TailnetNeedsLogin, "log in again, but the auth key has already been used")
		w.close(n)
		c.Required = true
		w.wantFailure(c, "log in again, but the auth key has already been used")
		c.Required = false
		n = w.open(c)
		w.awaitState(n, admin.TailnetNeedsLogin, "already been used")

		write(t, c.AuthKeyFile, w.AuthKey)
		w.awaitRunning(n)
		if n.Address() != address {
			t.Errorf("the address went from %v to %v", address, n.Address())
		}
	})
}

func TestAddressChanges(t *testing.T) {
	isolated(t, func(w *world) {
		peer, c := w.open(w.config("peer")), w.config("a")
		n := w.open(c)
		l, socket := opened(n.Listen(networktest.AnyPort))(t), opened(n.ListenPacket(networktest.AnyPort))(t)
		w.Remove(n.Address())
		w.awaitState(n, admin.TailnetRunning, "address changed")
		w.connect(peer, at(n, l.Addr()).String(), l)
		w.deliver(opened(peer.ListenPacket(networktest.AnyPort))(t), socket, at(n, socket.LocalAddr()))

		second := n.Address()
		w.close(n)
		w.Remove(second)
		c.Required = true
		if n = w.open(c); n.Address() == second || n.Status().Problem != "" {
			t.Errorf("a node that was removed while it was down is %+v", n.Status())
		}
	})
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}
