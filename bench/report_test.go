package main

import (
	"strings"
	"testing"

	"github.com/aether/aether/internal/bench"
)

func TestGoalsAreJudgedOnMedians(t *testing.T) {
	r := newReport(settings{options: bench.DefaultOptions(), rounds: 3})
	for _, rate := range []float64{900_000, 100_000, 240_000} {
		r.Samples.add(aetherDurable, bench.Figures{bench.MessagesPerSecond: rate, bench.KillStall: 310, bench.IdleRSS: 25, bench.FreezeStall: 3000})
	}
	for _, rate := range []float64{50_000, 70_000} {
		r.Samples.add(jetStreamSync, bench.Figures{bench.MessagesPerSecond: rate, bench.KillStall: 6000})
	}
	got := strings.Join(strings.Fields(r.markdown()), " ")
	for _, row := range []string{
		"| `durable` throughput | 240,000/s | 60,000/s (jetstream-sync) | 4× | at least 4× | yes |",
		"| longest stall after `kill -9` | 310 ms | 6,000 ms (jetstream-sync) | 0.0517× | at most 0.05× | **no** |",
		"| broker RSS, idle | 25 MB | – | – | at most 40 MB | yes |",
		"| throughput | 240,000/s (100,000–900,000) | 60,000/s (50,000–70,000) |",
	} {
		if !strings.Contains(got, row) {
			t.Errorf("no row %q in\n%s", row, r.markdown())
		}
	}
	if strings.Contains(got, "below 1×") {
		t.Errorf("a ratio was judged without the rival's figure:\n%s", r.markdown())
	}
}

func TestAtomicBatchFitsInTheLead(t *testing.T) {
	for lead, want := range map[int]int{1: 1, 128: 64, 65536: bestTuning.atomicBatch} {
		if got := bestTuning.settle(jetStreamSyncAlways, lead).atomicBatch; got != want {
			t.Errorf("with a lead of %d the batch is %d, want %d", lead, got, want)
		}
	}
}
