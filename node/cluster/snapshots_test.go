package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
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

// lagBehindSnapshot cuts the leader off with an entry that is never committed,
// and brings it back when the others have only a snapshot to send it.
func lagBehindSnapshot(t *testing.T) (r *rig, away *member, uncommitted uint64) {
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
	want, rest := []string{"one", "two", "three"}, r.without(away)
	for _, request := range want {
		rest[0].submit(request)
	}
	for _, m := range rest {
		m.has(want...)
		r.must(m.raft.Snapshot().Error())
	}
	r.net.Heal()
	away.start().has(want...)
	return r, away, uncommitted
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
