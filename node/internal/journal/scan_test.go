package journal

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aether/aether/node/internal/disk"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/seglog"
	"github.com/aether/aether/node/internal/wire"
)

// interleave stores the batches of many publications in turn, each pair the
// wrong way round with the given chance, and reopens the journal.
func interleave(t *testing.T, publications, batches int, swapped float64) (*rig, []frontier.Span) {
	t.Helper()
	r, random := newRig(t, roomy, disk.NewMemory()), rand.New(rand.NewPCG(1, 3))
	var spans []frontier.Span
	for first := uint64(1); first <= uint64(batches); first += 2 {
		for n := range publications {
			pair := []wire.Batch{batch(n, first, 1, 700), batch(n, first+1, 1, 700)}
			if random.Float64() < swapped {
				slices.Reverse(pair)
			}
			r.add(pair...)
		}
		r.settle()
	}
	for n := range publications {
		spans = append(spans, span(n, 1, frontier.MaxSequence))
	}
	r.restart()
	return r, spans
}

func TestReadsAndTheIndexGrowNoFasterThanTheWork(t *testing.T) {
	for name, c := range map[string]struct {
		publications, batches int
		swapped               float64
		sweeps                int64
	}{
		"one publication":   {1, 16000, 0, 1},
		"many publications": {200, 80, 0, 1},
		"some out of order": {20, 800, 0.02, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r, spans := interleave(t, c.publications, c.batches, c.swapped)
			s, runs := r.Stats(), 0
			for p := range r.Publications() {
				runs += len(p.runs)
			}
			inversions := int(c.swapped * float64(s.Held) / 2)
			if most := s.Segments*c.publications + int(s.Bytes/runBytes) + 4*inversions; runs > most {
				t.Errorf("%d runs index %d batches, want at most %d", runs, s.Held, most)
			}
			if int64(r.readBytes) > s.Bytes/100 {
				t.Errorf("opening read %d bytes of %d", r.readBytes, s.Bytes)
			}
			r.readBytes = 0
			if got := len(r.read(spans...)); got != c.publications*c.batches {
				t.Errorf("read %d batches", got)
			}
			if int64(r.readBytes) > c.sweeps*s.Bytes*21/20 {
				t.Errorf("the scan read %d bytes of a journal of %d", r.readBytes, s.Bytes)
			}
		})
	}
}

func TestAShortScanReadsLittle(t *testing.T) {
	r, _ := interleave(t, 1, 6000, 0)
	r.readBytes = 0
	r.wantBatches(r.read(span(0, 3000, 3000)), []wire.Batch{batch(0, 3000, 1, 700)})
	if r.readBytes > 1<<20 {
		t.Errorf("one batch took %d bytes of reading", r.readBytes)
	}
}

func TestALongScanOfMemoryLetsOtherStepsRun(t *testing.T) {
	r := newRig(t, roomy, nil)
	r.add(series(0, 60, 10<<10)...)
	woken, before := false, 0
	scan := r.Scan([]frontier.Span{span(0, 1, 600)}, func() { woken = true })
	for _, status := scan.Next(); status == seglog.Ready; _, status = scan.Next() {
		before++
	}
	if after := len(r.drain(scan)); !woken || after == 0 || before+after != 60 {
		t.Errorf("%d batches came before the pause and %d after; woken = %v", before, after, woken)
	}
}

func TestAScanEndsAtAHoleAndServesEachSpan(t *testing.T) {
	r, all := newRig(t, roomy, nil), series(0, 6, 1)
	r.add(all[0], all[1], all[3], all[4], all[5])
	r.wantBatches(r.read(span(0, 5, 60), span(0, 25, 60), span(0, 35, 41), span(7, 1, 9)), []wire.Batch{all[0], all[1], all[3], all[4]})
}
