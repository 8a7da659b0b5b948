// Package delivery gives subscribers their messages, each once and in its
// publication's order.
//
// A subscription is level in most publications: it stands where the live flow
// does, and new batches reach it through the subject trie. Wherever it is not,
// it has a position of its own and reads the journal from there until it is
// level again. Replay, late joining, failover and slow readers are all that.
//
// It imports journal, table, subject and what is beneath them.
package delivery

import (
	"time"

	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/subject"
	"github.com/aether/aether/node/internal/table"
	"github.com/aether/aether/node/internal/wire"
)

const progressInterval = time.Second

// Config describes a broker's delivery. Every field is required.
type Config struct {
	Journal          *journal.Journal
	Table            *table.Table
	Limits           subject.Limits
	MaxSubscriptions int // on one connection
	ForgetAfter      time.Duration
}

// Hub delivers for all of a broker's clients. It is not safe for concurrent use.
type Hub struct {
	// Delivered counts the messages sent to subscribers.
	Delivered uint64

	cfg    Config
	flows  map[frontier.ID]*flow
	trie   subject.Trie[*subscription]
	all    fifo.Set[*subscription] // those that have started
	ready  fifo.Set[*subscription] // to pump when the step ends
	joined bool
	early  fifo.Set[*subscription] // wait for the broker to join

	moved        fifo.Set[*flow] // since the last progress frames
	nextProgress time.Duration

	matcher
}

// flow is the live edge of one publication.
type flow struct {
	id frontier.ID
	// level is where every subscription stands, apart from the followers.
	level     uint64
	followers fifo.Set[*subscription]
}

// New makes a hub that observes the journal.
func New(cfg Config) *Hub {
	h := &Hub{cfg: cfg, flows: map[frontier.ID]*flow{}}
	for p := range cfg.Journal.Publications() {
		h.flow(p.ID).level = p.Settled(0)
	}
	cfg.Journal.Observe(observer{h})
	return h
}

func (h *Hub) flow(id frontier.ID) *flow {
	f := h.flows[id]
	if f == nil {
		f = &flow{id: id}
		h.flows[id] = f
	}
	return f
}

// Join says that the broker has heard its peers, and so knows what "now" is
// and which durable subscriptions there are.
func (h *Hub) Join() {
	h.joined = true
	for s := range h.early.Drain() {
		s.resolve()
	}
}

// Flush ends a step: subscriptions that are behind get what they have room for.
func (h *Hub) Flush() {
	for s := range h.ready.Drain() {
		s.pump()
	}
}

// Tick takes the time, and now and then tells subscribers how far they have
// come through messages that did not match.
func (h *Hub) Tick(now time.Duration) {
	if now < h.nextProgress {
		return
	}
	h.nextProgress = now + progressInterval
	for f := range h.moved.Drain() {
		p := h.cfg.Journal.Find(f.id)
		for s := range h.all.All() {
			if p == nil || p.Subjects.MayMatch(s.filter) {
				s.untold.Add(f)
			}
		}
	}
	for s := range h.all.All() {
		s.tellProgress()
	}
}

// observer is Hub as a journal.Observer.
type observer struct{ *Hub }

func (h observer) Appended(p *journal.Publication, b wire.Batch) {
	f, r := h.flow(p.ID), b.Range()
	if r.First != f.level+1 {
		return
	}
	if h.trie.Len() > 0 {
		h.dispatch(f, b)
		h.moved.Add(f)
	}
	f.level = r.Last
}

// Changed moves the live edge over whatever did not arrive in order: a filled
// hole, a gap, a raised floor. Those who may care stay behind to read it.
func (h observer) Changed(p *journal.Publication) {
	f := h.flow(p.ID)
	if level := p.Settled(f.level); level > f.level {
		for s := range h.all.All() {
			if !f.followers.Has(s) && p.Subjects.MayMatch(s.filter) {
				s.follow(f, f.level)
			}
		}
		f.level = level
	}
	for s := range f.followers.All() {
		s.stale.Add(f)
		h.wake(s)
	}
}

func (h *Hub) wake(s *subscription) {
	if s.credit > 0 {
		h.ready.Add(s)
	}
}

func (h observer) Forgot(p *journal.Publication) {
	f := h.flow(p.ID)
	for s := range f.followers.All() {
		if s.own[f] < p.Top { // it never had the room to hear of the gap
			s.expired = true
			h.wake(s)
		}
		s.unfollow(f)
	}
	delete(h.flows, p.ID)
	f.level = 0
	h.moved.Add(f)
	h.cfg.Table.Forget(p.ID)
}
