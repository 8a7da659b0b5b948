// Package gossip brings every message to every broker. Push sends each new
// batch down a tree, which makes it fast. Repair compares holdings and fetches
// the difference, which makes it certain: repair alone would be enough.
//
// Frames and ticks go in, and frames come out through links' queues. It never
// blocks and reads no clock. It imports journal, link and what is beneath them.
package gossip

import (
	"slices"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/link"
)

// Config describes one broker's gossip. Every field is required.
type Config struct {
	Self        wire.Member
	Journal     *journal.Journal
	Fanout, TTL int
	GapWait     time.Duration
	// AllLinked reports whether every broker of the roster is in reach.
	AllLinked func() bool
	// Unacquainted reports whether the broker has yet to meet the mesh that it was
	// told to join, and so has no grounds to call anything lost.
	Unacquainted func() bool
}

// Counters count the batches that came from peers.
type Counters struct{ Pushed, Repaired, Duplicates uint64 }

// Gossip is one broker's gossip. It is not safe for concurrent use.
type Gossip struct {
	Counters
	cfg   Config
	now   time.Duration
	peers []*peer
	epoch uint64 // changes whenever trees must be planned again

	topics    map[frontier.ID]*topic
	changed   fifo.Set[*topic] // to advertise at the next tick
	watched   fifo.Set[*topic] // to advertise to watchers when the step ends
	lacking   fifo.Set[*topic] // something is missing and not yet passed
	unplanned fifo.Set[*topic] // to consider for a fetch when the step ends

	fetches   []*fetch
	lastFetch uint64
	nextGaps  time.Duration
	// orphaned is what peers still owed when their links were lost.
	orphaned map[frontier.ID]frontier.Set

	// These frames are kept so that sending one allocates nothing.
	pushing wire.Push
	telling wire.Holdings
}

// peer is the state of one link.
type peer struct {
	*link.Link
	untold   fifo.Set[*topic]
	told     bool // it has been sent a full advertisement
	heard    bool // it has sent one
	owed     map[*topic]frontier.Set
	serving  []*service
	late     bool // it kept an ack or a fetch waiting, so others go first
	lateAt   time.Duration
	patience time.Duration // for its fetches
	overrun  bool          // its queue filled up, so it lives on repair
	unpushed fifo.Set[*topic]
}

// topic is what gossip keeps for one publication.
type topic struct {
	id       frontier.ID
	holdings map[*peer]*wire.Holding
	watchers []watcher
	route    route

	asked     frontier.Set
	pushedAt  time.Duration
	lackingAt time.Duration
	pusher    *peer
	// The top was ripe a whole pushGrace ago, and ripening at ripeningAt.
	ripe, ripening uint64
	ripeningAt     time.Duration
	doubts         []doubt
}

// New starts with no peers, and observes the journal.
func New(cfg Config) *Gossip {
	g := &Gossip{cfg: cfg, topics: map[frontier.ID]*topic{}, epoch: 1}
	cfg.Journal.Observe(observer{g})
	for p := range cfg.Journal.Publications() {
		g.reconsider(g.topic(p.ID), p)
	}
	return g
}

func (g *Gossip) topic(id frontier.ID) *topic {
	t := g.topics[id]
	if t == nil {
		t = &topic{id: id, holdings: map[*peer]*wire.Holding{}, pushedAt: g.now - pushGrace}
		g.topics[id] = t
	}
	return t
}

// release drops a topic that nothing refers to.
func (g *Gossip) release(t *topic) {
	if g.cfg.Journal.Find(t.id) == nil && len(t.watchers) == 0 && t.route.users == 0 {
		delete(g.topics, t.id)
	}
}

func (g *Gossip) peerOf(id wire.Incarnation) *peer {
	for _, p := range g.peers {
		if p.Peer.Incarnation == id {
			return p
		}
	}
	return nil
}

// Opened starts a full advertisement on a new link.
func (g *Gossip) Opened(l *link.Link) {
	p := &peer{Link: l, owed: map[*topic]frontier.Set{}, patience: minFetchPatience}
	g.peers = append(g.peers, p)
	g.epoch++
	for pub := range g.cfg.Journal.Publications() {
		p.untold.Add(g.topic(pub.ID))
	}
	g.advertise(p)
}

