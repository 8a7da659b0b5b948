package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// stock starts with three items and hands one out for each request.
type stock struct {
	Base
	items []byte
}

func (s *stock) OnStart(snapshot []byte) error {
	if s.items = snapshot; snapshot == nil {
		s.items = []byte("abc")
	}
	return nil
}

func (s *stock) OnMessage(*Step, SessionID, []byte) (item []byte) {
	if len(s.items) > 0 {
		item, s.items = s.items[:1], s.items[1:]
	}
	return item
}

func (s *stock) OnSnapshot() ([]byte, error) { return s.items, nil }

func TestEmptySnapshotIsNotTakenForNone(t *testing.T) {
	b := newBench()
	b.service = new(stock)
	if err := b.start(newState()); err != nil {
		t.Fatal(err)
	}
	if o := b.apply(0, decide(""), decide(""), decide("")); string(o[2].reply) != "c" {
		t.Fatalf("the first items are %+v", o)
	}
	if err := b.restore(b.save(t)); err != nil {
		t.Fatal(err)
	}
	if item := b.apply(0, decide(""))[0].reply; len(item) > 0 {
		t.Fatalf("%q is handed out again", item)
	}
}

func TestUnfinishedSnapshotIsDeleted(t *testing.T) {
	t.Parallel()
	r, m := soleMember(t)
	m.start().submit("one")
	r.must(m.raft.Snapshot().Error())
	m.kill()
	d, err := openDataDir(m.cfg.DataDir, hclog.NewNullLogger())
	r.must(err)
	sink, err := d.snapshots.Create(raft.SnapshotVersionMax, 99, 9, raft.Configuration{}, 0, nil)
	r.must(err)
	defer func() { _ = sink.Cancel() }()
	r.must(d.store.Close())

	m.start().has("one")
	if left, err := os.ReadDir(filepath.Join(m.cfg.DataDir, "snapshots")); err != nil || len(left) != 1 {
		t.Fatalf("the snapshots are %v, %v", left, err)
	}
}

// sinceCutOff is what the others apply while strand's member is away.
var sinceCutOff = []string{"one", "two", "three"}

// strand stops the leader with an entry that is never committed, and leaves the
// others only a snapshot to send it.
func strand(t *testing.T) (r *rig, away *member, uncommitted uint64) {
	r = newRig(t, 3)
	for _, m := range r.members {
		m.cfg.trailingEntries = 1
	}
	away = r.start().leader(r.members...)
	r.net.Isolate(away.cfg.Name)
	_, err := away.SubmitAsLeader(r.ctx, away.Status().Term, []byte("cut off"))
	r.fails(err, ErrNotLeader)
	uncommitted = away.raft.LastIndex()
	away.kill()
	rest := r.without(away)
	for _, request := range sinceCutOff {
		rest[0].submit(request)
	}
	for _, m := range rest {
		m.has(sinceCutOff...)
		r.must(m.raft.Snapshot().Error())
	}
	r.net.Heal()
	return r, away, uncommitted
}

func lagBehindSnapshot(t *testing.T) (r *rig, away *member, uncommitted uint64) {
	r, away, uncommitted = strand(t)
	away.start().has(sinceCutOff...)
	return r, away, uncommitted
}

// repeatLastEntry makes the log of a stopped member end at an index.
func (m *member) repeatLastEntry(until uint64) {
	d, err := openDataDir(m.cfg.DataDir, hclog.NewNullLogger())
	m.rig.must(err)
	last, err := d.store.LastIndex()
	m.rig.must(err)
	var e raft.Log
	m.rig.must(d.store.GetLog(last, &e))
	for e.Index++; e.Index <= until; e.Index++ {
		m.rig.must(d.store.StoreLog(&e))
	}
	m.rig.must(d.store.Close())
}

// logged has the index of each entry in the log that has the text in it.
func (m *member) logged(text string) (indexes []uint64) {
	for i := range m.raft.LastIndex() + 10 {
		var e raft.Log
		if m.dir.store.GetLog(i, &e) == nil && strings.Contains(string(e.Data), text) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func TestSnapshotIsSentOnceAndReplacesAStaleLogThatReachesIt(t *testing.T) {
	for _, beyond := range []uint64{0, 3} {
		t.Run(fmt.Sprint("by ", beyond), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				r, away, _ := strand(t)
				leader := r.leader(r.without(away)...)
				away.repeatLastEntry(leader.raft.LastIndex() + beyond)
				away.cfg.trailingEntries = 0
				away.start().has(sinceCutOff...)
				r.await("its log ends where the leader's does", func() bool {
					return positionIn(away.raft.Stats(), "last_log") == leader.logEnd()
				})
				leader.submit("four")
				away.has(append(sinceCutOff, "four")...)
				if _, _, restores := away.diary.read(); restores != 1 || away.logged("cut off") != nil {
					t.Fatalf("after %d snapshots it has the stale entries %d", restores, away.logged("cut off"))
				}
			})
		})
	}
}

