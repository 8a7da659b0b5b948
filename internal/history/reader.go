package history

import "math"

// Rules says what a reader subscribed to, and which gaps it may be given. Every
// reader begins at the start.
type Rules struct {
	// Wants picks the messages that its filter matches. Nil means all.
	Wants func(Message) bool
	// Retention lets it hear that acked messages were dropped by retention.
	Retention bool
	// CutOff lets it hear that they are out of reach, as it may when their
	// brokers are away for longer than gap_wait.
	CutOff bool
	// Audit marks one that reads all from a single broker of the healed mesh.
	// What any such reader gets, acked or not, they all must.
	Audit bool
}

// Reader is one subscription.
type Reader struct {
	checker *Checker
	name    string
	rules   Rules
	seen    map[Publication]*progress
	// expired is true once it has heard of a gap of unknown size.
	expired bool
}

type progress struct {
	// at is the last sequence of this run of the subscriber, and reached that of any.
	at, reached          uint64
	got, excused, denied set
}

// Reader adds one. It must hear of all that its subscription gives, in order.
func (c *Checker) Reader(name string, rules Rules) *Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &Reader{checker: c, name: name, rules: rules, seen: map[Publication]*progress{}}
	c.readers = append(c.readers, r)
	return r
}

func (r *Reader) progress(id Publication) *progress {
	if r.seen[id] == nil {
		r.seen[id] = new(progress)
	}
	return r.seen[id]
}

// Got records a message.
func (r *Reader) Got(id Publication, sequence uint64, payload []byte) {
	m, intact := Parse(payload)
	c := r.checker
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case !intact || !c.identify(id, sequence, m):
		c.found.add(Corrupt, 1, "%s got other bytes as %s:%d than were sent", r.name, id, sequence)
	case r.rules.Wants != nil && !r.rules.Wants(m):
		c.found.add(Corrupt, 1, "%s got %s:%d, which its filter does not match", r.name, id, sequence)
	}
	if from, ok := r.advance(id, span{sequence, sequence}); ok {
		r.progress(id).got.add(span{from, sequence})
	}
}

// Gap records one. Its reason is retention, lost, or expired with no range.
func (r *Reader) Gap(id Publication, first, last uint64, reason string) {
	r.checker.mu.Lock()
	defer r.checker.mu.Unlock()
	if reason == "expired" {
		if r.expired = true; !r.rules.Retention {
			r.checker.found.add(Lost, 1, "%s was told that its cursor has expired", r.name)
		}
		return
	}
	from, ok := r.advance(id, span{first, last})
	p := r.progress(id)
	if ok && from < first {
		p.got.add(span{from, first - 1})
	}
	if reason == "retention" && r.rules.Retention || reason == "lost" && r.rules.CutOff {
		p.excused.add(span{first, last})
	} else {
		p.denied.add(span{first, last})
	}
}

// advance checks the order, and returns where the stretch that it has now dealt
// with begins. That takes in what its filter passed over.
func (r *Reader) advance(id Publication, s span) (from uint64, inOrder bool) {
	c, p := r.checker, r.progress(id)
	switch {
	case s.first <= p.at && p.got.has(s.first):
		c.found.add(Duplicate, 1, "%s was given %s:%d again", r.name, id, s.first)
		return 0, false
	case s.first <= p.at:
		c.found.add(OutOfOrder, 1, "%s was given %s:%d after %d", r.name, id, s.first, p.at)
		return 0, false
	}
	from = s.first
	if s.first > p.reached+1 {
		skipped := r.wanted(c.publication(id), set{{p.reached + 1, s.first - 1}})
		switch {
		case len(skipped) == 0:
			from = p.reached + 1
		case !r.expired:
			c.found.add(UnreportedGap, 1, "%s went from %s:%d to %d with no word", r.name, id, p.reached, s.first)
		}
	}
	p.at, p.reached = s.last, max(p.reached, s.last)
	return from, true
}

// Restart is for a durable subscription that starts again, and so may be given
// again what it had not committed. It must still skip nothing.
func (r *Reader) Restart() {
	r.checker.mu.Lock()
	defer r.checker.mu.Unlock()
	for _, p := range r.seen {
		p.at = 0
	}
}

// wanted keeps the sequences that match its filter. Of a publication whose
// numbers nobody has seen yet, a filtered reader is taken to want none.
func (r *Reader) wanted(p *publication, all set) (matching set) {
	if r.rules.Wants == nil {
		return all
	}
	for i := 0; i < len(all) && p.origin != nil; i++ {
		for sequence := all[i].first; sequence <= all[i].last; sequence++ {
			if r.rules.Wants(Message{p.origin.writer, sequence + p.origin.offset}) {
				matching.add(span{sequence, sequence})
			}
		}
	}
	return matching
}

// awaited is the acked messages that lie ahead of it.
func (r *Reader) awaited(id Publication, p *publication) set {
	if r.expired {
		return nil
	}
	return r.wanted(p, p.acked.minus(set{{0, r.progress(id).reached}}))
}

// missed is the acked messages that it has gone past with no good reason.
func (r *Reader) missed(id Publication, p *publication) set {
	seen := r.progress(id)
	behind := p.acked.minus(set{{seen.reached + 1, math.MaxUint64}})
	if r.expired {
		behind = behind.minus(behind.minus(seen.denied))
	}
	return r.wanted(p, behind.minus(seen.got).minus(seen.excused))
}

// circumstances tells messages that were out of a reader's reach from ones that are gone.
func (r *Reader) circumstances(id Publication, missed, held set) (text string) {
	if len(missed.minus(r.progress(id).denied)) == 0 {
		text = ", which was reported as a gap"
	}
	if len(missed.minus(held)) == 0 {
		text += ", though a broker has them"
	}
	return text
}

// lacks is those of some messages that it has neither got nor been excused.
func (r *Reader) lacks(id Publication, messages set) set {
	return messages.minus(r.progress(id).got).minus(r.progress(id).excused)
}
