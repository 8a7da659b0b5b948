package mqtt

import (
	"strings"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

// subscriptions are those of one connection.
type subscriptions struct {
	byFilter map[string]*subscription
	// noLocal counts those that do not want the client's own messages, which then carry origin.
	noLocal int
	origin  string
}

type subscription struct {
	packet.Subscription
	id    uint32
	since frontier.Frontier // its route's, which the session's cursor may lie before
	route *gateway.Route

	scan             *scan // nil once it has had what is retained
	retainedInFlight int
}

// Code leaves out the filter, which is in the key.
func (s *subscription) Code(c *codec.Coder) {
	codec.Uint(c, &s.QoS)
	codec.Bool(c, &s.NoLocal)
	codec.Bool(c, &s.RetainAsPublished)
	codec.Uint(c, &s.RetainHandling)
	if codec.Uint(c, &s.id); c.More() {
		s.since.Code(c)
	}
}

// covers holds the rule that a wildcard cannot stand for a first level that starts with $.
func (s *subscription) covers(subject string) bool {
	return subject[0] != '$' || s.route.Filters()[0].Prefix() != ""
}

// identify spares the filters of one SUBSCRIBE a repeat of their id, which libmosquitto 2.0 would refuse.
func (s *subscription) identify(p *packet.Publish) {
	if n := len(p.SubscriptionIDs); s.id != 0 && (n == 0 || p.SubscriptionIDs[n-1] != s.id) {
		p.SubscriptionIDs = append(p.SubscriptionIDs, s.id)
	}
}

func (c *conn) subscribe(data []byte) *packet.Error {
	var request packet.Subscribe
	if err := request.Decode(data, c.version); err != nil {
		return err
	}
	suback := packet.Suback{Type: packet.TypeSuback, ID: request.ID}
	for _, options := range request.Filters {
		if _, _, err := parseFilter(options.Filter); err != nil && c.version != packet.V5 {
			return packet.Errorf(packet.MalformedPacket, "%v", err)
		}
		isNew := c.byFilter[options.Filter] == nil
		sub, err := c.add(subscription{Subscription: options, id: request.SubscriptionID}, false)
		if err != nil {
			if suback.Reasons = append(suback.Reasons, err.Reason); c.wantsProblem && suback.Problem == "" {
				suback.Problem = c.problem(err.Message, len(request.Filters))
			}
			continue
		}
		suback.Reasons = append(suback.Reasons, packet.Reason(options.QoS))
		if c.noteFilter(sub.Filter); options.RetainHandling == 0 || (options.RetainHandling == 1 && isNew) {
			c.startScan(sub)
		}
	}
	c.emit(c.encode(&suback), nil, c.persistent() || c.guest.Joining())
	c.scan()
	return nil
}

// add makes a subscription, or changes the options of the one that has its filter.
func (c *conn) add(wanted subscription, returning bool) (*subscription, *packet.Error) {
	sub := c.byFilter[wanted.Filter]
	if sub == nil {
		sub = &subscription{Subscription: packet.Subscription{Filter: strings.Clone(wanted.Filter)}}
		group, pattern, bad := parseFilter(sub.Filter)
		if bad != nil {
			return nil, packet.Errorf(packet.TopicFilterInvalid, "%v", bad)
		}
		if c.persistent() && !returning && c.server.full() {
			return nil, errFull
		}
		interest := gateway.Interest{Filter: pattern, Parent: true, Group: group, Window: c.windowAt(wanted.QoS), Returning: returning, Since: wanted.since}
		route, err := c.guest.Subscribe(interest, sub)
		if err != nil {
			return nil, translate(err)
		}
		if c.byFilter == nil {
			c.byFilter = map[string]*subscription{}
		}
		sub.route, sub.since, c.byFilter[sub.Filter] = route, route.Since(), sub
	} else if sub.route.Shared() && sub.QoS != wanted.QoS {
		c.guest.Resize(sub.route, c.windowAt(wanted.QoS))
	}
	c.countNoLocal(sub, -1)
	wanted.Filter = sub.Filter
	sub.Subscription, sub.id = wanted.Subscription, wanted.id
	c.countNoLocal(sub, +1)
	return sub, nil
}

// windowAt is that of a shared subscription. Receive Maximum does not count messages of QoS 0.
func (c *conn) windowAt(qos byte) int {
	if qos == 0 {
		return gateway.WriteWindow
	}
	return c.window
}

func (c *conn) countNoLocal(sub *subscription, sign int) {
	if sub.NoLocal {
		c.noLocal += sign
	}
}

func (c *conn) unsubscribe(data []byte) *packet.Error {
	var request packet.Unsubscribe
	if err := request.Decode(data, c.version); err != nil {
		return err
	}
	c.server.host.Seal()
	unsuback := packet.Suback{Type: packet.TypeUnsuback, ID: request.ID}
	for _, filter := range request.Filters {
		reason := packet.NoSubscriptionExisted
		if sub := c.byFilter[filter]; sub != nil {
			reason = packet.Success
			delete(c.byFilter, filter)
			c.countNoLocal(sub, -1)
			c.scans.Remove(sub.scan)
			c.guest.Unsubscribe(sub.route)
			c.noteFilter(sub.Filter)
		}
		unsuback.Reasons = append(unsuback.Reasons, reason)
	}
	c.emit(c.encode(&unsuback), nil, c.persistent())
	return nil
}
