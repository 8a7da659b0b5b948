package archive

import (
	"context"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/disk"
)

// mirror makes a replica that is level with a recording.
func mirror(h *host, of *Recording) *Recording {
	m := of.Manifest()
	r := must(h.Create(Manifest{ID: m.ID, Name: m.Name, SegmentBytes: m.SegmentBytes, Replica: true}))
	check(r.Pull(line{r: of, replica: true, before: func() error { return nil }}).Step(ctx))
	return r
}

// watched is a directory that asks before it removes a segment.
type watched struct {
	disk.Dir
	before func() error
}

func (w watched) Remove(name string) error {
	if strings.HasSuffix(name, segmentSuffix) {
		if err := w.before(); err != nil {
			return err
		}
	}
	return w.Dir.Remove(name)
}

func TestAReplicaThatIsMadeAgainLosesNoFileToItsRemoval(t *testing.T) {
	t.Parallel()
	_, home := specimen()
	h := newHost(rand.New(rand.NewPCG(2, 2)))
	r := mirror(h, home)
	h.cfg.Dir = watched{h.dir, func() error {
		if h.creating.TryLock() {
			h.creating.Unlock()
			t.Error("it can be made again while its files are being deleted")
		}
		return errKilled
	}}
	if h.Remove(r) == nil {
		t.Fatal("the removal did not fail")
	}
	h.cfg.Dir = h.dir
	mirror(h, home)
	h.start(h.dir.AfterPowerLoss())
	if got, want := must(h.Find(specimenID).Verify(ctx, quiet)), must(home.Verify(ctx, quiet)); !reflect.DeepEqual(got, want) {
		t.Errorf("verify found %+v, and at the home %+v", got, want)
	}
}

func TestAMigrationThatWaitsItsTurnHoldsUpNoWrite(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		h, r := specimen()
		busy := must(h.Create(Manifest{ID: "ffffffffffffffff", Name: "busy", SegmentBytes: MinSegmentBytes}))
		defer must(busy.lockUpkeep(ctx))() // as a backup does
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() { _ = h.Migrate(waiting, busy, r) }()
		if synctest.Wait(); !r.work.TryLock() {
			t.Fatal("the other recording can be neither written nor read")
		}
		r.work.Unlock()
	})
}

func TestAReplicaThatForksAllThatIsAttachedKeepsItsCursor(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	check(r.Update(func(m *Manifest) error { m.Replica = true; return nil }))
	detached := r.Manifest().Segments[:1]
	want := must(h.inspect(ctx, detached[0].File, detached[0], nil)).Place
	want.Cursor[unmatched]++ // by a mark that came between the two segments
	must(r.Fork(ctx, &Manifest{Term: 2, Segments: detached}))
	if got := r.Place(); r.View().Stop != detached[0].End || !reflect.DeepEqual(got, want) {
		t.Errorf("it stops at %d with %v, and should at %d with %v", r.View().Stop, got, detached[0].End, want)
	}
}
