// Package cluster runs a fault-tolerant service: a deterministic state machine
// that several members keep alike on a Raft log.
//
// Implement [Service], and call [Start] on each member. Members send it requests
// with [Node.Submit], and other programs with a [Client]. Either way a request is
// applied once, however often the leader changes while it is under way.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	// entriesPerSnapshot bounds the log, and with it the time that a start takes.
	entriesPerSnapshot = 1024
	snapshotCheck      = 10 * time.Second
	cachedEntries      = 64
)

// Node is a running member of a cluster. It is safe for concurrent use.
type Node struct {
	cfg       Config
	self      peer
	dir       *dataDir
	door      door
	contacts  contacts
	machine   *machine
	transport *transport
	raft      *raft.Raft
	tickets   tickets
	uplink    uplink

	// changed fires with the role, the leader, the members and the appointment.
	changed signal
	// reign is set while this member is a ready leader.
	reign   atomic.Pointer[reign]
	trouble atomic.Pointer[trouble]
	// founder and inviter matter until the member has a cluster.
	founder, inviter atomic.Pointer[string]
	// standIn lets this member campaign for an appointee whose log cannot win.
	standIn atomic.Bool

	running context.Context
	stop    context.CancelCauseFunc
	// tasks wait for Raft, which never answers what it holds when it shuts
	// down. So they end first.
	tasks   sync.WaitGroup
	stopped sync.WaitGroup
	close   func() error
}

// Start runs a member until Close. A sole member has applied all that it ever
// committed when Start returns. Any other returns without waiting for its peers:
// use [Node.Sync] to wait for them. ctx bounds only the start.
func Start(ctx context.Context, cfg Config, service Service) (*Node, error) {
	n := &Node{cfg: cfg.withDefaults()}
	n.running, n.stop = context.WithCancelCause(context.Background())
	n.door.ctx, n.door.cancel = context.WithCancel(context.Background())
	n.door.listener = n.cfg.streams
	n.contacts.lately = 3 * n.cfg.silence() / 2
	n.uplink.dialing = make(chan struct{}, 1)
	n.close = sync.OnceValue(n.release)
	n.trouble.Store(new(trouble))
	n.founder.Store(new(""))
	n.inviter.Store(new(""))
	err := n.open(service)
	if err == nil {
		err = n.begin(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start the cluster member in %s: %w", cmp.Or(cfg.DataDir, `""`), err), n.close())
	}
	return n, nil
}

func (n *Node) open(service Service) (err error) {
	if err := n.cfg.check(); err != nil {
		return err
	}
	if service == nil {
		return errors.New("the service is nil")
	}
	logger := newRaftLogger(n.cfg.Logger)
	if n.dir, err = openDataDir(n.cfg.DataDir, logger); errors.Is(err, ErrLocked) {
		return fmt.Errorf("%w (stop that, or give each member a directory of its own)", err)
	} else if err != nil {
		return err
	}
	if err := n.door.listen(n.cfg); err != nil {
		return err
	}
	if err := n.dir.begin(); err != nil {
		return err
	}
	id := n.dir.identity().id
	n.self = peer{id, n.door.address, cmp.Or(n.cfg.Name, id)}
	n.machine = newMachine(service, n.stop, n.changed.fire)
	snapshots, err := n.dir.snapshots.List()
	if err == nil && len(snapshots) == 0 {
		err = n.machine.start(newState())
	}
	if err == nil {
		err = n.openRaft(logger)
	}
	// Raft does not pass on why a snapshot could not be restored.
	return cmp.Or(n.Err(), err)
}

func (n *Node) openRaft(logger hclog.Logger) (err error) {
	defer reportDamage(&err)
	conf := raft.DefaultConfig()
	conf.LocalID = raft.ServerID(n.self.id)
	conf.Logger = logger
	conf.HeartbeatTimeout = n.cfg.silence()
	conf.LeaderLeaseTimeout = n.cfg.silence()
	conf.ElectionTimeout = n.cfg.silence() + hastenBy
	conf.SnapshotThreshold = entriesPerSnapshot
	conf.SnapshotInterval = snapshotCheck
	conf.TrailingLogs = math.MaxUint64 // logCutter cuts the log
	conf.BatchApplyCh = true
	conf.ShutdownOnRemove = false
	conf.NoLegacyTelemetry = true

	log, err := raft.NewLogCache(cachedEntries, n.dir.store)
	if err != nil {
		return err
	}
	n.transport = newTransport(n, logger)
	defer close(n.transport.started)
	if n.raft, err = raft.NewRaft(conf, logCutter{n.machine, n, log}, log, n.dir.store, n.dir.snapshots, n.transport); err != nil {
		return damaged(err)
	}
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation, raft.PeerObservation:
			n.changed.fire()
		}
		return false
	}))
	n.tasks.Go(n.followRole)
	n.tasks.Go(n.saveWhenLogIsLarge)
	n.stopped.Go(n.transport.passCalls)
	n.stopped.Go(n.releaseReplies)
	n.stopped.Go(n.shutDown)
	return nil
}

func (n *Node) begin(ctx context.Context) error {
	ctx, cancel := within(ctx, n.running)
	defer cancel()
	if err := n.settle(ctx); err != nil {
		return err
	}
	// A rescued member must know whom it has removed before they can reach it.
	if n.sole() {
		n.hasten()
		if err := n.changed.until(ctx, func() bool { return n.reign.Load() != nil }); err != nil {
			return err
		}
	}
	if n.door.listener != nil {
		n.door.open(n.cfg.MaxSessions+spareStreams, n.visit)
		n.stopped.Go(n.keepUp)
		n.stopped.Go(n.watchLeader)
	}
	return nil
}

// sole reports whether this member is the only voter.
func (n *Node) sole() bool {
	return majority(n.members(), func(m Member) bool { return m.ID == n.self.id })
}

func (n *Node) shutDown() {
	<-n.running.Done()
	if err := n.Err(); !errors.Is(err, ErrClosed) {
		n.cfg.Logger.Error("this member of the cluster has stopped", "event_type", "cluster_stopped", "error", err)
	}
	n.tasks.Wait()
	_ = n.raft.Shutdown().Error() // it is always nil
	n.uplink.close()
}

// leave stops a member that was removed, now and at any later start.
func (n *Node) leave() {
	n.stop(errors.Join(errRemoved, n.dir.update(func(i *identity) { i.removed = true })))
}

// Addr is the host:port at which others reach this member, or empty if it
// has no port.
func (n *Node) Addr() string { return n.self.address }

// Done is closed when the node stops: because it was closed or removed, or
// because its service cannot go on. Close must be called in any case.
func (n *Node) Done() <-chan struct{} { return n.running.Done() }

// Err says why the node has stopped, and is nil until then.
func (n *Node) Err() error { return context.Cause(n.running) }

// Close stops the node and unlocks its data directory. It stays a member. An
// elected leader first hands over, so that the others need not miss it.
func (n *Node) Close() error {
	if r := n.reign.Load(); r != nil && n.dir.identity().appointment.leader == "" {
		ctx, cancel := context.WithTimeout(n.running, n.cfg.silence())
		defer cancel()
		_ = r.inTurn(ctx, r.handOver) // failing that, they hold an election
	}
	return n.close()
}

func (n *Node) release() error {
	n.stop(fmt.Errorf("the cluster member is not running: %w", ErrClosed))
	n.door.close()
	n.stopped.Wait()
	if n.transport != nil {
		_ = n.transport.Close() // it is always nil
	}
	if n.dir == nil {
		return nil
	}
	return n.dir.store.Close()
}
