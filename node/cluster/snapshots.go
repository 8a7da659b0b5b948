package cluster

import (
	"errors"
	"fmt"
	"io"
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

// snapshotStore keeps the log free of gaps.
type snapshotStore struct {
	raft.SnapshotStore
	log raft.LogStore
}

// Open precedes every restore, and empties a log that ends before the snapshot.
// Raft would keep that log's tail, which may never have been committed, and as
// a leader would send it to others as if it had been.
func (s snapshotStore) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, source, err := s.SnapshotStore.Open(id)
	if err != nil {
		return nil, nil, err
	}
	last, err := s.log.LastIndex()
	if err == nil && last > 0 && last < meta.Index {
		err = s.log.DeleteRange(0, last)
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("drop the log that the snapshot replaces: %w", err), source.Close())
	}
	return meta, source, nil
}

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
