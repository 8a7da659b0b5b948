package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/gossip"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/wire"
)

const (
	// joinPatience is how long a broker waits for its peers before it serves alone.
	joinPatience = 5 * time.Second
	// dialPatience is how long one that has met a peer waits for the others.
	dialPatience = 500 * time.Millisecond
	// moveGrace is how long a draining broker lets its clients leave by themselves.
	moveGrace = 2 * time.Second
)

// life is where a broker stands between its start and its end.
type life struct {
	joined, ready     bool // neither ever goes back
	owed              uint64
	state             wire.Beat
	draining, drained bool
	drainingSince     time.Duration
	stopped           bool
}

func (e *Engine) checkJoined() {
	if e.life.joined {
		return
	}
	now := e.watch.Now()
	met := len(e.links.Links()) > 0 && e.gossip.Heard() && e.table.Heard() && (!e.links.Dialling() || now >= dialPatience)
	if met || now >= joinPatience || (!e.cfg.Joins && len(e.roster.members) <= 1) {
		e.life.joined = true
		e.announce()
		e.hub.Join()
		e.checkReady()
	}
}

func (e *Engine) checkReady() {
	e.life.owed = e.gossip.Owed()
	if !e.life.ready && e.life.joined && e.life.owed == 0 && e.gossip.Heard() {
		e.life.ready = true
		e.cfg.Logger.Info("ready", "event_type", "broker_ready", "peers", len(e.links.Links()))
	}
}

func (e *Engine) tickLife(now time.Duration) {
	e.checkReady()
	e.restate()
	if !e.life.draining {
		return
	}
	if now-e.life.drainingSince >= moveGrace {
		for c := range e.clients.all.All() {
			c.fail(e.errDraining())
		}
	}
	e.life.drained = e.clients.all.Len() == 0 && e.life.joined && e.table.Told() && e.unsafeMessages() == 0
}

func (e *Engine) restate() {
	fault := e.journal.Fault()
	state := wire.Beat{Faulty: fault != nil, Draining: e.life.draining}
	if state == e.life.state {
		return
	}
	if state.Faulty && !e.life.state.Faulty {
		e.cfg.Logger.Error("refusing publishes", "event_type", "disk_fault", "error", fault)
	} else if !state.Faulty && e.life.state.Faulty {
		e.cfg.Logger.Info("the disk works again", "event_type", "disk_recovered")
	}
	e.life.state, e.roster.stale = state, true
	e.links.State(state)
}

func (e *Engine) errDraining() *wire.Error {
	return wire.Errorf(wire.CodeUnavailable, "%s is draining and takes no clients", e.cfg.Self.Name())
}

// Drain sends the clients to other brokers, and takes no more.
func (e *Engine) Drain() {
	if e.life.draining {
		return
	}
	e.life.draining, e.life.drainingSince = true, e.watch.Now()
	e.restate()
	var others []string
	for _, l := range e.links.Links() {
		if !l.State.Draining {
			others = append(others, l.Peer.Address())
		}
	}
	n := 0
	for c := range e.clients.all.All() {
		if n++; len(others) > 0 && c.welcomed {
			c.Send(&wire.Move{Address: others[n%len(others)]})
		}
	}
}

// Finished reports whether the broker was removed and has nothing left to give.
func (e *Engine) Finished() bool { return e.life.drained && e.roster.removed[e.cfg.Self.Incarnation] }

// unsafeMessages counts those held here that would be short of copies without
// this broker. A mesh that is left with fewer brokers than copies gets by with
// those that it has.
func (e *Engine) unsafeMessages() (count uint64) {
	level, others, onDisk := wire.Replicated, 0, 0
	for _, m := range e.roster.members {
		if state, _ := e.stateOf(m.Incarnation); !state.Draining {
			if others++; m.Disk {
				onDisk++
			}
		}
	}
	if e.cfg.Self.Disk && onDisk > 0 {
		level, others = wire.Durable, onDisk
	}
	policy := e.cfg.Policy
	need := max(1, min(others, policy.Copies, max(policy.MinCopies, len(e.links.Links()))))
	for p := range e.journal.Publications() {
		count += e.shortOfCopies(p, level, need).Count()
	}
	return count
}

func (e *Engine) shortOfCopies(p *journal.Publication, level wire.Level, need int) frontier.Set {
	short := make([]frontier.Set, need) // short[n] has at most n copies elsewhere
	for n := range short {
		short[n] = p.Held
	}
	for l, h := range e.gossip.Holdings(p.ID) {
		if l.State.Draining || e.roster.removed[l.Peer.Incarnation] {
			continue
		}
		for n := need - 1; n >= 0; n-- {
			short[n] = short[n].Minus(gossip.Vouched(h, level)).Above(h.Floor)
			for i := 0; n > 0 && i < len(short[n-1]); i++ {
				short[n].Add(short[n-1][i])
			}
		}
	}
	return short[need-1]
}

// Health says how the broker is.
func (e *Engine) Health() admin.Health {
	h := admin.Health{Status: "ok", Ready: e.life.ready && !e.life.draining}
	absent := e.absent()
	switch fault := e.journal.Fault(); {
	case fault != nil:
		h.Status, h.Ready, h.Detail = "disk_fault", false, "refusing publishes: "+fault.Error()
	case e.life.drained:
		h.Status, h.Detail = "drained", "other brokers have all that it holds, so it is safe to stop"
	case e.life.draining:
		h.Status, h.Detail = "draining", fmt.Sprintf("%d clients are left, and %d messages still need copies on other brokers", e.clients.all.Len(), e.unsafeMessages())
	case !e.life.joined:
		h.Status, h.Detail = "joining", "looking for its peers"
	case !e.life.ready || e.life.owed > 0:
		h.Status, h.Detail = "catching_up", fmt.Sprintf("fetching %d messages from its peers", e.life.owed)
	case len(e.links.Links()) == 0 && e.gate.Shortage() == "":
		h.Status, h.Detail = "alone", "it has no peer, so each message has one copy"
	case len(e.links.Links()) == 0:
		h.Status, h.Detail = "alone", "publishes wait: "+e.gate.Shortage()
	case e.gate.Shortage() != "":
		h.Status, h.Detail = "degraded", "publishes wait: "+e.gate.Shortage()
	case len(absent) > 0:
		h.Status, h.Detail = "degraded", "not in reach: "+strings.Join(absent, ", ")
	}
	return h
}
