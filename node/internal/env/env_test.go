package env

import (
	"slices"
	"testing"
	"time"
)

func TestRunningTimeStartsAtZeroAndNeverGoesBack(t *testing.T) {
	m := &Manual{Time: time.Hour}
	r := NewRunning(m)
	got := []time.Duration{r.Now()}
	for _, stamp := range []time.Duration{50, 20, -90} {
		r.Reach(stamp)
		m.Time++
		got = append(got, r.Now())
	}
	if want := []time.Duration{0, 51, 52, 53}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStopwatchLeavesOutAFreeze(t *testing.T) {
	var s Stopwatch
	for _, now := range []time.Duration{time.Hour, time.Hour + TickInterval, 2 * time.Hour, 2*time.Hour + TickInterval} {
		s.Tick(now)
	}
	if s.Now() != 7*TickInterval {
		t.Errorf("counted %v", s.Now())
	}
}

func TestManualRunsJobsInOrderAndOnlyWhenAsked(t *testing.T) {
	var m Manual
	ran := ""
	note := func(s string) func() { return func() { ran += s } }
	m.Go(note("a"), func() { m.Go(note("d"), note("e")) })
	m.Go(note("b"), note("c"))
	if !m.Step() || ran != "a" {
		t.Fatalf("one step ran %q", ran)
	}
	if m.Settle(); ran != "abcde" || m.Step() {
		t.Errorf("Settle ran %q", ran)
	}
}
