package gateway

import (
	"maps"
	"slices"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/subject"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/delivery"
	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/queue"
)

// Delivery is one message for a Door.
type Delivery struct {
	wire.Entry
	Publication frontier.ID
	// Time is the wall clock of whoever made its batch.
	Time time.Time
	// Routes has one route, unless the guest takes OneCopy. A Shared one always comes alone.
	Routes []*Route
	// Early is for OneCopy only: the routes that match, and began after it was published.
	// With those, Routes may be empty.
	Early []*Route
}

// feed brings a guest its messages. All its routes share one subscription, so that it gets
// a publisher's messages in order whichever of them they match.
type feed struct {
	// OneCopy has a message taken once for all the routes that it matches.
	OneCopy bool

	all        fifo.Set[*Route]
	few        []*Route
	trie       *subject.Trie[*Route]
	subscriber *delivery.Subscriber
	live       *delivery.Live

	worker     *queue.Worker
	members    map[uint64]*Route // with those that have ended and have yet to leave
	lastMember uint64
	joining    int
	ledger

	// parcels are the batches that the door has had no room to finish: one of the
	// subscription's at most, and what groups have dealt.
	parcels     []*parcel
	parcelBytes int
}

// parcel is a batch, some way through.
type parcel struct {
	batch    wire.Batch
	messages wire.Messages
	dealtTo  *Route
	// matched are the routes of the present message, and next is the first of them that
	// has yet to get it.
	matched []*Route
	next    int
}

// HasRoom reports whether the door may be given a message.
func (g *Guest) HasRoom() bool {
	return !g.doomed && g.Queued() < g.host.Broker.QueueBytes() && g.door.HasRoom()
}

// Drained goes on with delivery, after the connection or the door has gained room.
func (g *Guest) Drained() {
	g.settleWritten()
	for len(g.parcels) > 0 {
		p := g.parcels[0]
		if !g.unpack(p) {
			return
		}
		g.parcels[0], g.parcels, g.parcelBytes = nil, g.parcels[1:], g.parcelBytes-len(p.batch)
	}
	if g.worker != nil {
		g.worker.Drained()
	}
	if g.subscriber != nil {
		g.subscriber.Drained()
	}
}

// receive takes a batch that is valid only during the call, unless it is large.
func (g *Guest) receive(b wire.Batch, dealtTo *Route) {
	h := g.host
	p := parcel{batch: b, messages: b.Messages(), dealtTo: dealtTo, matched: h.matched[:0]}
	if len(g.parcels) == 0 && g.unpack(&p) {
		h.matched = p.matched
		return
	}
	kept := &parcel{batch: b, dealtTo: dealtTo, matched: slices.Clone(p.matched), next: p.next}
	if len(b) < wire.SharedBytes {
		kept.batch = slices.Clone(b)
	}
	for kept.messages = kept.batch.Messages(); kept.messages.Sequence < p.messages.Sequence; {
		kept.messages.Next()
	}
	g.parcels, g.parcelBytes = append(g.parcels, kept), g.parcelBytes+len(b)
}

// unpack gives the door what it has room for, and reports whether that was all.
func (g *Guest) unpack(p *parcel) bool {
	d, limit := &g.host.delivery, g.host.Broker.QueueBytes()
	d.Publication, d.Time = p.batch.Publication(), p.batch.Time()
	for {
		for p.next < len(p.matched) {
			if g.doomed || g.Queued() >= limit || !g.door.HasRoom() {
				return false
			}
			d.Entry, d.Routes, d.Early = p.messages.Entry, d.Routes[:0], d.Early[:0]
			for more := true; more; more = g.OneCopy && p.next < len(p.matched) {
				d.add(p.matched[p.next])
				p.next++
			}
			if len(d.Routes) > 0 || (g.OneCopy && len(d.Early) > 0) {
				g.delivered += uint64(min(len(d.Routes), 1))
				g.door.Take(d)
			}
		}
		if !p.messages.Next() {
			return true
		}
		switch p.next = 0; {
		case p.dealtTo != nil:
			p.matched = append(p.matched[:0], p.dealtTo)
		case p.messages.NewSubject:
			p.matched = g.Match(p.messages.Subject, p.matched[:0])
		}
	}
}

