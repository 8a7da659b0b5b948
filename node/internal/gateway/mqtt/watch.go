package mqtt

import (
	"time"

	"github.com/aether/aether/node/internal/fifo"
)

// A client whose broker has gone gets one and a half keep-alives to connect to another,
// as it may need that long to notice. These bound that.
const minGrace, maxGrace = 5 * time.Second, 5 * time.Minute

// watch has every claim that has not ended.
type watch struct {
	watched   map[string]*watched
	inOrder   fifo.Set[*watched]
	nextWatch time.Duration
}

// watched is a claim, and when something is next due for it.
type watched struct {
	key   string
	phase phase
	holder
	session     uint64
	since, wait time.Duration
}

// review follows each change of a claim.
func (s *Server) review(key string) {
	c, age := s.readClaim(key)
	switch own := s.conns[key]; {
	case own == nil:
	case c.stamp == own.claim.stamp && c.phase == ended && own.claim.will == nil && !own.persistent():
		// Peers took it for gone, and had nothing to do about that. The least step
		// overrides them, and still yields to a connection that came meanwhile.
		own.claim.stamp++
		s.writeClaim(&own.claim, 0)
		c, age = own.claim, 0
	case c.stamp != own.claim.stamp || c.phase != connected || c.holder != own.claim.holder:
		own.superseded(&c, age)
	}
	if old := s.watched[key]; old != nil {
		delete(s.watched, key)
		s.inOrder.Remove(old)
	}
	w := &watched{key: key, phase: c.phase, holder: c.holder, session: c.session, since: s.host.Now() - age, wait: c.expiry}
	switch {
	case c.phase == ended:
		return
	case c.phase == connected:
		w.since, w.wait = s.host.Now(), min(max(c.keepAlive*3/2, minGrace), maxGrace)
	case c.will != nil:
		w.wait = min(c.will.delay, c.expiry)
	}
	s.watched[key] = w
	s.inOrder.Add(w)
}

// attend sends the wills and ends the sessions that are due, where that is this broker's job.
func (s *Server) attend(now time.Duration) {
	h := s.host
	for w := range s.inOrder.All() {
		own := w.phase == connected && w.broker == h.Self.Incarnation && w.boot == h.Boot
		if l := h.Links.To(w.broker); w.phase == connected && ((l != nil && l.Boot == w.boot) || s.conns[w.key] != nil) {
			w.since = s.nextWatch // its broker may last until just before then
		}
		if now-w.since < w.wait || (!own && !h.Chosen(w.key)) {
			continue
		}
		switch c, age := s.readClaim(w.key); {
		case c.phase != w.phase || c.holder != w.holder: // its review is yet to come
		case c.phase == connected:
			s.depart(&c, 0)
		default:
			s.depart(&c, max(age, w.wait))
		}
	}
}
