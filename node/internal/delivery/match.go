package delivery

import "github.com/aether/aether/node/internal/wire"

// matcher is scratch space for sharing a batch out, so that this allocates
// nothing once it has warmed up.
type matcher struct {
	entries []wire.Entry
	matches []*subscription
	touched []*subscription
	builder wire.Builder
	frame   wire.Deliver
}

// dispatch gives the next batch of a flow to the subscriptions that are level.
func (h *Hub) dispatch(f *flow, b wire.Batch) {
	m := b.Messages()
	if b.Uniform() {
		m.Next()
		h.matches = h.trie.Match(m.Subject, h.matches[:0])
		for _, s := range h.matches {
			if s.takesLive(f) {
				h.deliver(s, b, f.level)
			}
		}
		return
	}
	h.entries, h.touched = h.entries[:0], h.touched[:0]
	for m.Next() {
		if m.NewSubject {
			h.matches = h.trie.Match(m.Subject, h.matches[:0])
		}
		for _, s := range h.matches {
			if !s.inRange(m.Payload) {
				continue
			}
			if len(s.picks) == 0 {
				h.touched = append(h.touched, s)
			}
			s.picks = append(s.picks, int32(len(h.entries)))
		}
		h.entries = append(h.entries, m.Entry)
	}
	for _, s := range h.touched {
		if s.takesLive(f) {
			h.sendPicks(s, b)
		}
		s.picks = s.picks[:0]
	}
}

// deliver sends the messages of a batch that come after a sequence and match.
func (h *Hub) deliver(s *subscription, b wire.Batch, after uint64) {
	m, r := b.Messages(), b.Range()
	if b.Uniform() && s.wholeRange() && after < r.First {
		if m.Next(); s.filter.Matches(m.Subject) {
			h.send(s, b, r.Count())
		}
		return
	}
	h.entries = h.entries[:0]
	for matches := false; m.Next(); {
		if m.NewSubject {
			matches = s.filter.Matches(m.Subject)
		}
		if matches && m.Sequence > after && s.inRange(m.Payload) {
			s.picks = append(s.picks, int32(len(h.entries)))
			h.entries = append(h.entries, m.Entry)
		}
	}
	if len(s.picks) > 0 {
		h.sendPicks(s, b)
		s.picks = s.picks[:0]
	}
}

// sendPicks sends the batch itself if all of it was picked.
func (h *Hub) sendPicks(s *subscription, b wire.Batch) {
	count := uint64(len(s.picks))
	if count < b.Range().Count() {
		for _, i := range s.picks {
			h.builder.Add(&h.entries[i])
		}
		b = h.builder.Finish(b.Publication(), b.Time())
	}
	h.send(s, b, count)
}

func (h *Hub) send(s *subscription, b wire.Batch, messages uint64) {
	h.Delivered += messages
	s.to.Delivered += messages
	h.frame = wire.Deliver{Subscription: s.request.Subscription, Batch: b}
	s.credit, s.expired = s.credit-h.frame.Cost(), false
	s.to.sink.Send(&h.frame)
	h.frame.Batch = nil
}
