package journal

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/env"
)

const scrubInterval = 8 * time.Second

func scrubbed(cfg Config) Config {
	cfg.ScrubInterval = scrubInterval
	return cfg
}

func (r *rig) run(d time.Duration) {
	for range d / env.TickInterval {
		r.pass(env.TickInterval)
	}
}

// scrub runs until a whole pass has begun and ended.
func (r *rig) scrub() {
	r.t.Helper()
	want := r.Stats().ScrubPasses + 2
	if r.run(3 * scrubInterval); r.Stats().ScrubPasses < want {
		r.t.Fatalf("%d passes have finished, want %d", r.Stats().ScrubPasses, want)
	}
}

func (r *rig) wantReports(want int) {
	r.t.Helper()
	if got := strings.Count(r.logged.String(), damageEvent); got != want {
		r.t.Fatalf("damage was logged %d times, want %d:\n%s", got, want, &r.logged)
	}
}

// stocked has one publication in several sealed segments, and nothing in memory.
func stocked(t *testing.T) (*rig, []wire.Batch) {
	t.Helper()
	r, all := newRig(t, scrubbed(limitedTo(128<<10)), disk.NewMemory()), series(0, 200, 20)
	r.add(all...)
	r.restart()
	return r, all
}

func TestTheScrubFindsRotAndReportsItOnce(t *testing.T) {
	for _, victim := range []int{0, 77, 199} {
		r, all := stocked(t)
		r.spoil(all[victim])
		for _, reopen := range []func(){func() {}, r.crash, r.restart} {
			reopen()
			r.scrub()
			r.wantSet("Missing", r.Find(id(0)).Missing(), all[victim])
			r.wantReports(1)
		}
		r.crash()
		r.wantSet("Synced before any pass", r.Find(id(0)).Synced, slices.Delete(slices.Clone(all), victim, victim+1)...)
		r.add(all[victim])
		r.restart()
		r.scrub()
		r.wantBatches(r.readAll(0), all)
		r.wantReports(1)
	}
}

func TestTheScrubRefillsTheActiveSegmentFromMemory(t *testing.T) {
	r, all := newRig(t, scrubbed(roomy), disk.NewMemory()), series(0, 9, 20)
	r.add(all...)
	r.sync()
	r.dir.Rot(r.files(".log")[0], func(data []byte) []byte { data[bytes.Index(data, all[4])+50] ^= 1; return data })
	r.scrub()
	r.wantReports(1)
	if got := r.Stats().Damaged; got != 10 {
		t.Errorf("%d messages count as damaged, want 10", got)
	}
	r.losePower()
	r.wantBatches(r.readAll(0), all)
}

func TestTheScrubTakesNothingUnsyncedForDamage(t *testing.T) {
	r := newRig(t, scrubbed(limitedTo(128<<10)), disk.NewMemory())
	random := rand.New(rand.NewPCG(1, 1))
	for _, b := range series(0, 1500, 20) {
		r.add(b)
		r.world.Time += env.TickInterval
		r.Tick()
		r.Flush()
		for range random.IntN(6) {
			r.world.Step()
		}
	}
	if r.wantReports(0); r.Stats().ScrubPasses < 5 {
		t.Errorf("only %d passes finished", r.Stats().ScrubPasses)
	}
}

func TestTheScrubRewritesIndexesAndFloors(t *testing.T) {
	for _, suffix := range []string{".index", floorsFile} {
		r, _ := stocked(t)
		name := r.files(suffix)[0]
		size := len(r.contents(name))
		r.edit(name, func(data []byte) []byte { data[len(data)-1] ^= 1; return data })
		r.scrub()
		r.wantReports(1)
		r.must(r.dir.Remove(name))
		r.scrub()
		if got := len(r.contents(name)); got != size {
			t.Errorf("%s has %d bytes, want %d", name, got, size)
		}
		r.logged.Reset()
		r.crash()
		r.scrub()
		r.wantReports(0)
	}
}

func TestTheScrubIsPacedAndWritesNothing(t *testing.T) {
	r := newRig(t, scrubbed(roomy), disk.NewMemory())
	r.add(series(0, 80, 20<<10)...) // four segments
	r.restart()
	r.readBytes = 0
	writes, total := r.dir.Writes(), int(r.Stats().Bytes)
	for elapsed := time.Duration(0); r.Stats().ScrubPasses == 0; elapsed += env.TickInterval {
		before := r.readBytes
		r.pass(env.TickInterval)
		if share := float64(r.readBytes) / float64(total); r.readBytes-before > 1<<20 || share > 0.4+1.3*float64(elapsed)/float64(scrubInterval) {
			t.Fatalf("after %v it has read %d of %d bytes, %d in one tick", elapsed, r.readBytes, total, r.readBytes-before)
		}
	}
	if r.readBytes < total || r.dir.Writes() != writes {
		t.Errorf("a pass read %d of %d bytes, and made %d writes", r.readBytes, total, r.dir.Writes()-writes)
	}
}

