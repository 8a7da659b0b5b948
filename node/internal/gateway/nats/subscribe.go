package nats

import (
	"fmt"
	"strings"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
)

type subscription struct {
	id    string
	route *gateway.Route
	// literal is the subject as the client spelled it, if it has no wildcard.
	literal string
	// It ends once it has delivered limit messages, unless that is zero.
	delivered, limit int64
	// until is set while it is leaving: it gets only what had been published by its UNSUB.
	until frontier.Frontier
}

func subscriptionOf(r *gateway.Route) *subscription {
	s, _ := r.Value.(*subscription)
	return s
}

func (c *conn) subscribe(o *op) {
	if old := c.subscriptions[o.sid]; old != nil && old.until == nil {
		c.acknowledge() // nats-server keeps the first
		return
	} else if old != nil {
		c.end(old)
	}
	if len(c.subscriptions) >= c.server.host.MaxSubscriptions {
		if oldest, ok := c.leaving.Pop(); ok {
			c.end(oldest)
		}
	}
	defer c.pong()
	filter, hasEmpty := subjectIn(o.subject, true)
	if hasEmpty {
		c.complain(wordsBadFilter)
		return
	}
	s := &subscription{id: strings.Clone(o.sid)}
	if !hasWildcard(o.subject) {
		s.literal = strings.Clone(o.subject)
	}
	var err *wire.Error
	s.route, err = c.guest.Subscribe(gateway.Interest{Filter: strings.Clone(filter), Group: strings.Clone(o.queue), Window: gateway.WriteWindow}, s)
	if err != nil {
		c.refuseSubscription(o, err)
		return
	}
	if c.subscriptions == nil {
		c.subscriptions = map[string]*subscription{}
	}
	if c.subscriptions[s.id] = s; s.route.Shared() {
		c.members++
	}
	c.acknowledge()
}

func (c *conn) refuseSubscription(o *op, err *wire.Error) {
	words := wordsBadFilter
	switch {
	case err.Reason == wire.CodeDenied && o.queue != "":
		words = fmt.Sprintf("%s for Subscription to %q using queue %q", wordsDenied, o.subject, o.queue)
	case err.Reason == wire.CodeDenied:
		words = fmt.Sprintf("%s for Subscription to %q", wordsDenied, o.subject)
	case err.Reason == wire.CodeLimit:
		words = wordsSubscriptions
	}
	if err.Reason != wire.CodeDenied { // which the guest has logged
		c.guest.Warn("subscription_refused", "refused a NATS subscription: "+err.Message)
	}
	c.complain(words)
}

func (c *conn) unsubscribe(o *op) {
	c.server.host.Seal()
	switch s := c.subscriptions[o.sid]; {
	case s == nil || s.until != nil:
	case o.count > s.delivered:
		s.limit = o.count
	case !s.route.Shared() && c.guest.Behind():
		// nats-server would have had these messages in the connection's buffer by now.
		if s.until = c.guest.Ahead(); s.until != nil {
			c.leaving.Add(s)
			break
		}
		fallthrough
	default:
		c.end(s)
	}
	c.acknowledge()
}

func (c *conn) end(s *subscription) {
	if s.route.Shared() {
		c.members--
	}
	delete(c.subscriptions, s.id)
	c.leaving.Remove(s)
	c.guest.Unsubscribe(s.route)
}

// finishLeaving looks only at the oldest, since later ones have further to go.
func (c *conn) finishLeaving() {
	if c.leaving.Len() > 0 {
		for s := range c.leaving.All() {
			if !c.reached(s.until) {
				return
			}
			c.end(s)
		}
	}
	c.pong()
}

func (c *conn) reached(tops frontier.Frontier) bool {
	if !c.guest.Behind() {
		return true // the rest is missing, and may be for long
	}
	for id, top := range tops {
		if c.guest.Position(id) < top {
			return false
		}
	}
	return true
}
