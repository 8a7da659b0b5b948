package cluster

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"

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

// logCutter is the machine as Raft has it. It cuts the log to fit each snapshot,
// in Raft's place. The log has no gap and no entry that the snapshot contradicts,
// and it always has an entry at the snapshot's index: Raft looks there for the
// term that an append follows, and would refuse it and be sent the same snapshot
// without end.
type logCutter struct {
	*machine
	n   *Node
	log raft.LogStore
}

func (c logCutter) Snapshot() (raft.FSMSnapshot, error) {
	saved, err := c.machine.Snapshot()
	if err != nil {
		return nil, err
	}
	return trimmingSnapshot{saved, c, c.applied.Load()}, nil
}

type trimmingSnapshot struct {
	raft.FSMSnapshot
	cutter logCutter
	index  uint64
}

func (s trimmingSnapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.FSMSnapshot.Persist(sink); err != nil {
		return err
	}
	return s.cutter.trim(s.index)
}

// trim deletes the entries that lie too far behind a snapshot for members that lag.
func (c logCutter) trim(saved uint64) error {
	room := c.n.maxLogBytes()
	for index := saved; index > 0; index-- {
		var e raft.Log
		err := c.log.GetLog(index, &e)
		room -= int64(len(e.Data))
		switch behind := saved - index; {
		case errors.Is(err, raft.ErrLogNotFound):
			return nil
		case err != nil:
			return err
		case behind > 0 && (behind >= c.n.cfg.trailingEntries || room < 0):
			return c.log.DeleteRange(0, index)
		}
	}
	return nil
}

// Restore runs while Raft's main loop waits, so nothing else adds to the log. Any
// failure stops the member, since Raft would go on to look for entries that are
// gone. The snapshot is on disk by then, and the next start goes on from it.
func (c logCutter) Restore(source io.ReadCloser) error {
	if saved := c.n.transport.received.Load(); saved != nil {
		if err := c.makeWayFor(*saved); err != nil {
			c.n.stop(fmt.Errorf("drop the log that the leader's snapshot replaces: %w", err))
			return err
		}
	}
	return c.machine.Restore(source)
}

// makeWayFor drops a log that does not lead up to the leader's snapshot. Raft would
// keep its tail, which may never have been committed, and as a leader would send
// it to others as if it had been.
func (c logCutter) makeWayFor(saved position) error {
	short, stale, err := compareLog(c.log, saved)
	switch {
	case short:
		return restartLog(c.log, saved)
	case stale:
		// Raft remembers where the log ends, so transport.install has it drop the rest.
		return c.log.DeleteRange(0, saved.index-1)
	}
	return err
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

// anchor stands for the last entry of a snapshot that came from the leader. It is
// the first of its log. A machine would halt at it, so the transport never sends it.
func anchor(saved position) *raft.Log { return &raft.Log{Index: saved.index, Term: saved.term} }

func isAnchor(e *raft.Log) bool { return e.Type == raft.LogCommand && len(e.Data) == 0 }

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
