// Package cluster runs a deterministic state machine on a Raft log, so that
// its state outlives the process. A cluster has one node.
//
// It imports nothing of Aether's.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

// StateMachine is the state that a cluster keeps. Its methods are called one
// at a time.
type StateMachine interface {
	// Apply carries out a committed command. It is called again for the same
	// command after a restart, so its result and its effect on the state must
	// depend on nothing but the two: no clock, no randomness, no I/O.
	Apply(command []byte) (result []byte)
	// Snapshot encodes the whole state, which lets the log be cut short.
	Snapshot() ([]byte, error)
	// Restore replaces the whole state with a snapshot.
	Restore(snapshot []byte) error
}

// Config describes one node.
type Config struct {
	// DataDir holds the log and its snapshots, and is locked while in use.
	DataDir string
	// Logger is silent when nil.
	Logger *slog.Logger
}

// ErrLocked means that another node is using the data directory.
var ErrLocked = errors.New("in use by another process")

// ErrClosed is what Submit returns once the node is closed.
var ErrClosed = errors.New("the cluster node is closed")

const (
	// soleNode is the id and address of the only voter.
	soleNode = "node-1"
	// A node without peers can lose no election, so waiting only delays its start.
	electionTimeout = 20 * time.Millisecond
	// A process that was just killed may hold the lock for a moment longer.
	lockWait          = 500 * time.Millisecond
	retainedSnapshots = 2
	// entriesPerSnapshot bounds the log, and with it the time that a start takes.
	entriesPerSnapshot = 1024
)

// Node is a running member of a cluster. It is safe for concurrent use.
type Node struct {
	raft  *raft.Raft
	store *raftboltdb.BoltStore

	// Raft never answers a command that it has queued when it shuts down, so
	// Close waits for those under way and lets no more in.
	mu      sync.Mutex
	closed  bool
	pending sync.WaitGroup
}

// Start opens the log and returns once machine has been given every command
// that was ever committed to it. ctx bounds only the start.
func Start(ctx context.Context, cfg Config, machine StateMachine) (*Node, error) {
	if cfg.DataDir == "" {
		return nil, errors.New("start cluster node: Config.DataDir is empty")
	}
	store, err := openStore(cfg.DataDir)
	if err != nil {
		return nil, fmt.Errorf("open the Raft log in %s: %w", cfg.DataDir, err)
	}
	adapter := &fsm{machine: machine}
	r, err := newRaft(cfg, store, adapter)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("load the Raft state in %s: %w", cfg.DataDir, err), store.Close())
	}
	n := &Node{raft: r, store: store}
	if err = n.catchUp(ctx); err == nil {
		err = adapter.unreadable()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("replay the Raft log in %s: %w", cfg.DataDir, err), n.Close())
	}
	return n, nil
}

func openStore(dir string) (*raftboltdb.BoltStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	store, err := raftboltdb.New(raftboltdb.Options{
		Path:        filepath.Join(dir, "log.db"),
		BoltOptions: &bbolt.Options{Timeout: lockWait},
	})
	if errors.Is(err, bbolt.ErrTimeout) {
		return nil, ErrLocked
	}
	return store, err
}

func newRaft(cfg Config, store *raftboltdb.BoltStore, adapter *fsm) (*raft.Raft, error) {
	conf := raft.DefaultConfig()
	conf.LocalID = soleNode
	conf.Logger = newRaftLogger(cfg.Logger)
	conf.HeartbeatTimeout = electionTimeout
	conf.ElectionTimeout = electionTimeout
	conf.LeaderLeaseTimeout = electionTimeout
	conf.SnapshotThreshold = entriesPerSnapshot
	conf.TrailingLogs = entriesPerSnapshot
	conf.BatchApplyCh = true

	snapshots, err := raft.NewFileSnapshotStoreWithLogger(cfg.DataDir, retainedSnapshots, conf.Logger)
	if err != nil {
		return nil, err
	}
	addr, transport := raft.NewInmemTransport(soleNode)
	voters := raft.Configuration{Servers: []raft.Server{{ID: soleNode, Address: addr}}}
	if err := bootstrap(store, snapshots, voters); err != nil {
		return nil, err
	}
	return raft.NewRaft(conf, adapter, store, store, snapshots, transport)
}

// bootstrap writes the first entry of an empty log. raft.BootstrapCluster
// saves the term before that entry, and a crash between the two leaves a node
// that neither has a configuration nor accepts one. One write has no such gap.
func bootstrap(store *raftboltdb.BoltStore, snapshots raft.SnapshotStore, voters raft.Configuration) error {
	used, err := raft.HasExistingState(store, store, snapshots)
	if used || err != nil {
		return err
	}
	return store.StoreLog(&raft.Log{
		Index: 1, Term: 1, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(voters),
	})
}

// catchUp waits until this node leads and has applied its whole log.
func (n *Node) catchUp(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case leading := <-n.raft.LeaderCh():
			if leading {
				return n.await(ctx, func() error { return n.raft.Barrier(0).Error() })
			}
		}
	}
}

// Submit commits a command and returns what the state machine made of it. By
// then the command is synced to disk. After an error, it may or may not have
// been applied.
func (n *Node) Submit(ctx context.Context, command []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	entry := seal(command)
	var future raft.ApplyFuture
	err := n.await(ctx, func() error {
		future = n.raft.Apply(entry, 0)
		return future.Error()
	})
	if err != nil {
		return nil, fmt.Errorf("commit to the Raft log: %w", err)
	}
	result, _ := future.Response().([]byte)
	return result, nil
}

// await runs a call into Raft, which takes no context, for as long as ctx lasts.
func (n *Node) await(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	n.mu.Lock()
	if n.closed {
		done <- ErrClosed
	} else {
		n.pending.Go(func() { done <- call() })
	}
	n.mu.Unlock()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close stops the node and unlocks its data directory.
func (n *Node) Close() error {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	n.pending.Wait()
	return errors.Join(n.raft.Shutdown().Error(), n.store.Close())
}
