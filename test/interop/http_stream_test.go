package interop

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

// publishApart sends each of n messages in a publication of its own, and returns their payloads.
func publishApart(c curler, subject string, n int) (payloads []string) {
	c.t.Helper()
	native := c.native(c.t, 0, c.token)
	var publishers []*client.Publisher
	for i := range n {
		p, err := native.NewPublisher(client.PublisherOptions{AckTimeout: patience})
		check(c.t, err)
		publishers, payloads = append(publishers, p), append(payloads, fmt.Sprint(subject, i))
		_, err = p.PublishAsync(c.t.Context(), client.Message{Subject: subject, Payload: []byte(payloads[i])})
		check(c.t, err)
	}
	for _, p := range publishers {
		check(c.t, p.Flush(c.t.Context()))
	}
	return payloads
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func TestHTTPStreamResumesOnAnyBroker(t *testing.T) {
	curlBoth(t, func(t *testing.T, c curler, root string) {
		filter := root + ".*"
		c.publish(0, root+".a", "before")
		s := c.follow(0, filter)
		want := []string{"1", "2", "3", "4", "5"}
		p, err := c.native(t, 1, c.token).NewPublisher(client.PublisherOptions{})
		check(t, err)
		var batch []client.Message
		for _, payload := range want {
			batch = append(batch, client.Message{Subject: root + ".a", Payload: []byte(payload)}, client.Message{Subject: root + ".not.this"})
		}
		_, err = p.PublishBatch(t.Context(), batch)
		check(t, err)
		events := s.take(len(want))
		eventually(t, "the status to count the stream's messages", func() bool {
			guests := httpGuests(c.mesh, 0, filter)
			return len(guests) == 1 && guests[0].Delivered == uint64(len(want))
		})
		s.kill()
		eventually(t, "the status to drop the stream", func() bool { return len(httpGuests(c.mesh, 0, filter)) == 0 })

		expect := func(s sseStream, want []string) {
			t.Helper()
			if got := ssePayloads(s.take(len(want))); !slices.Equal(got, want) {
				t.Errorf("%v got %q, want %q", s.cmd.Args, got, want)
			}
		}
		expect(c.follow(1, filter+"?from=start", "-H", "Last-Event-ID: "+events[1].id), want[2:])
		expect(c.follow(2, filter+"?last_event_id="+s.events()[0].id), want)
		for _, from := range []string{"start", "1h"} {
			if got := ssePayloads(c.follow(2, filter+"?from="+from).take(6)); !sameSet(got, append(want, "before")) {
				t.Errorf("from %s it got %q", from, got)
			}
		}
		c.refused(400, "bad_event_id", "this filter", 0, "/sub/"+root+".>", "-H", "Last-Event-ID: "+events[1].id)
	})
}

func TestHTTPIDsStayShortAndOutliveTheirBroker(t *testing.T) {
	t.Parallel()
	c := curler{mesh: startMesh(t, false, nil), t: t}
	old := publishApart(c, "many.old", 700) // whose ids, written out, would not fit in a request
	now, replay := c.follow(0, "many.>"), c.follow(0, "many.>?from=start")
	fresh := publishApart(c, "many.new", 300)
	all := slices.Concat(old, fresh)
	events := replay.take(len(all))
	if got := ssePayloads(now.take(len(fresh))); !sameSet(got, fresh) || !sameSet(ssePayloads(events), all) {
		t.Fatalf("from now it got %d messages, and from the start %d", len(got), len(events))
	}
	for _, e := range slices.Concat(now.events(), events) {
		if e.id == "" || len(e.id) > 3000 {
			t.Fatalf("an id has %d bytes", len(e.id))
		}
	}
	for _, i := range []int{1, 2} { // a durable ack leaves one broker out
		c.follow(i, "many.>?from=start").take(len(all))
	}
	check(t, c.brokers[0].Close())
	replay.wait(t)

	for i, at := range []int{3, 450, 980} {
		want := ssePayloads(events[at+1:])
		if got := c.follow(1+i%2, "many.>", "-H", "Last-Event-ID: "+events[at].id).take(len(want)); !sameSet(ssePayloads(got), want) {
			t.Errorf("after event %d it got %d messages, want the other %d", at, len(got), len(want))
		}
	}
	start := now.events()[0].id
	if got := c.follow(2, "many.>?last_event_id="+start).take(len(fresh)); !sameSet(ssePayloads(got), fresh) {
		t.Errorf("after the id that it opened with, it got %d messages", len(got))
	}

	// To another mesh, the base is as good as gone.
	other := curler{mesh: openMesh(t), t: t}
	if first := other.follow(0, "many.>?last_event_id="+start).events()[0]; first.kind != "gap" || first.Gap.Reason != "expired" || first.id == "" {
		t.Errorf("without its base, the stream opens with %+v", first)
	}
}

func TestHTTPStalledReadersHarmNobodyAndEndWithADrain(t *testing.T) {
	t.Parallel()
	const messages = 320
	m := startMesh(t, false, func(cfg *broker.Config) { cfg.Storage, cfg.RetentionBytes = broker.Memory, 16<<20 })
	c := curler{mesh: m, t: t}
	stalled := httpStall(t, m, "GET /sub/flood HTTP/1.1", "200")
	early := c.follow(0, "flood")
	early.kill()
	healthy := c.follow(0, "calm")

	native := m.native(t, 0, "")
	for range messages {
		_, err := native.Publish(t.Context(), "flood", []byte(strings.Repeat("\xff", 100<<10)))
		check(t, err)
	}
	c.publish(0, "calm", "through")
	healthy.take(1)
	if got := httpGuests(m, 0, "flood"); len(got) != 1 || got[0].Delivered > messages/2 || got[0].Subscriptions[0].Lag == 0 {
		t.Errorf("the stalled reader should have been left behind: %+v", got)
	}

	late := c.start(0, "/sub/flood?last_event_id="+early.events()[0].id, "--limit-rate", "10k")
	eventually(t, "an event", func() bool { return strings.Contains(late.output.String(), "data: {") })
	late.kill()
	if first := (sseStream{late, t}).events(); !slices.ContainsFunc(first, func(e sseEvent) bool {
		return e.kind == "gap" && e.Gap.Reason == "retention" && e.Gap.First == 1
	}) {
		t.Errorf("no gap tells what retention took: %.300s", &late.output)
	}

	check(t, m.admin(t, 0).Drain(t.Context()))
	if code, events := healthy.wait(t), healthy.events(); code != 0 || events[len(events)-1].kind != "end" || !strings.Contains(events[len(events)-1].data, "draining") {
		t.Errorf("a drain ended the stream with exit code %d", code)
	}
	check(t, stalled.SetDeadline(time.Now().Add(patience))) // the flood has used up some of the first
	if _, err := io.Copy(io.Discard, stalled); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the stalled reader's stream has outlived the drain")
	}
	c.refused(503, "unavailable", "draining", 0, "/sub/calm")
	c.refused(503, "unavailable", "draining", 0, "/pub/calm", "-d", "x")
}