func TestStaleLogGoesAfterACrashThatFollowsASnapshot(t *testing.T) {
	for _, beyond := range []int{-1, 3} {
		t.Run(fmt.Sprint("by ", beyond), func(t *testing.T) {
			simulate(t, func(t *testing.T) {
				r, away, _ := strand(t)
				leader := r.leader(r.without(away)...)
				away.repeatLastEntry(uint64(int(leader.raft.LastIndex()) + beyond))
				for _, m := range r.members {
					m.kill()
				}
				r.must(os.CopyFS(filepath.Join(away.cfg.DataDir, "snapshots"), os.DirFS(filepath.Join(leader.cfg.DataDir, "snapshots"))))
				r.must(Rescue(away.cfg.DataDir))
				if away.start().has(sinceCutOff...); away.logged("cut off") != nil {
					t.Fatalf("it has the stale entries %d", away.logged("cut off"))
				}
			})
		})
	}
}

func TestLogIsBoundedInBytes(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, m := soleMember(t)
		m.cfg.logBytes = 10 << 10
		m.start().submit("one")
		for range 12 {
			_, err := m.SubmitAsLeader(r.ctx, m.Status().Term, append([]byte("echo "), make([]byte, 3<<10)...))
			r.must(err)
			synctest.Wait()
			if kept := m.logged("echo"); len(kept) > 6 {
				t.Fatalf("the log has the large entries %d", kept)
			}
		}
		if kept := m.logged("echo"); len(kept) != 3 {
			t.Fatalf("the entries %d are kept for members that lag", kept)
		}
		m.kill()
		m.start().has("one")
	})
}

func TestLargeStateIsNotSavedMoreOftenThanTheLogGrowsByAsMuch(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, m := soleMember(t)
		m.cfg.logBytes = 1 << 10
		m.start().submit(strings.Repeat("x", 20<<10))
		synctest.Wait()
		saved := positionIn(m.raft.Stats(), "last_snapshot")
		m.submit(strings.Repeat("x", 10<<10))
		synctest.Wait()
		if now := positionIn(m.raft.Stats(), "last_snapshot"); saved.index == 0 || now != saved {
			t.Fatalf("the snapshot at %v was followed by one at %v", saved, now)
		}
	})
}

func TestLeadersSnapshotReplacesEntriesThatWereNeverCommitted(t *testing.T) {
	simulate(t, func(t *testing.T) {
		_, away, uncommitted := lagBehindSnapshot(t)
		var kept raft.Log
		if err := away.dir.store.GetLog(uncommitted, &kept); !errors.Is(err, raft.ErrLogNotFound) {
			t.Fatalf("as a leader it could send others %q, %v", kept.Data, err)
		}
	})
}

func TestIdleMemberDoesNotRewriteTheLeadersSnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, away, _ := lagBehindSnapshot(t)
		saved := func() (ids []string) {
			all, err := away.dir.snapshots.List()
			r.must(err)
			for _, each := range all {
				ids = append(ids, each.ID)
			}
			return ids
		}
		before := saved()
		time.Sleep(2 * snapshotCheck)
		if after := saved(); !slices.Equal(after, before) {
			t.Fatalf("its snapshots went from %q to %q", before, after)
		}
	})
}

// A replication that outlives its leadership can open a snapshot that has just
// arrived, beside Raft's main loop. Nor may one that cannot be restored cost the log.
func TestSnapshotThatIsNotRestoredLeavesTheLogAlone(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, m := soleMember(t)
		m.start().submit("one")
		future := m.raft.Snapshot()
		r.must(future.Error())
		last := m.raft.LastIndex()
		r.must(m.dir.store.DeleteRange(last, last))
		_, source, err := future.Open()
		r.must(err)
		r.must(source.Close())
		if first, err := m.dir.store.FirstIndex(); first != 1 {
			t.Fatalf("the log starts at %d, %v", first, err)
		}
	})
}

var errDisk = errors.New("the disk has failed")

func TestMemberStopsIfItCannotReadASnapshot(t *testing.T) {
	var halted error
	m := newMachine(new(diary), func(err error) { halted = err }, func() {})
	if err := m.Restore(io.NopCloser(iotest.ErrReader(errDisk))); !errors.Is(err, errDisk) || !errors.Is(halted, errDisk) {
		t.Fatalf("it gives %v, and halts with %v", err, halted)
	}
}

type unwritableLog struct{ raft.LogStore }

func (unwritableLog) DeleteRange(_, _ uint64) error { return errDisk }

func TestMemberStopsIfItCannotReplaceItsLog(t *testing.T) {
	b, tr := newBench(), lone(t)
	tr.received.Store(&position{2, 9})
	cutter := logCutter{b.machine, tr.n, unwritableLog{raft.NewInmemStore()}}
	if err := cutter.Restore(io.NopCloser(bytes.NewReader(b.save(t)))); !errors.Is(err, errDisk) || !errors.Is(tr.n.Err(), errDisk) {
		t.Fatalf("it gives %v, and stops with %v", err, tr.n.Err())
	}
}
