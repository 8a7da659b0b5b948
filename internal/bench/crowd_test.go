package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

// hub is a System with a queue for each subscriber, which all publishers feed.
type hub struct {
	System
	Flow
	// deliver stands between a subscriber's queue and its sink.
	deliver func(subscriber int, payload []byte, sink *Sink)
	// snapshot is how long one holds up every subscriber.
	snapshot time.Duration
	check    error

	plan    Plan
	queues  []chan []byte
	workers sync.WaitGroup
}

func (h *hub) Connect(ctx context.Context, plan Plan) (Flow, error) {
	h.plan, h.queues = plan, nil
	for i, sink := range plan.Sinks {
		queue := make(chan []byte, maxLeadMessages)
		h.queues = append(h.queues, queue)
		h.workers.Go(func() {
			for payload := range queue {
				if payload == nil {
					time.Sleep(h.snapshot)
				} else if ctx.Err() == nil {
					h.deliver(i, payload, sink)
				}
			}
		})
	}
	return h, nil
}

func (h *hub) Publishers() (publishers []Publisher) {
	for range h.plan.Publishers {
		publishers = append(publishers, h)
	}
	return publishers
}

func (h *hub) Send(_ context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		for _, queue := range h.queues {
			queue <- bytes.Clone(payload)
		}
	}
	return nil
}

func (h *hub) SendAcked(ctx context.Context, payload []byte) error {
	return h.Send(ctx, [][]byte{payload})
}

func (h *hub) Flush(context.Context) error { return nil }

func (h *hub) Check(context.Context) error { return h.check }

func (h *hub) Snapshot(ctx context.Context) error {
	defer time.Sleep(h.snapshot)
	return h.Send(ctx, [][]byte{nil})
}

func (h *hub) Close() {
	for _, queue := range h.queues {
		close(queue)
	}
	h.workers.Wait()
}

// staggered has subscriber i take i+1 milliseconds for each message.
func staggered(subscriber int, payload []byte, sink *Sink) {
	time.Sleep(time.Duration(subscriber+1) * time.Millisecond)
	sink.Deliver(payload)
}

func crowdOptions(t *testing.T) Options {
	opts := testOptions(t)
	opts.Publishers, opts.Subscribers, opts.LeadBytes = 3, 4, DefaultOptions().LeadBytes
	return opts
}

func TestACrowdsThroughputIsItsSlowestSubscribersAndEndsSoon(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		start := time.Now()
		figures, err := ThroughputOf(t.Context(), &hub{deliver: staggered}, crowdOptions(t))
		if err != nil || math.Round(figures[MessagesPerSecond]) != 250 {
			t.Errorf("got %v, %v; want 250 a second", figures, err)
		}
		if took := time.Since(start); took > time.Minute {
			t.Errorf("the run took %v, so the lead was not cut: a whole one takes 262 s", took)
		}
	})
}

func TestEachSubscriberChecksEachPublishersOrder(t *testing.T) {
	for want, fault := range map[string]func(payload []byte, sink *Sink){
		"subscriber 3: message 70 of publisher 2 was lost":     func([]byte, *Sink) {},
		"subscriber 3: message 70 of publisher 2 was repeated": func(p []byte, s *Sink) { s.Deliver(p); s.Deliver(p) },
		"arrived damaged": func(p []byte, s *Sink) { p[7]++; s.Deliver(p) },
	} {
		bubble.Test(t, func(t *testing.T) {
			h := &hub{deliver: func(subscriber int, payload []byte, sink *Sink) {
				if subscriber == 2 && binary.LittleEndian.Uint64(payload) == 1<<publisherShift|70 {
					fault(payload, sink)
				} else {
					staggered(0, payload, sink)
				}
			}}
			if figures, err := ThroughputOf(t.Context(), h, crowdOptions(t)); err == nil || !strings.Contains(err.Error(), want) || figures != nil {
				t.Errorf("got %v, %v; want %q", figures, err, want)
			}
		})
	}
}

func TestAFlowThatFailsItsCheckGetsNoFigure(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := &hub{deliver: staggered, check: errors.New("it fell back")}
		if figures, err := RoundTripsOf(t.Context(), h, crowdOptions(t)); !errors.Is(err, h.check) || figures != nil {
			t.Errorf("got %v, %v", figures, err)
		}
	})
}

func TestARoundTripEndsAtTheLastSubscriber(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		if figures, err := RoundTripsOf(t.Context(), &hub{deliver: staggered}, crowdOptions(t)); err != nil || figures[RoundTripP50] != 4 {
			t.Errorf("got %v, %v; want 4 ms", figures, err)
		}
	})
}

func TestSnapshotsAreChargedOnlyToTheRunsThatHaveThem(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		opts := testOptions(t)
		opts.LeadBytes = opts.PayloadBytes
		pairs, err := SnapshotCostOf(t.Context(), &hub{deliver: staggered, snapshot: 200 * time.Millisecond}, opts, 3)
		if err != nil || len(pairs) != 3 {
			t.Fatalf("got %v, %v; want 3 pairs", pairs, err)
		}
		for _, f := range pairs {
			if math.Round(f[MessagesPerSecond]) != 1000 || math.Round(f[RateWithSnapshots]) != 800 || f[LoadedSnapshotTime] != 200 {
				t.Errorf("got %v; want 1000 a second without, 800 with, and 200 ms", f)
			}
		}
	})
}

// These two run in real time, as the alarm is a kernel timer.
func TestEveryMessageOfACrowdIsTimedAtEverySubscriber(t *testing.T) {
	opts := crowdOptions(t)
	opts.Rate, opts.Duration = 2000, 50*time.Millisecond
	var sent uint64
	opts.SentBytes = func() (uint64, error) {
		sent += 122 * 50
		return sent, nil
	}
	h := &hub{deliver: func(_ int, payload []byte, sink *Sink) { sink.Deliver(payload) }}
	samples, bytesEach, err := measureDelivery(t.Context(), h, opts)
	if err != nil {
		t.Fatal(err)
	}
	if len(samples) != 4*101 || samples[0] < 0 || bytesEach != 50 {
		t.Errorf("%d samples from %v, and %v bytes each; want 404, none early, and 50", len(samples), samples[0], bytesEach)
	}
}

func TestARateThatIsNotSustainedIsGivenUp(t *testing.T) {
	opts := crowdOptions(t)
	opts.Duration, opts.Grace = 10*time.Millisecond, time.Millisecond
	if figures, err := DeliveryOf(t.Context(), &hub{deliver: func(int, []byte, *Sink) {}}, opts); !errors.Is(err, ErrOverloaded) {
		t.Errorf("got %v, %v", figures, err)
	}
}
