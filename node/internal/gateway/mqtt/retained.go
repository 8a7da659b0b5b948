package mqtt

import (
	"strings"

	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/gateway"
)

// scanVisits is how many retained subjects one step may look at, over all connections.
const scanVisits = 1024

// retained is what a connection has yet to get of the retained messages.
type retained struct {
	scans fifo.Set[*scan]
	// outdated has the subjects whose last message to the client may not be the retained one.
	// Publications have no order between them, so two brokers' messages may come either way round.
	outdated *fifo.Set[string]
	mending  bool // a sweep has found some
}

// scan is a subscription's way through the retained subjects. It reads each as it is by
// then, so it holds no memory however slow the client.
type scan struct {
	sub    *subscription
	filter int // which of its route's
	from   string
}

func (c *conn) startScan(sub *subscription) {
	if sub.route.Shared() {
		return
	}
	if sub.scan == nil { // or else it starts over, in the place that it has
		sub.scan = new(scan)
		c.scans.Add(sub.scan)
	}
	*sub.scan, c.changed = scan{sub: sub, filter: len(sub.route.Filters()) - 1}, true
}

// scan sends retained messages while the client has room and the step has time.
func (c *conn) scan() {
	for s := range c.scans.All() {
		for ; s.filter >= 0; s.filter, s.from = s.filter-1, "" {
			if !c.advance(s) {
				return
			}
		}
		s.sub.scan, c.changed = nil, true
		c.scans.Remove(s)
	}
	c.scans = fifo.Set[*scan]{} // an idle connection keeps no map
}

// advance reports whether the scan has come to the end of its filter.
func (c *conn) advance(s *scan) bool {
	server, filter := c.server, s.sub.route.Filters()[s.filter]
	for subject, held := range server.host.RetainedSubjects(filter.Prefix(), s.from) {
		if filter.Literal() && subject != filter.String() {
			break
		}
		if s.from = subject; !c.guest.HasRoom() || !server.spendVisit(c) {
			return false
		}
		if held && filter.Matches(subject) {
			c.sendRetained(server.host.Retained(subject), s.sub)
		}
	}
	return true
}

// spendVisit arranges for a connection to go on in a later step, if this one has had its share.
func (s *Server) spendVisit(c *conn) bool {
	if s.scanBudget--; s.scanBudget >= 0 {
		return true
	}
	if s.starved.Add(c); !s.yielding {
		s.yielding = true
		s.host.Exec.Go(func() {}, func() {
			s.yielding, s.scanBudget = false, scanVisits
			for n := s.starved.Len(); n > 0; n-- {
				if c, ok := s.starved.Pop(); ok {
					c.Drained()
				}
				if s.scanBudget < 0 {
					break
				}
			}
		})
	}
	return false
}

func (c *conn) sendRetained(r gateway.Retained, sub *subscription) {
	if !sub.covers(r.Subject) || !c.guest.User.Reads.Allows(r.Subject) {
		return
	}
	p, _ := c.server.unpack(&r.Entry, c.version)
	p.QoS, p.Retain = min(p.QoS, sub.QoS), true
	if sub.identify(p); !age(p, r.Age) {
		return
	}
	if c.guest.Count(0, 1); c.send(p, flight{via: sub}) && p.QoS > 0 {
		sub.retainedInFlight++
	}
}

// checkRetained is told of each message that was published as retained, and whether the client gets it.
func (c *conn) checkRetained(d *gateway.Delivery, sent bool) {
	isCurrent, known := c.server.host.IsRetained(d.Publication, &d.Entry)
	switch {
	case isCurrent && sent:
		if c.outdated != nil {
			c.outdated.Remove(d.Subject)
		}
	case !known || (!sent && (!isCurrent || len(d.Early) == 0)):
	default: // or it reached this broker only after a subscription had looked for it
		if c.outdated == nil {
			c.outdated = new(fifo.Set[string])
		}
		if !c.outdated.Has(d.Subject) {
			c.outdated.Add(strings.Clone(d.Subject))
		}
	}
}

// mend sends the retained message again wherever the client may have been left with another.
// It waits until the client has caught up, since as a rule the right one is on its way.
func (c *conn) mend() {
	if !c.mending || c.guest.Behind() {
		return
	}
	for c.guest.HasRoom() {
		subject, ok := c.outdated.Pop()
		if !ok {
			c.outdated, c.mending = nil, false
			return
		}
		var best *subscription
		for _, r := range c.guest.Match(subject, nil) {
			if sub, _ := r.Value.(*subscription); !r.Ended() && sub.covers(subject) && sub.RetainHandling != 2 && (best == nil || sub.QoS > best.QoS) {
				best = sub
			}
		}
		if best != nil {
			c.sendRetained(c.server.host.Retained(subject), best)
		}
	}
}
