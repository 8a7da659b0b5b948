package journal

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/subject"
	"github.com/aether/aether/internal/wire"
)

type events []string

func (e *events) Appended(*Publication, wire.Batch) { *e = append(*e, "appended") }
func (e *events) Changed(*Publication)              { *e = append(*e, "changed") }
func (e *events) Forgot(*Publication)               { *e = append(*e, "forgot") }

func TestABatchIsHeldThenWrittenThenSynced(t *testing.T) {
	r, b := newRig(t, roomy, disk.NewMemory()), batch(0, 1, 10, 110<<10)
	var heard events
	r.Observe(&heard)
	r.add(b)
	p := r.Find(id(0))
	r.wantSet("Held", p.Held, b)
	r.wantSet("Written", p.Written)
	if r.HasRoom() {
		t.Error("there is room with a full backlog")
	}
	r.settle()
	r.wantSet("Written", p.Written, b)
	r.wantSet("Synced", p.Synced)
	r.pass(time.Second)
	r.wantSet("Synced", p.Synced, b)
	if !slices.Equal(heard, events{"appended", "changed", "changed", "changed"}) || !r.HasRoom() {
		t.Errorf("observers heard %v, and HasRoom = %v", heard, r.HasRoom())
	}
}

func TestMemoryIsNeverSynced(t *testing.T) {
	r, b := newRig(t, roomy, nil), batch(0, 1, 10, 10)
	r.add(b)
	r.sync()
	r.wantSet("Written", r.Find(id(0)).Written, b)
	r.wantSet("Synced", r.Find(id(0)).Synced)
}

func TestAPartlyOverlappingBatchIsAConflict(t *testing.T) {
	r := newRig(t, roomy, nil)
	r.add(batch(0, 11, 10, 1))
	for _, b := range []wire.Batch{batch(0, 2, 10, 1), batch(0, 20, 2, 1), batch(0, 1, 30, 1)} {
		if fresh, err := r.Append(b, 0); fresh || !errors.Is(err, ErrConflict) {
			t.Errorf("Append(%v) = %v, %v", b.Range(), fresh, err)
		}
	}
	r.Find(id(0)).raiseFloor(20)
	if fresh, err := r.Append(batch(0, 20, 2, 1), 0); fresh || !errors.Is(err, ErrConflict) {
		t.Errorf("Append of a batch across the floor = %v, %v", fresh, err)
	}
}

func TestPassedRangesAreGapsUntilTheyTurnUp(t *testing.T) {
	r, all := newRig(t, roomy, nil), series(0, 5, 1)
	r.add(all[1], all[3])
	p := r.Learn(&wire.Holding{Publication: id(0), Top: 50, Retired: 10})
	r.wantSet("Missing", p.Missing(), all[0], all[2], all[4])
	want := func(settled, after uint64, gap frontier.Range, reason wire.GapReason) {
		t.Helper()
		got, why := p.GapAfter(after)
		if p.Settled(0) != settled || got.Count() != gap.Count() || (!gap.Empty() && (got != gap || why != reason)) {
			t.Fatalf("Settled = %d and GapAfter(%d) = %v, %s; want %d and %v, %s", p.Settled(0), after, got, why, settled, gap, reason)
		}
	}
	none := frontier.Through(0)
	want(0, 0, none, "")
	r.Pass(p, all[0].Range())
	want(20, 0, all[0].Range(), wire.GapRetention)
	if p.Subjects != "p.0" {
		t.Errorf("Subjects = %q", p.Subjects)
	}
	r.Pass(p, all[2].Range())
	want(40, 20, all[2].Range(), wire.GapLost)
	if p.Subjects != subject.Everything {
		t.Errorf("after a loss, Subjects = %q", p.Subjects)
	}
	r.Await(p, all[2].Range())
	want(20, 20, none, "")
	r.add(all[0])
	want(20, 0, none, "")
}

func TestWhatPeersKnewOutlivesARestart(t *testing.T) {
	r := newRig(t, roomy, disk.NewMemory())
	r.Learn(&wire.Holding{Publication: id(0), Retired: 10, Top: 50, Subjects: "a.*", Age: time.Hour})
	r.restart()
	if p := r.Find(id(0)); p == nil || p.Retired != 10 || p.Top != 50 || p.Subjects != "a.*" || r.Age(p) != time.Hour {
		t.Errorf("the publication is %+v", p)
	}
}

func (r *rig) seek(seconds int64) (cursor frontier.Frontier) {
	r.t.Helper()
	calls := 0
	r.Seek(time.Unix(seconds, 0), func(p *Publication) bool { return p.ID != id(1) }, func(f frontier.Frontier) { cursor = f; calls++ })
	if r.world.Settle(); calls != 1 {
		r.t.Fatalf("Seek called done %d times", calls)
	}
	return cursor
}

func TestSeekStopsBeforeTheFirstBatchOfThatTime(t *testing.T) {
	r, all := newRig(t, limitedTo(128<<10), disk.NewMemory()), series(0, 60, 40)
	r.add(slices.Concat(all[40:], series(1, 3, 1), all[:20], all[21:40])...)
	r.restart()
	for seconds := range int64(620) {
		want := min(600, uint64(seconds+8)/10*10)
		if want == 210 { // the missing batch could be of either side
			want = 200
		}
		if got := r.seek(seconds); got[id(0)] != want || got[id(1)] != 0 {
			t.Fatalf("Seek(%d) = %v, want %d", seconds, got, want)
		}
	}
}

func TestSeekIsExactAroundARefilledBatch(t *testing.T) {
	r, all := newRig(t, roomy, disk.NewMemory()), series(0, 6, 10)
	r.add(all...)
	r.restart()
	r.spoil(all[2])
	r.readAll(0)
	r.add(all[2])
	for i, b := range all {
		if got := r.seek(b.Time().Unix()); got[id(0)] != uint64(10*i) {
			t.Errorf("Seek to batch %d = %v", i, got)
		}
	}
}
