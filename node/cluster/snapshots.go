package cluster

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hashicorp/raft"
)

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}

// snapshotStore cuts the log to fit each snapshot, in Raft's place. The log has
// no gap and no entry that the snapshot contradicts, and it always has an entry
// at the snapshot's index: Raft looks there for the term that an append follows,
// and would refuse it and be sent the same snapshot without end.
type snapshotStore struct {
	raft.SnapshotStore
	log raft.LogStore
	// So much of the log stays behind a snapshot, for members that lag.
	trailingEntries uint64
	trailingBytes   func() int64
}

func (s snapshotStore) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, via raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, members, membersIndex, via)
	if err != nil {
		return nil, err
	}
	return trimmingSink{sink, sync.OnceValue(func() error {
		if err := sink.Close(); err != nil {
			return err
		}
		return s.trim(position{term, index})
	})}, nil
}

type trimmingSink struct {
	raft.SnapshotSink
	close func() error
}

func (s trimmingSink) Close() error { return s.close() }

// trim deletes the entries that lie too far behind a snapshot. A log that does
// not lead up to it is left to Open.
func (s snapshotStore) trim(saved position) error {
	room := s.trailingBytes()
	for index := saved.index; index > 0; index-- {
		var e raft.Log
		err := s.log.GetLog(index, &e)
		room -= int64(len(e.Data))
		switch behind := saved.index - index; {
		case errors.Is(err, raft.ErrLogNotFound):
			return nil
		case err != nil:
			return err
		case behind == 0 && e.Term != saved.term:
			return nil
		case behind > 0 && (behind >= s.trailingEntries || room < 0):
			return s.log.DeleteRange(0, index)
		}
	}
	return nil
}

// Open precedes every restore, and drops a log that does not lead up to the
// snapshot. Raft would keep its tail, which may never have been committed, and as
// a leader would send it to others as if it had been.
func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, source, err := s.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	saved := position{meta.Term, meta.Index}
	short, stale, err := compareLog(s.log, saved)
	if short {
		err = restartLog(s.log, saved)
	} else if stale {
		// Raft remembers where the log ends, so transport.install has it drop the rest.
		err = s.log.DeleteRange(0, saved.index-1)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("drop the log that the snapshot replaces: %w", err), source.Close())
	}
	return meta, source, nil
}

// compareLog tells whether the log ends before a snapshot, or has an entry of
// another term where that ends.
func compareLog(log raft.LogStore, saved position) (short, stale bool, err error) {
	last, err := log.LastIndex()
	if err != nil || last < saved.index {
		return err == nil, false, err
	}
	var e raft.Log
	if err = log.GetLog(saved.index, &e); errors.Is(err, raft.ErrLogNotFound) {
		return false, false, nil
	}
	return false, err == nil && e.Term != saved.term, err
}

// anchor stands for the last entry of a snapshot that came from the leader. As
// the first of its log it is never sent, and a machine would halt at it.
func anchor(saved position) *raft.Log { return &raft.Log{Index: saved.index, Term: saved.term} }

func restartLog(log raft.LogStore, saved position) error {
	if err := log.DeleteRange(0, math.MaxUint64); err != nil {
		return err
	}
	return log.StoreLog(anchor(saved))
}

// dropReplacedLog finishes what a crash cut short after the leader's snapshot
// was stored. Raft must not be running.
func (d *dataDir) dropReplacedLog() error {
	snapshots, err := d.snapshots.List()
	if len(snapshots) == 0 {
		return err
	}
	saved := position{snapshots[0].Term, snapshots[0].Index}
	short, stale, err := compareLog(d.store, saved)
	if short || stale {
		return restartLog(d.store, saved)
	}
	return err
}

// saveWhenLogIsLarge takes the snapshots that Raft, which counts only entries,
// would take too late.
func (n *Node) saveWhenLogIsLarge() {
	large := func() bool { return n.machine.unsavedBytes.Load() >= n.maxLogBytes() }
	for n.machine.progress.until(n.running, large) == nil && n.Err() == nil {
		// Raft has logged a failure.
		for n.raft.Snapshot().Error() != nil {
			if !pause(n.running, snapshotCheck, nil) {
				return
			}
		}
	}
}

// maxLogBytes bounds the log on either side of the latest snapshot. It grows with
// that, so that a large state costs no more writing than the log does, and a
// member that is sent it still finds the entries that follow.
func (n *Node) maxLogBytes() int64 { return max(n.cfg.logBytes, n.machine.savedBytes.Load()) }

// deleteUnfinishedSnapshots deletes what a crash left half written, which Raft
// would pass over for ever. The data directory must be locked.
func deleteUnfinishedSnapshots(dataDir string) error {
	dir := filepath.Join(dataDir, "snapshots")
	all, err := os.ReadDir(dir)
	for _, each := range all {
		if strings.HasSuffix(each.Name(), ".tmp") {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, each.Name())))
		}
	}
	return err
}
