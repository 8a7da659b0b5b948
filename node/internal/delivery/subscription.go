package delivery

import (
	"math"

	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/seglog"
	"github.com/aether/aether/node/internal/subject"
	"github.com/aether/aether/node/internal/wire"
)

type subscription struct {
	hub     *Hub
	to      *Subscriber
	request wire.Subscribe
	filter  subject.Filter
	credit  int
	closed  bool

	own     map[*flow]uint64 // its position where it is not level
	stale   fifo.Set[*flow]  // of those, the ones that may have something to read
	scan    *journal.Scan
	scanned []*flow
	untold  fifo.Set[*flow]
	expired bool // it has been sent a gap of unknown size, and nothing since
	picks   []int32

	lastCommit uint64
	committing bool
}

func (s *subscription) wholeRange() bool {
	return s.request.Interest.Low == 0 && s.request.Interest.High == math.MaxUint8
}

func (s *subscription) inRange(payload []byte) bool {
	if len(payload) == 0 {
		return s.wholeRange()
	}
	return s.request.Interest.Low <= payload[0] && payload[0] <= s.request.Interest.High
}

// hasRoom also arranges to be pumped again, if only the connection is full.
func (s *subscription) hasRoom() bool {
	if s.credit > 0 && !s.to.sink.HasRoom() {
		s.to.stuck.Add(s)
		return false
	}
	return s.credit > 0
}

// takesLive reports whether the subscription can have a flow's next batch now.
// If it is level and cannot, it drops back to read that batch later. That goes
// for one in mid-scan too, so that new messages do not overtake its backlog.
func (s *subscription) takesLive(f *flow) bool {
	if f.followers.Has(s) {
		return false
	}
	if s.scan == nil && s.stale.Len() == 0 && s.hasRoom() {
		return true
	}
	s.follow(f, f.level)
	return false
}

func (s *subscription) follow(f *flow, at uint64) {
	s.own[f] = at
	s.stale.Add(f)
	f.followers.Add(s)
}

func (s *subscription) unfollow(f *flow) {
	delete(s.own, f)
	s.stale.Remove(f)
	f.followers.Remove(s)
}

// start puts the subscription at a cursor.
func (s *subscription) start(cursor frontier.Frontier) {
	h := s.hub
	s.own = map[*flow]uint64{}
	for p := range h.cfg.Journal.Publications() {
		at, mayMatch := cursor[p.ID], p.Subjects.MayMatch(s.filter)
		if at == 0 && !mayMatch {
			continue
		}
		if f := h.flow(p.ID); at > f.level || (at < f.level && mayMatch) {
			s.follow(f, at)
		}
	}
	for _, id := range cursor.IDs() {
		if h.cfg.Journal.Find(id) == nil && cursor[id] > 0 {
			s.follow(h.flow(id), cursor[id])
		}
	}
	h.all.Add(s)
	h.trie.Add(s.filter, s)
	h.wake(s)
}

func (s *subscription) close() {
	h := s.hub
	s.closed, s.scan = true, nil
	delete(s.to.subscriptions, s.request.Subscription)
	s.to.stuck.Remove(s)
	h.early.Remove(s)
	h.starting.Remove(s)
	h.ready.Remove(s)
	if !h.all.Has(s) {
		return
	}
	h.all.Remove(s)
	h.trie.Remove(s.filter, s)
	for f := range s.own {
		if s.unfollow(f); f.followers.Len() == 0 && h.cfg.Journal.Find(f.id) == nil {
			delete(h.flows, f.id)
		}
	}
}

// pump reads the journal for as long as there is something to read and room.
func (s *subscription) pump() {
	for !s.closed && (s.scan != nil || s.stale.Len() > 0) && s.hasRoom() {
		if s.scan == nil {
			s.plan()
		} else if !s.read() {
			return
		}
	}
}

// plan reports gaps, rejoins the live flow where it can, and starts a scan for
// the rest.
func (s *subscription) plan() {
	var spans []frontier.Span
	for f := range s.stale.Drain() {
		p := s.hub.cfg.Journal.Find(f.id)
		if p == nil {
			continue
		}
		at := s.own[f]
		for gap, reason := p.GapAfter(at); !gap.Empty(); gap, reason = p.GapAfter(at) {
			if at = gap.Last; p.Subjects.MayMatch(s.filter) {
				s.sendGap(&wire.Gap{Publication: f.id, First: gap.First, Last: gap.Last, Reason: reason})
			}
		}
		s.own[f] = at
		if reach := p.Held.Reach(at); reach > at {
			spans = append(spans, frontier.Span{Publication: f.id, Range: frontier.Range{First: at + 1, Last: reach}})
			s.scanned = append(s.scanned, f)
		} else if at == f.level {
			s.unfollow(f)
		}
		if !s.hasRoom() {
			break
		}
	}
	if len(spans) > 0 {
		s.scan = s.hub.cfg.Journal.Scan(spans, s.pump)
	}
}

// read takes one step of the scan, and reports whether another can follow.
func (s *subscription) read() bool {
	b, status := s.scan.Next()
	switch status {
	case seglog.Wait:
		return false
	case seglog.Done:
		for _, f := range s.scanned {
			if f.followers.Has(s) {
				s.stale.Add(f)
				s.untold.Add(f)
			}
		}
		s.scan, s.scanned = nil, nil
	case seglog.Ready:
		f := s.hub.flows[b.Publication()]
		if at, following := s.own[f]; following {
			s.hub.deliver(s, b.Batch, at)
			s.own[f] = b.Range().Last
		}
	}
	return true
}

// expire does not wait for credit: no other broker could send this gap later.
func (s *subscription) expire() {
	if !s.expired {
		s.expired = true
		s.sendGap(&wire.Gap{Reason: wire.GapExpired})
	}
}

func (s *subscription) sendGap(gap *wire.Gap) {
	gap.Subscription = s.request.Subscription
	s.hub.Gaps[gap.Reason]++
	s.credit -= gap.Cost()
	s.to.sink.Send(gap)
}

func (s *subscription) position(f *flow) uint64 {
	if at, following := s.own[f]; following {
		return at
	}
	return f.level
}

func (s *subscription) tellProgress() {
	if s.untold.Len() == 0 || !s.hasRoom() {
		return
	}
	progress := wire.Progress{Subscription: s.request.Subscription, Cursor: frontier.Frontier{}}
	for f := range s.untold.Drain() {
		// Zero is news only of a publication that has been forgotten.
		if at := s.position(f); at > 0 || s.hub.flows[f.id] == nil {
			progress.Cursor[f.id] = at
		}
	}
	s.credit -= progress.Cost()
	s.to.sink.Send(&progress)
}
