package bench

import (
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func TestPercentile(t *testing.T) {
	for _, c := range []struct{ samples, perMille, want int }{
		{1, 500, 1}, {1, 999, 1}, {2, 500, 1}, {3, 500, 2}, {100, 0, 1}, {100, 990, 99},
		{100, 999, 100}, {1000, 999, 999}, {1001, 999, 1000}, {1000, 1000, 1000},
	} {
		sorted := make([]time.Duration, c.samples)
		for i := range sorted {
			sorted[i] = time.Duration(i + 1)
		}
		if got := Percentile(sorted, c.perMille); int(got) != c.want {
			t.Errorf("%d thousandths of 1..%d = %d, want %d", c.perMille, c.samples, got, c.want)
		}
	}
}

// This one runs in real time, as the alarm is a kernel timer. It asserts only
// lower bounds, which a busy machine cannot break.
func TestHeldUpPublisherIsChargedForEveryLateMessage(t *testing.T) {
	opts := testOptions(t, Latency)
	opts.Rate, opts.Duration = 1000, 200*time.Millisecond
	f := &fake{onSend: func(sequence uint64) {
		if sequence == 50 {
			time.Sleep(200 * time.Millisecond)
		}
	}}
	samples, _, err := measureDelivery(t.Context(), fakeSystem{f}, opts)
	if err != nil {
		t.Fatal(err)
	}
	// One Send in 200 was slow, but most messages were due while it lasted.
	if p50 := Percentile(samples, 500); len(samples) != 201 || p50 < 90*time.Millisecond || samples[0] < 0 {
		t.Errorf("%d samples from %v, p50 %v; want 201, none early, and a p50 of 90 ms or more", len(samples), samples[0], p50)
	}
}

func TestAckLatencyLeavesOutTheWarmUp(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		f := &fake{outage: time.Second, onSend: func(uint64) { time.Sleep(2 * time.Millisecond) }}
		samples, err := oneAtATime(t.Context(), fakeSystem{f}, testOptions(t, Latency), (*source).sendAcked)
		if err != nil {
			t.Fatal(err)
		}
		if len(samples) != 500 || samples[0] != 2*time.Millisecond || samples[499] != 2*time.Millisecond {
			t.Errorf("samples = %v, want 500 of 2 ms", samples)
		}
	})
}