// Restated plans trees again, since a peer's fitness as a copy has changed.
func (g *Gossip) Restated() { g.epoch++ }

// Lost forgets all that a peer said: after power loss it may hold less.
func (g *Gossip) Lost(l *link.Link) {
	p := g.peerOf(l.Peer.Incarnation)
	g.peers = slices.DeleteFunc(slices.Clone(g.peers), func(other *peer) bool { return other == p })
	g.epoch++
	p.serving = nil
	g.inherit(p)
	for _, f := range slices.Clone(g.fetches) {
		if f.from == p {
			g.endFetch(f)
		}
	}
	for _, t := range g.topics {
		if delete(t.holdings, p); t.pusher == p {
			t.pusher = nil
		}
		t.watchers = slices.DeleteFunc(t.watchers, func(w watcher) bool { return w.peer == p })
		g.release(t)
	}
}

// Received handles a frame, and reports whether it was one of gossip's.
func (g *Gossip) Received(l *link.Link, f wire.Frame) bool {
	p := g.peerOf(l.Peer.Incarnation)
	switch f := f.(type) {
	case *wire.Push:
		g.pushed(p, f)
	case *wire.Holdings:
		g.advertised(p, f)
	case *wire.Watch:
		g.watch(p, f)
	case *wire.Fetch:
		g.fetchRequested(p, f)
	case *wire.Repair:
		g.repaired(p, f)
	case *wire.Fetched:
		g.fetched(p, f)
	default:
		return false
	}
	return true
}

// Drained uses the room that a link's queue has gained.
func (g *Gossip) Drained(l *link.Link) {
	p := g.peerOf(l.Peer.Incarnation)
	g.advertise(p)
	g.serve(p)
}

// Flush ends a step.
func (g *Gossip) Flush() {
	for t := range g.watched.Drain() {
		g.tellWatchers(t)
	}
	g.planFetches()
}

// Tick takes the time, which must not count spells in which the process was frozen.
func (g *Gossip) Tick(now time.Duration) {
	g.now = now
	for t := range g.changed.Drain() {
		for _, p := range g.peers {
			p.untold.Add(t)
		}
	}
	for _, p := range g.peers {
		if p.late && now-p.lateAt >= lateFor {
			p.late = false
			g.epoch++
		}
		g.Drained(p.Link)
	}
	g.expireFetches()
	for t := range g.lacking.All() {
		if now-t.ripeningAt >= pushGrace {
			t.ripe, t.ripening, t.ripeningAt = t.ripening, g.cfg.Journal.Find(t.id).Top, now
		}
		g.unplanned.Add(t)
	}
	g.judgeGaps()
}

// Settled reports whether there is nothing to advertise, fetch or wait for.
func (g *Gossip) Settled() bool { return g.changed.Len()+g.lacking.Len()+len(g.fetches) == 0 }

// store takes a peer's batch into the journal, and reports whether it fits there.
// A conflict is a publisher's fault, and the copy that came first stays.
func (g *Gossip) store(b wire.Batch, age time.Duration) (fits bool) {
	added, err := g.cfg.Journal.Append(b, age)
	if !added {
		g.Duplicates++
	}
	return err == nil
}

// observer is Gossip as a journal.Observer.
type observer struct{ *Gossip }

func (g observer) Appended(p *journal.Publication, _ wire.Batch) {
	for _, w := range g.topic(p.ID).watchers {
		if w.level == wire.Durable {
			g.cfg.Journal.WantSync()
		}
	}
}

func (g observer) Changed(p *journal.Publication) {
	t := g.topic(p.ID)
	g.changed.Add(t)
	if len(t.watchers) > 0 {
		g.watched.Add(t)
	}
	g.reconsider(t, p)
}

func (g observer) Forgot(p *journal.Publication) {
	t := g.topic(p.ID)
	g.lacking.Remove(t)
	g.release(t)
}
