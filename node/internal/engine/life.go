package engine

import (
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/delivery"
	"github.com/aether/aether/node/internal/link"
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
	// returning means that it drains only to stop, and so keeps its recordings.
	returning bool
	stopped   bool
	// estate is what a drain waits for. While it is nil, that is all that is held.
	estate Estate
	// parting is what a stop waits for, once the clients have gone.
	parting Estate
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
		e.hub.Reach(delivery.Joined)
		e.checkReady()
	}
}

func (e *Engine) checkReady() {
	e.life.owed = e.gossip.Owed()
	if !e.life.ready && e.life.joined && e.life.owed == 0 && e.gossip.Heard() {
		e.life.ready = true
		e.hub.Reach(delivery.CaughtUp)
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
		e.dismissGuests(e.errDraining())
	}
	e.closeEstate(now)
	recordings, _ := e.cfg.Archive.Estate()
	e.life.drained = e.connections() == 0 && e.life.joined && e.table.Told() && e.unsafeMessages() == 0 && recordings == 0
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

// Depart is Drain for a broker that is stopping, and will be back with its disk.
func (e *Engine) Depart() {
	e.life.returning = e.life.returning || !e.life.draining
	e.Drain()
}

// Drain sends the clients to other brokers, and takes no more.
func (e *Engine) Drain() {
	if e.life.draining {
		return
	}
	e.life.draining, e.life.drainingSince = true, e.watch.Now()
	e.restate()
	e.sendClientsAway()
}

// Undrain takes clients again, and reports whether it may: a broker that was
// removed from the roster drains to its end.
func (e *Engine) Undrain() bool {
	if e.roster.removed[e.cfg.Self.Incarnation] {
		return false
	}
	e.life.draining, e.life.drained, e.life.estate, e.life.parting = false, false, nil, nil
	e.restate()
	return true
}

// sendClientsAway deals the clients out among the peers that are fit, if any are.
func (e *Engine) sendClientsAway() {
	fit, n := e.fitPeers(), 0
	if cause := e.unfit(); cause != nil && len(fit) > 0 {
		e.dismissGuests(cause)
	}
	for c := range e.clients.all.All() {
		if n++; len(fit) > 0 && c.welcomed && !c.sentAway {
			c.sentAway = true
			c.Send(&wire.Move{Address: fit[n%len(fit)].Address()})
		}
	}
}

// Finished reports whether the broker was removed and has nothing left to give.
func (e *Engine) Finished() bool { return e.life.drained && e.roster.removed[e.cfg.Self.Incarnation] }

// HealthStatuses lists all that Health can say.
var HealthStatuses = [...]admin.HealthStatus{
	admin.HealthDiskFault, admin.HealthDrained, admin.HealthDraining, admin.HealthJoining,
	admin.HealthCatchingUp, admin.HealthAlone, admin.HealthDegraded, admin.HealthOK,
}

// Health says how the broker is.
func (e *Engine) Health() admin.Health {
	h := admin.Health{Status: admin.HealthOK, Ready: e.life.ready && !e.life.draining}
	absent := e.Absent()
	if e.life.joined && !e.gate.Bridged() {
		h.AcksWait = e.gate.Shortage()
	}
	switch fault := e.journal.Fault(); {
	case fault != nil:
		h.Status, h.Ready, h.Detail = admin.HealthDiskFault, false, "refusing publishes: "+fault.Error()
	case e.life.drained && e.gate.Bridged():
		h.Status, h.Detail = admin.HealthDrained, "other brokers have all that it held when its clients left, but publishes will wait once it stops: "+e.gate.Shortage()
	case e.life.drained:
		h.Status, h.Detail = admin.HealthDrained, "other brokers have all that it held when its clients left, so it is safe to stop"
	case e.life.draining:
		h.Status, h.Detail = admin.HealthDraining, fmt.Sprintf("clients left: %d; messages that still need copies on other brokers: %d", e.connections(), e.unsafeMessages())
		var left int
		if left, h.MovingRecordings = e.cfg.Archive.Estate(); left > 0 {
			h.Detail += fmt.Sprintf("; %d recordings have yet to move, and aether archive list says why if one cannot", left)
		}
		if len(absent) > 0 {
			h.Detail += " (not in reach: " + strings.Join(absent, ", ") + "; bring those back, or run aether member remove)"
		}
	case e.links.Twin() != nil:
		h.Status, h.Ready, h.Detail = admin.HealthAlone, false, "its peers refuse it: "+e.links.Twin().Message
	case !e.life.joined:
		h.Status, h.Detail = admin.HealthJoining, "looking for its peers"
	case !e.life.ready || e.life.owed > 0 || !e.gossip.Heard():
		h.Status, h.Detail = admin.HealthCatchingUp, fmt.Sprintf("fetching %d messages from its peers", e.life.owed)
	case len(e.links.Links()) == 0 && e.gate.Shortage() == "":
		h.Status, h.Detail = admin.HealthAlone, "it has no peer, so each message has one copy"
	case len(e.links.Links()) == 0:
		h.Status, h.Detail = admin.HealthAlone, "publishes wait: "+e.gate.Shortage()
	case e.gate.Bridged():
		h.Status, h.Detail = admin.HealthDegraded, "publishes will wait once a draining broker stops: "+e.gate.Shortage()
	case e.gate.Shortage() != "":
		h.Status, h.Detail = admin.HealthDegraded, "publishes wait: "+e.gate.Shortage()
	case len(absent) > 0:
		h.Status, h.Detail = admin.HealthDegraded, "not in reach: "+strings.Join(absent, ", ")
	default:
		h.Detail = e.flapping()
	}
	return h
}

// flapping is no reason to be degraded: it lasts well beyond its cause, and whoever
// waits for a healed mesh would wait as long.
func (e *Engine) flapping() string {
	var notes []string
	for _, l := range e.links.Links() {
		if past := e.links.History(l.Peer.Incarnation); past.Flapping() {
			notes = append(notes, fmt.Sprintf("its link to %s broke %d times in %.0f minutes", l.Peer.Name(), past.RecentBreaks, link.FlapWindow.Minutes()))
		}
	}
	return strings.Join(notes, "; ")
}
