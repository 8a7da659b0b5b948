package cluster

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/disk"
)

const (
	logFile = "log.db"
	// minLogBytes is the four pages with which Bolt starts a file.
	minLogBytes = 4 * 4096
	// A process that was just killed may hold the lock for a moment longer.
	lockWait          = 500 * time.Millisecond
	retainedSnapshots = 2

	// The identity lies in the log's own file, so that no member can lose its
	// log and votes and yet keep its id.
	identityKey = "Identity"
	// termKey is where Raft keeps its term.
	termKey = "CurrentTerm"
)

// identity is what a member knows of itself apart from the log.
type identity struct {
	id string
	// cluster is empty until the member has founded or found one.
	cluster string
	// boot rises with each start, and tells this run's requests from earlier ones.
	boot        uint64
	appointment appointment
	removed     bool
}

func (i *identity) Code(c *codec.Coder) {
	codec.Text(c, &i.id)
	codec.Text(c, &i.cluster)
	codec.Uint(c, &i.boot)
	i.appointment.Code(c)
	codec.Bool(c, &i.removed)
}

func newID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

// dataDir is an open, locked data directory.
type dataDir struct {
	store     *raftboltdb.BoltStore
	snapshots *raft.FileSnapshotStore

	writing sync.Mutex
	current atomic.Pointer[identity]
}

func openDataDir(path string, logger hclog.Logger) (_ *dataDir, err error) {
	d := new(dataDir)
	defer func() {
		if err != nil && d.store != nil {
			_ = d.store.Close()
		}
	}()
	defer reportDamage(&err)
	dir, err := disk.OpenDir(path)
	if err != nil {
		return nil, err
	}
	file := filepath.Join(path, logFile)
	if err = checkLength(file); err == nil {
		d.store, err = raftboltdb.New(raftboltdb.Options{Path: file, BoltOptions: &bbolt.Options{Timeout: lockWait}})
	}
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, ErrLocked
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, damaged(err)
	case err != nil:
		return nil, err
	}
	if d.snapshots, err = raft.NewFileSnapshotStoreWithLogger(path, retainedSnapshots, logger); err != nil {
		return nil, err
	}
	if err := d.load(); err != nil {
		return nil, err
	}
	return d, errors.Join(deleteUnfinishedSnapshots(path), d.dropReplacedLog(), dir.Sync())
}

// checkLength refuses a log that has lost its end. Bolt maps the file, so
// reading on would kill the process with a bus error.
func checkLength(file string) error {
	info, err := os.Stat(file)
	switch {
	case errors.Is(err, os.ErrNotExist), err == nil && info.Size() == 0:
		return nil
	case err != nil:
		return err
	case info.Size() < minLogBytes:
		return damaged(fmt.Sprintf("%s has only %d bytes", logFile, info.Size()))
	}
	db, err := bbolt.Open(file, 0o600, &bbolt.Options{ReadOnly: true, Timeout: lockWait})
	if err != nil {
		return err
	}
	defer db.Close()
	// The file may have grown until its lock was free.
	if info, err = os.Stat(file); err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if info.Size() < tx.Size() {
			return damaged(fmt.Sprintf("%s has only %d of its %d bytes", logFile, info.Size(), tx.Size()))
		}
		return nil
	})
}

// reportDamage is deferred around Raft and Bolt, which panic at a broken file.
func reportDamage(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged(cause)
	}
}

func damaged(cause any) error {
	return fmt.Errorf("it is damaged: %v (if other members have the state, empty the directory and join them again)", cause)
}

func (d *dataDir) load() error {
	var stored identity
	d.current.Store(&stored)
	data, err := d.store.Get([]byte(identityKey))
	if err == nil {
		return unseal(data, &stored)
	}
	if !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return err
	}
	last, err := d.lastIndex()
	if last > 0 {
		return damaged("it has a log or a snapshot, and no identity")
	}
	return err
}

// lastIndex is zero for a directory that holds no state.
func (d *dataDir) lastIndex() (uint64, error) {
	last, err := d.store.LastIndex()
	snapshots, listErr := d.snapshots.List()
	if len(snapshots) > 0 {
		last = max(last, snapshots[0].Index)
	}
	return last, errors.Join(err, listErr)
}

// begin readies the directory for one run of a member.
func (d *dataDir) begin() error {
	if d.identity().removed {
		return errRemoved
	}
	last, err := d.lastIndex()
	if err != nil {
		return err
	}
	// A founding or joining that was cut short before its first entry binds the
	// member to nothing, but Raft would found no cluster after it.
	if last == 0 && d.identity().cluster != "" {
		if err := d.store.SetUint64([]byte(termKey), 0); err != nil {
			return err
		}
	}
	return d.update(func(i *identity) {
		if last == 0 {
			i.cluster, i.appointment = "", appointment{}
		}
		i.id = cmp.Or(i.id, newID())
		// The clock carries a directory that was restored from a copy past the
		// runs that the copy never saw.
		i.boot = max(i.boot+1, uint64(max(0, time.Now().UnixMilli())))
	})
}

func (d *dataDir) identity() identity { return *d.current.Load() }

func (d *dataDir) update(change func(*identity)) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	next := d.identity()
	if change(&next); next == d.identity() {
		return nil
	}
	if err := d.store.Set([]byte(identityKey), seal(&next)); err != nil {
		return fmt.Errorf("save the member's identity: %w", err)
	}
	d.current.Store(&next)
	return nil
}

// Rescue makes the stopped member in dataDir the only one of its cluster, so
// that it goes on alone when the majority is lost for good. All of its log
// counts as committed, and what only the others held is lost. They must stay
// stopped until their directories are emptied.
func Rescue(dataDir string) error {
	if err := rescue(dataDir); err != nil {
		return fmt.Errorf("rescue %s: %w", dataDir, err)
	}
	return nil
}

func rescue(path string) (err error) {
	if _, err := os.Stat(filepath.Join(path, logFile)); err != nil {
		return fmt.Errorf("%w (give the data directory of a member)", err)
	}
	d, err := openDataDir(path, hclog.NewNullLogger())
	if errors.Is(err, ErrLocked) {
		return fmt.Errorf("%w (stop the member first)", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.store.Close()) }()
	last, err := d.lastIndex()
	switch {
	case err != nil:
		return err
	case d.identity().removed:
		return fmt.Errorf("%w (rescue one that still belonged to it)", ErrRemoved)
	case last == 0:
		return errors.New("this member never joined a cluster and holds no state (rescue one that did)")
	}
	term, err := d.store.GetUint64([]byte(termKey))
	if err != nil {
		return err
	}
	// raft.RecoverCluster would need the service, to take a snapshot. One more
	// entry does not, and its own term keeps it apart from any that the others hold.
	// The others may have held elections without it, and whoever fences by terms
	// has heard of those.
	const beyondAnyElection = 1 << 32
	term += beyondAnyElection
	if err := d.store.SetUint64([]byte(termKey), term); err != nil {
		return err
	}
	return d.store.StoreLog(&raft.Log{
		Index: last + 1, Term: term, Type: raft.LogConfiguration,
		Data: raft.EncodeConfiguration(alone(peer{id: d.identity().id})),
	})
}
