package archive

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/aether/aether/internal/wire"
)

// forgetful is an empty, active recording that lists only two purged segments.
func forgetful() (*host, *Recording) {
	h := newForgetfulHost(rand.New(rand.NewPCG(1, 1)))
	return h, must(h.Create(Manifest{ID: specimenID, Name: "log", Filter: "*", SegmentBytes: MinSegmentBytes, State: Active}))
}

// lengthen adds closed segments of one message each.
func lengthen(r *Recording, segments int) {
	for range segments {
		g, at := new(Group), r.View().Stop
		add(g, []item{{at, 0, at + 1, at + 1, "a", strings.Repeat("x", MinSegmentBytes), 0}})
		check(r.Append(r.tenure, g))
	}
}

func segmentFiles(h *host) map[string][]byte {
	files := map[string][]byte{}
	for name := range must(h.Files()) {
		if strings.HasSuffix(name, segmentSuffix) {
			files[name] = h.get(name)
		}
	}
	return files
}

func putBack(h *host, files map[string][]byte) {
	for name, data := range files {
		h.put(name, data)
	}
}

func TestOnlyTheLastPurgedSegmentsStayListedAndCanBeAttached(t *testing.T) {
	t.Parallel()
	h, r := forgetful()
	lengthen(r, 10)
	kept := segmentFiles(h)
	for _, position := range []uint64{1, 2, 3, 7, 9} {
		check(r.Detach(ctx, position, true))
		if m := r.Manifest(); m.Detached != min(int(position), 2) || m.Start() != position || len(segmentFiles(h)) != 10-int(position) {
			t.Fatalf("a purge below %d leaves %d files and %+v", position, len(segmentFiles(h)), m)
		}
	}
	h.start(h.dir.AfterPowerLoss())
	r = h.Find(specimenID)
	putBack(h, kept)
	if check(r.Attach(ctx, quiet)); r.Manifest().Start() != 7 {
		t.Errorf("it starts at %d", r.Manifest().Start())
	}
	if err := r.Attach(ctx, quiet); !errors.Is(err, wire.ErrWrongState) || !strings.Contains(err.Error(), "below position 7") {
		t.Errorf("a further attach: %v", err)
	}
}

func TestSegmentsThatWereMovedAwayStayListed(t *testing.T) {
	t.Parallel()
	h, r := forgetful()
	lengthen(r, 8)
	cold := segmentFiles(h)
	check(r.Detach(ctx, 6, false))
	for _, s := range r.Manifest().Segments[:6] {
		check(h.dir.Remove(s.File))
	}
	for round := range 2 { // in the second, the files that it deletes are known to be copies
		check(r.Detach(ctx, 8, true))
		check(r.DeleteDetached(ctx))
		putBack(h, cold)
		if check(r.Attach(ctx, quiet)); r.Manifest().Start() != 0 {
			t.Fatalf("in round %d it starts at %d", round, r.Manifest().Start())
		}
	}
}

func TestPurgedSegmentsDoNotMakeNewOnesGrow(t *testing.T) {
	t.Parallel()
	m := Manifest{SegmentBytes: MinSegmentBytes, Segments: make([]Segment, listedPurged+10), Detached: listedPurged}
	if size := m.closesAt(); size != MinSegmentBytes {
		t.Errorf("one closes at %d bytes", size)
	}
}

func TestAReplicaMirrorsAPurgeThatIsNoLongerListed(t *testing.T) {
	t.Parallel()
	h, home := forgetful()
	lengthen(home, 4)
	check(home.Detach(ctx, 2, false))
	other := newHost(rand.New(rand.NewPCG(2, 2)))
	putBack(other, segmentFiles(h)) // so it has detached files, and attached ones
	r := mirror(other, home)
	lengthen(home, 6)
	check(home.Detach(ctx, 9, true))
	puller := r.Pull(direct(home))
	if check(puller.Step(ctx)); puller.Forked != nil || !reflect.DeepEqual(segmentFiles(other), segmentFiles(h)) {
		t.Errorf("it has %v and the fork %+v", must(other.Files()), puller.Forked)
	}
}

func TestADeposedHomeForksOnlyWhatItHasNotPurgedItself(t *testing.T) {
	t.Parallel()
	for _, purged := range []uint64{4, 3} {
		_, old := forgetful()
		lengthen(old, 4)
		heir := mirror(newForgetfulHost(rand.New(rand.NewPCG(2, 2))), old)
		check(old.Detach(ctx, purged, true))
		check(old.Update(func(m *Manifest) error { m.Replica, m.Deposed = true, true; return nil }))
		check(heir.Update(func(m *Manifest) error { m.Replica, m.Term = false, m.Term+1; return nil }))
		lengthen(heir, 4)
		check(heir.Detach(ctx, 7, true))
		if fork := must(old.Fork(ctx, heir.Manifest())); (fork == nil) != (purged == 4) || fork != nil && fork.Start() != purged {
			t.Errorf("having purged below %d of 4, it makes the fork %+v", purged, fork)
		}
	}
}

func TestACopyWhoseEndIsNoLongerListedIsOutOfRange(t *testing.T) {
	t.Parallel()
	h, source := forgetful()
	lengthen(source, 2)
	r := must(h.Create(Manifest{ID: h.NewID(), Name: "copy", SegmentBytes: MinSegmentBytes, State: Copying}))
	check(r.Pull(direct(source)).Step(ctx))
	lengthen(source, 4)
	check(source.Detach(ctx, 5, true))
	if err := r.Pull(direct(source)).Step(ctx); !errors.Is(err, wire.ErrOutOfRange) || must(r.Verify(ctx, quiet)).Messages != 2 {
		t.Errorf("it gives %v", err)
	}
}

func TestWhatIsMigratedOverForgottenPositionsIsNotForgotten(t *testing.T) {
	t.Parallel()
	h, r := forgetful()
	earlier := must(h.Create(Manifest{ID: h.NewID(), Name: "earlier", Filter: "*", SegmentBytes: MinSegmentBytes, State: Active}))
	lengthen(r, 6)
	lengthen(earlier, 5)
	check(r.Detach(ctx, 5, true))
	check(errors.Join(r.Seal(setState(Active, Stopped)), earlier.Seal(setState(Active, Stopped))))
	if check(h.Migrate(ctx, earlier, r)); r.Manifest().Start() != 0 || r.Manifest().Forgotten != 0 {
		t.Errorf("it is %+v", r.Manifest())
	}
}
