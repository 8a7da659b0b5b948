package bench

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func testOptions(t *testing.T, measures ...Measure) Options {
	opts := DefaultOptions()
	opts.Measures, opts.Dir, opts.Duration = measures, t.TempDir(), time.Second
	opts.LeadBytes = 200 * opts.PayloadBytes
	return opts
}

func mustRun(t *testing.T, setup Setup, opts Options) Figures {
	t.Helper()
	figures, err := Run(t.Context(), setup, opts)
	if err != nil {
		t.Fatal(err)
	}
	return figures
}

func onePerMillisecond(_ uint64, payload []byte, sink *Sink) {
	time.Sleep(time.Millisecond)
	sink.Deliver(payload)
}

func TestThroughputIsTheSubscribersRate(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{deliver: onePerMillisecond}
		figures := mustRun(t, f.setup(), testOptions(t, Throughput))
		if got := figures[MessagesPerSecond]; math.Round(got) != 1000 || len(figures) != 1 {
			t.Errorf("figures = %v, want only 1000 messages a second", figures)
		}
		if f.maxLead > 200 || f.maxLead < 150 {
			t.Errorf("the publisher led by up to %d messages, want nearly 200 and never more", f.maxLead)
		}
	})
}

func TestThroughputWaitsForAcks(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{
			onSend: func(uint64) { time.Sleep(time.Millisecond) },
			flush:  func(ctx context.Context) error { return Sleep(ctx, 1024*time.Millisecond) },
		}
		// 16 chunks take 1024 ms to send, and their acks as long again.
		if got := mustRun(t, f.setup(), testOptions(t, Throughput))[MessagesPerSecond]; math.Round(got) != 500 {
			t.Errorf("throughput = %v, want 500", got)
		}
	})
}

func TestMessageLargerThanTheLeadStillFlows(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{deliver: onePerMillisecond}
		opts := testOptions(t, Throughput)
		opts.LeadBytes = 1
		if got := mustRun(t, f.setup(), opts)[MessagesPerSecond]; math.Round(got) != 1000 || f.maxLead != 1 {
			t.Errorf("throughput = %v with a lead of %d, want 1000 with 1", got, f.maxLead)
		}
	})
}

func TestFaultySystemsGetNoFigure(t *testing.T) {
	// at replaces the delivery of message 70.
	at := func(fault func(payload []byte, sink *Sink)) *fake {
		return &fake{deliver: func(sequence uint64, payload []byte, sink *Sink) {
			if sequence == 70 {
				fault(payload, sink)
			} else {
				onePerMillisecond(sequence, payload, sink)
			}
		}}
	}
	for want, f := range map[string]*fake{
		"message 70 was lost":          at(func([]byte, *Sink) {}),
		"message 70 was repeated":      at(func(p []byte, s *Sink) { s.Deliver(p); s.Deliver(p) }),
		"message 70 arrived damaged":   at(func(p []byte, s *Sink) { p[len(p)-1]++; s.Deliver(p) }),
		"70 arrived damaged":           at(func(p []byte, s *Sink) { s.Deliver(p[:3]) }),
		"the subscriber was cut off":   at(func(_ []byte, s *Sink) { s.Fail(errors.New("the subscriber was cut off")) }),
		"nothing arrived for 30s":      {deliver: func(uint64, []byte, *Sink) {}},
		"an ack is lost":               {deliver: onePerMillisecond, flush: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
		"the broker refused a message": {deliver: onePerMillisecond, flush: func(context.Context) error { return errors.New("the broker refused a message") }},
	} {
		for _, measure := range []Measure{Throughput, Kill} {
			t.Run(string(measure)+"/"+want, func(t *testing.T) {
				bubble.Test(t, func(t *testing.T) {
					figures, err := Run(t.Context(), f.setup("leader"), testOptions(t, measure))
					if err == nil || !strings.Contains(err.Error(), want) || len(figures) != 0 {
						t.Errorf("Run = %v, %v", figures, err)
					}
				})
			})
		}
	}
}

func TestStallIsTheWorstVictims(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{outages: map[Role]time.Duration{"a": 20 * time.Millisecond, "b": 700 * time.Millisecond, "c": 0}}
		figures := mustRun(t, f.setup("a", "b", "c"), testOptions(t, Kill, Freeze))
		// The 7 s after the freeze outlast the watch, and must still count whole.
		if figures[KillStall] != 700 || figures[FreezeStall] != 7000 {
			t.Errorf("figures = %v, want stalls of 700 and 7000 ms", figures)
		}
		if len(f.dirs) != 6 {
			t.Errorf("%d systems were started, want a fresh one for each of 6 faults", len(f.dirs))
		}
	})
}

func TestStallCountsOnlyAfterTheFault(t *testing.T) {
	var s silence
	for _, at := range []time.Duration{1, 900, 901} {
		s.arrive(at)
	}
	s.faulted.Store(true)
	for _, at := range []time.Duration{902, 1002, 1003, 1303, 1304} {
		s.arrive(at)
	}
	if s.longest != 300 {
		t.Errorf("longest = %d, want 300: not the 899 before the fault, the first after it or their sum", s.longest)
	}
}

func TestMemoryIsIdleThenPeak(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{deliver: onePerMillisecond}
		f.resident.Store(10e6)
		f.onSend = func(sequence uint64) {
			if size, ok := map[uint64]int64{500: 90e6, 900: 30e6}[sequence]; ok {
				f.resident.Store(size)
			}
		}
		figures := mustRun(t, f.setup(), testOptions(t, Memory))
		if figures[IdleRSS] != 10 || figures[LoadedRSS] != 90 || len(figures) != 2 {
			t.Errorf("figures = %v, want only 10 MB idle and 90 MB loaded", figures)
		}
	})
}

func TestInterruptedRunLeavesNothing(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(500*time.Millisecond, cancel)
		f := &fake{deliver: onePerMillisecond}
		opts := testOptions(t, Throughput, Kill)
		if _, err := Run(ctx, f.setup("leader"), opts); !errors.Is(err, context.Canceled) {
			t.Errorf("Run = %v, want it cancelled", err)
		}
		if left, _ := os.ReadDir(opts.Dir); len(f.dirs) != 1 || f.open != 0 || len(left) != 0 {
			t.Errorf("of %d systems %d still run, and these files are left: %v", len(f.dirs), f.open, left)
		}
	})
}

// direct delivers within Send, and so adds no cost of its own.
type direct struct {
	Publisher
	sink *Sink
}

func (d direct) Send(_ context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		d.sink.Deliver(payload)
	}
	return nil
}

func directSource() *source {
	t := plainTrial(DefaultOptions())
	t.sinks[0].fail = func(err error) { panic(err) }
	t.sources[0].publisher = direct{sink: t.sinks[0]}
	return t.sources[0]
}

func TestHarnessDoesNotAllocate(t *testing.T) {
	s, ctx := directSource(), t.Context()
	allocs := testing.AllocsPerRun(2000, func() {
		if err := s.send(ctx, maxChunkMessages); err != nil {
			t.Fatal(err)
		}
	})
	if allocs != 0 || s.delivered() != s.sent {
		t.Errorf("%v allocations a chunk; %d of %d received", allocs, s.delivered(), s.sent)
	}
}

// BenchmarkHarness shows the ceiling that the harness itself sets.
func BenchmarkHarness(b *testing.B) {
	s := directSource()
	for b.Loop() {
		if err := s.send(b.Context(), maxChunkMessages); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(s.sent)/b.Elapsed().Seconds(), "messages/s")
}
