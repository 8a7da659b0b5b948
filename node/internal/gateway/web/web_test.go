package web

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/node/internal/engine"
)

const keyHeader = "Idempotency-Key: k"

var largeHeader = fmt.Sprint("Content-Length: ", smallBodyBytes)

func TestAKeyThatPeersMayKnowIsNotPublishedForWantOfTime(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, 1, nil) // it is still looking for its peers
		a := s.send("POST /pub/a?ack=accepted&timeout=1s", keyHeader).answer()
		if n := s.published(); n != 0 || a.Error != "unavailable" || !strings.Contains(a.Detail, "peers") {
			t.Errorf("it published %d messages, and answered %+v", n, a)
		}
		if a := s.send("POST /pub/a?ack=accepted", keyHeader).answer(); a.status != http.StatusOK || a.Repeat {
			t.Errorf("with time to spare it answered %+v", a)
		}
	})
}

func TestAKnownKeyWaitsForNoPeer(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, 2, nil)
		first := s.send("POST /pub/a?ack=accepted", keyHeader).answer()
		s.Loop.Do(func() { s.world.Brokers[1].Freeze(time.Minute) })
		start := time.Now()
		a := s.send("POST /pub/a?ack=accepted", keyHeader).answer()
		if took := time.Since(start); took > time.Second || !a.Repeat || a.Publication != first.Publication {
			t.Errorf("after %v, a repeat of %+v got %+v", took, first, a)
		}
	})
}

func TestNoDiskIsSaidOnlyOfAMessageThatWasNotPublished(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, 1, func(cfg *engine.Config) { cfg.Self.Disk = false })
		// The first comes while the broker may yet meet a peer with a disk.
		for _, want := range []string{"outcome_unknown", "no_disk"} {
			a := s.send("POST /pub/a?ack=durable").answer()
			if n := s.published(); n != 1 || a.Error != want || !strings.Contains(a.Detail, "needs disks") {
				t.Errorf("with %d published it answered %+v, want %s", n, a, want)
			}
		}
	})
}

func (s *site) takeAllowance() (release func()) {
	s.t.Helper()
	release, err := s.Allowance.Reserve(s.t.Context(), allowanceBytes)
	if err != nil {
		s.t.Fatal(err)
	}
	return release
}

func TestABodyThatWaitsForMemoryHoldsUpNoStop(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, 1, solo)
		defer s.takeAllowance()()
		c := s.send("POST /pub/a?timeout=5m", largeHeader)
		synctest.Wait()
		s.stop()
		if a := c.answer(); a.Detail != errStopping.Detail {
			t.Errorf("it answered %+v", a)
		}
	})
}

func TestABodyIsAskedForAfterALongWaitForMemory(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		s := newSite(t, 1, solo)
		time.AfterFunc(serverPatience+time.Second, s.takeAllowance())
		c := s.send("POST /pub/a?timeout=5m", largeHeader, "Expect: 100-continue")
		if a := c.answer(); a.status != http.StatusContinue {
			t.Fatalf("it began with %+v", a)
		}
		c.write(strings.Repeat("x", smallBodyBytes))
		if a := c.answer(); a.status != http.StatusOK {
			t.Errorf("it answered %+v", a)
		}
	})
}

func TestAStreamOutlastsTheServersTimeoutsAndARefusedOneDoesNot(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		const promise = "Content-Length: 1" // which is never kept
		s := newSite(t, 1, solo)
		refused := s.send("GET /sub/a?last_event_id=x", promise)
		if a := refused.answer(); a.Error != "bad_event_id" {
			t.Fatalf("it answered %+v", a)
		}
		streams := []*caller{s.send("GET /sub/a"), s.send("GET /sub/a", promise)}
		_ = refused.SetReadDeadline(time.Now().Add(serverPatience + time.Second))
		if _, err := io.ReadAll(refused.in); err != nil {
			t.Errorf("the refused request keeps its connection: %v", err)
		}
		s.send("POST /pub/a").answer()
		for i, c := range streams {
			var err error
			for line := ""; err == nil && !strings.Contains(line, `"subject":"a"`); {
				line, err = c.in.ReadString('\n')
			}
			if err != nil {
				t.Errorf("stream %d ended before the message: %v", i, err)
			}
		}
	})
}