func TestShortLivesGetRoundTheWholeJournal(t *testing.T) {
	r, all := stocked(t)
	r.cfg.ScrubInterval = 24 * time.Hour
	for _, b := range all {
		r.spoil(b)
	}
	random := rand.New(rand.NewPCG(1, 2))
	for lives := 0; len(r.Find(id(0)).Held) > 0; lives++ {
		if lives == 100 {
			t.Fatalf("%v still count as held", r.Find(id(0)).Held)
		}
		r.cfg.ScrubSeed = random.Uint64()
		r.crash()
		r.run(scrubDelay + time.Second)
	}
}

func TestDamageThatAReaderMeetsIsCheckedAtOnce(t *testing.T) {
	r, all := stocked(t)
	r.cfg.ScrubInterval = 24 * time.Hour
	r.crash()
	r.spoil(all[190])
	r.spoil(all[192])
	r.read(span(0, all[190].Range().First, all[190].Range().Last))
	r.run(time.Second)
	r.crash()
	r.wantSet("Missing", r.Find(id(0)).Missing(), all[190], all[192])
}

func TestASegmentThatWasUnreadableIsWholeAfterARestart(t *testing.T) {
	r, all := stocked(t)
	r.readErr = syscall.EIO
	r.scrub()
	r.wantSet("Missing", r.Find(id(0)).Missing(), all...)
	r.crash()
	r.readErr = nil
	r.crash()
	r.wantBatches(r.readAll(0), all)
}

func TestALostEndOfTheJournalIsMissedAndNotForgotten(t *testing.T) {
	for name, harm := range map[string]func(r *rig, name string){
		"deleted": func(r *rig, name string) { r.must(r.dir.Remove(name)) },
		"emptied": func(r *rig, name string) { r.edit(name, func([]byte) []byte { return nil }) },
		"zeroed":  func(r *rig, name string) { r.edit(name, func(data []byte) []byte { clear(data); return data }) },
	} {
		t.Run(name, func(t *testing.T) {
			r, all := stocked(t)
			last := r.files(".log")[len(r.files(".log"))-1]
			data := r.contents(last)
			gone := slices.DeleteFunc(slices.Clone(all), func(b wire.Batch) bool { return !bytes.Contains(data, b) })
			harm(r, last)
			for range 2 {
				r.crash()
				r.wantSet("Missing", r.Find(id(0)).Missing(), gone...)
				r.wantReports(1)
			}
		})
	}
}

func TestWhatAFailedSyncLeftIsWrittenBackBeforeItIsVouchedFor(t *testing.T) {
	for _, stillFailing := range []bool{false, true} {
		r, all := newRig(t, roomy, disk.NewMemory()), series(0, 60, 2<<10)
		r.add(all[:3]...)
		r.sync()
		r.dir.Fail(nil, syscall.EIO)
		r.add(all[3:]...)
		r.sync()
		if stillFailing {
			r.crash()
			r.run(3 * time.Second)
			r.wantSet("Synced", r.Find(id(0)).Synced)
			r.wantBatches(r.readAll(0), all)
			r.dir.Fail(nil, nil)
			r.run(10 * time.Second)
		} else {
			r.dir.Fail(nil, nil)
			r.crash()
		}
		r.wantSet("Synced", r.Find(id(0)).Synced, all...)
		r.losePower()
		r.wantBatches(r.readAll(0), all)
	}
}

func TestOpeningWritesBackOnlySoMuch(t *testing.T) {
	r, all := newRig(t, limitedTo(1<<30), disk.NewMemory()), series(0, 18, 420<<10)
	r.add(all...)
	r.stop()
	for _, name := range r.files(".index") {
		r.must(r.dir.Remove(name))
	}
	r.crash()
	if p := r.Find(id(0)); len(p.Synced) == 0 || p.Synced.Count() == p.Held.Count() {
		t.Fatalf("on opening, %v of %v are synced", p.Synced, p.Held)
	}
	r.run(time.Second)
	r.wantSet("Synced", r.Find(id(0)).Synced, all...)
}

func TestTheScrubLeavesNoIndexOfASegmentThatIsDroppedUnderIt(t *testing.T) {
	r := newRig(t, limitedTo(16<<20), disk.NewMemory())
	r.add(series(0, 12, 10_000)...)
	r.restart()
	r.suspect(0)
	if r.pass(time.Second); r.current == nil {
		t.Fatal("the scrub is not within the oldest segment")
	}
	r.dropOldest()
	r.run(time.Second)
	if logs, indexes := r.files(".log"), r.files(".index"); len(logs) != 1 || len(indexes) != 1 {
		t.Errorf("the journal has the segments %v and the indexes %v", logs, indexes)
	}
	r.wantReports(0)
}
