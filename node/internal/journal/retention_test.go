package journal

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
)

func (r *rig) stream(batches ...wire.Batch) {
	r.t.Helper()
	for _, b := range batches {
		r.add(b)
		r.settle()
	}
}

func TestTheSizeLimitDropsTheOldest(t *testing.T) {
	const limit = 4 << 20
	for name, dir := range map[string]*disk.Memory{"disk": disk.NewMemory(), "memory": nil} {
		t.Run(name, func(t *testing.T) {
			r, all := newRig(t, limitedTo(limit), dir), series(0, 600, 1000)
			r.stream(all...)
			floor := r.Find(id(0)).Floor
			if s := r.Stats(); s.Bytes > limit || s.Held*1000 < limit/3 || s.Held != 6000-floor {
				t.Fatalf("with floor %d, Stats = %+v", floor, s)
			}
			if dir != nil {
				if files := r.files(".log"); len(files) != r.Stats().Segments {
					t.Fatalf("%d files for %d segments", len(files), r.Stats().Segments)
				}
				r.sync()
				r.losePower()
			}
			r.wantBatches(r.readAll(0), all[floor/10:])
			if gap, reason := r.Find(id(0)).GapAfter(0); gap != frontier.Through(floor) || reason != wire.GapRetention {
				t.Errorf("GapAfter(0) = %v, %v, want all up to %d", gap, reason, floor)
			}
			if fresh, err := r.Append(all[0], 0); fresh || err != nil {
				t.Errorf("Append of a dropped batch = %v, %v", fresh, err)
			}
		})
	}
}

func TestABatchLargerThanTheLimitCanBeRead(t *testing.T) {
	r, all := newRig(t, limitedTo(64<<10), disk.NewMemory()), series(0, 2, 60<<10)
	r.stream(all...)
	r.restart()
	r.wantBatches(r.readAll(0), all[1:])
}

func TestAFailedDeletionIsTriedAgain(t *testing.T) {
	r := newRig(t, limitedTo(64<<10), disk.NewMemory())
	r.removeErr = syscall.EIO
	r.stream(series(0, 30, 500)...)
	r.removeErr = nil
	r.pass(time.Second)
	if files := r.files(".log"); len(files) != r.Stats().Segments {
		t.Errorf("%d files for %d segments", len(files), r.Stats().Segments)
	}
}

func TestRetentionMakesRoomOnAFullDisk(t *testing.T) {
	r := newRig(t, brief, disk.NewMemory())
	r.add(series(0, 3, 10)...)
	r.restart()
	r.dir.Fail(syscall.ENOSPC, nil)
	r.pass(brief.RetentionAge)
	if files := r.files(".log"); len(files) > 0 {
		t.Fatalf("%v is still there", files)
	}
	r.dir.Fail(nil, nil)
	r.pass(time.Second)
	r.losePower()
	if p := r.Find(id(0)); p == nil || p.Floor != 30 {
		t.Errorf("the floor was not saved afterwards: %+v", p)
	}
}

var brief = Config{RetentionBytes: 1 << 20, RetentionAge: 16 * time.Minute, ForgetAfter: 32 * time.Minute, BacklogBytes: 1 << 20}

func TestAgeIsRunningTimeAndEndsInForgetting(t *testing.T) {
	r, all := newRig(t, brief, disk.NewMemory()), series(0, 2, 10)
	var heard events
	wait := func(minutes int, floor uint64) {
		t.Helper()
		for range minutes {
			r.pass(time.Minute)
		}
		r.restart() // which sets the machine's clock back to zero
		r.Observe(&heard)
		if p := r.Find(id(0)); p == nil || p.Floor != floor || p.Top != 20 {
			t.Fatalf("the publication is %+v, want floor %d", p, floor)
		}
	}
	if _, err := r.Append(all[0], 10*time.Minute); err != nil {
		t.Fatal(err)
	}
	r.pass(time.Minute)
	r.add(all[1])
	wait(4, 0)
	wait(1, 10)
	wait(10, 10)
	wait(1, 20)
	wait(31, 20)
	r.wantSet("Synced", r.Find(id(0)).Synced, all...)

	heard = nil
	r.pass(time.Minute)
	r.losePower()
	if !slices.Equal(heard, events{"forgot"}) || r.Find(id(0)) != nil {
		t.Fatalf("observers heard %v, and the publication is %+v", heard, r.Find(id(0)))
	}
	if p := r.Learn(&wire.Holding{Publication: id(0), Top: 20, Age: 48 * time.Minute}); p != nil {
		t.Error("a peer brought a forgotten publication back")
	}
}

func TestAgeDropsASegmentThatAFullDiskHasNoRoomFor(t *testing.T) {
	for _, batches := range []int{20, 60} { // one segment, and several
		r, all := newRig(t, limitedTo(128<<10), disk.NewMemory()), series(0, batches, 20)
		r.dir.LeaveRoom(4 << 10)
		r.add(all[:3]...)
		r.sync()
		r.add(all[3:]...)
		r.sync()
		r.pass(time.Minute)
		if r.HasRoom() || r.Find(id(0)).Floor > 0 {
			t.Fatalf("before their time: HasRoom = %v, Floor = %d", r.HasRoom(), r.Find(id(0)).Floor)
		}
		r.pass(r.cfg.RetentionAge)
		r.pass(time.Second)
		if synced := r.Find(id(0)).Synced; !r.HasRoom() || synced.Last() > all[2].Range().Last {
			t.Fatalf("Fault = %v, and Synced = %v", r.Fault(), synced)
		}
		r.add(series(1, 3, 20)...)
		r.sync()
		r.losePower()
		r.wantBatches(r.readAll(1), series(1, 3, 20))
	}
}

func TestRetentionReportsALastingFailureOnce(t *testing.T) {
	r := newRig(t, brief, disk.NewMemory())
	for spell := range 2 {
		r.add(series(spell, 3, 10)...)
		r.sync()
		r.pass(brief.RetentionAge / 2)
		r.logged.Reset()
		r.removeErr = syscall.EIO
		for range 5 {
			r.pass(brief.RetentionAge)
		}
		if n := strings.Count(r.logged.String(), "journal_retention_failed"); n != 1 {
			t.Fatalf("spell %d was reported %d times:\n%s", spell, n, &r.logged)
		}
		r.removeErr = nil
		r.pass(time.Second)
	}
}