func (d *Delivery) add(r *Route) {
	switch {
	case r.ended:
	case r.since != nil && d.Sequence <= r.since[d.Publication]:
		d.Early = append(d.Early, r)
	default:
		d.Routes = append(d.Routes, r)
	}
}

// unfinished returns the subscription's parcel, and the last sequence of it that is done with.
func (g *Guest) unfinished() (b wire.Batch, after uint64) {
	for _, p := range g.parcels {
		if p.dealtTo == nil && p.next < len(p.matched) {
			return p.batch, p.messages.Sequence - 1
		} else if p.dealtTo == nil {
			return p.batch, p.messages.Sequence
		}
	}
	return nil, 0
}

// Position is how far the door has been given a publication.
func (g *Guest) Position(id frontier.ID) uint64 {
	if b, after := g.unfinished(); b != nil && b.Publication() == id {
		return after
	}
	if g.live == nil {
		return 0
	}
	return g.live.Position(id)
}

// Cursor is its Position in every publication that matters to its routes.
func (g *Guest) Cursor() (cursor frontier.Frontier) {
	if g.live != nil {
		cursor = g.live.Cursor()
	}
	if b, after := g.unfinished(); b != nil && cursor != nil {
		cursor[b.Publication()] = after
	}
	return cursor
}

// CursorOf is the part of Cursor that some routes need. Its cost does not grow with the other routes.
func (g *Guest) CursorOf(routes []*Route) (cursor frontier.Frontier) {
	if len(routes) == 0 {
		return nil
	}
	for p := range g.host.Journal.Publications() {
		if slices.ContainsFunc(routes, func(r *Route) bool { return slices.ContainsFunc(r.filters, p.Subjects.MayMatch) }) {
			cursor.Advance(p.ID, g.Position(p.ID))
		}
	}
	return cursor
}

// Rewind goes back to a Cursor from any broker, after the routes that are Returning.
func (g *Guest) Rewind(cursor frontier.Frontier) {
	if g.live != nil {
		g.live.Rewind(cursor)
	}
}

// Ahead lists the tops of the publications in which it has yet to be given what there is.
func (g *Guest) Ahead() (tops frontier.Frontier) {
	if g.live != nil {
		tops = g.live.Ahead()
	}
	if b, _ := g.unfinished(); b != nil {
		tops.Advance(b.Publication(), b.Range().Last)
	}
	return tops
}

// Behind reports whether messages are waiting for it.
func (g *Guest) Behind() bool { return len(g.parcels) > 0 || (g.live != nil && g.live.Behind()) }

func (g *Guest) endFeed(returning bool) {
	if g.subscriber != nil {
		g.subscriber.Close()
	}
	for _, member := range slices.Sorted(maps.Keys(g.members)) {
		r := g.members[member]
		g.leave(r, returning && !r.ended)
	}
	g.parcels, g.unwritten = nil, nil
}

// hubSink is Guest as its subscription's sink.
type hubSink struct{ *Guest }

func (g hubSink) HasRoom() bool { return len(g.parcels) == 0 && g.Guest.HasRoom() }

func (g hubSink) Send(f wire.Frame) {
	switch f := f.(type) {
	case *wire.Deliver:
		g.receive(f.Batch, nil)
	case *wire.Gap:
		g.door.Missed(f)
	}
}

// deskSink is Guest as a queue.Sink.
type deskSink struct{ *Guest }

func (g deskSink) Queued() int { return g.parcelBytes }

func (g deskSink) Send(f wire.Frame) {
	switch f := f.(type) {
	case *wire.Deal:
		if r := g.members[f.Member]; r != nil && !r.ended {
			g.receive(f.Batch, r)
		}
	case *wire.Joined:
		if r := g.members[f.Member]; r != nil {
			g.joined(r)
		}
	case *wire.Missed:
		g.door.Missed(&f.Gap)
	case *wire.Dismiss:
		g.Dismiss(&f.Cause)
	}
}
