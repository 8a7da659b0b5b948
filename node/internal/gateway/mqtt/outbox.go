package mqtt

import (
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

const (
	// maxInFlight bounds the messages that a client has yet to acknowledge, if it asks for no less.
	maxInFlight   = 1024
	maxGatedBytes = 256 << 10
	// overflowGatedBytes can be reached only by answers to the client's own requests.
	overflowGatedBytes = 8 * maxGatedBytes
	// maxPacketBytes is the largest that the protocol can frame.
	maxPacketBytes = 1<<28 - 1
)

// outbox is the side of a connection that sends messages.
type outbox struct {
	window, inFlight int
	flights          map[uint16]flight
	lastID           uint16
	lastFlight       uint64
	draining         bool // a call of Drained is on its way

	// gated are packets that wait, in order, until the mesh knows what they commit the
	// session to, or queue groups know their member.
	gated      []gatedPackets
	gatedBytes int
}

type gatedPackets struct {
	data []byte
	// jobs are the messages of shared subscriptions among them that have QoS 0.
	jobs []flight
	// ticket means nothing until saved is true.
	ticket gateway.Ticket
	saved  bool
}

type messageID struct {
	publication frontier.ID
	seq         uint64
}

// stage is what a flight waits for.
type stage uint8

const (
	awaitsPuback stage = iota + 1 // these two equal its QoS
	awaitsPubrec
	awaitsPubcomp
)

// flight is a packet id in use.
type flight struct {
	stage  stage
	serial uint64 // gives their order
	messageID
	// via is a shared subscription, or one that it was sent to as retained. It is nil for a
	// message that the session's cursor brings again.
	via *subscription
	// owed is true of one from an earlier connection that has yet to be sent on this one.
	owed bool
}

// HasRoom implements gateway.Door.
func (c *conn) HasRoom() bool { return c.inFlight < c.window && c.gatedBytes < maxGatedBytes }

// Missed implements gateway.Door. MQTT has no way to say so.
func (c *conn) Missed(gap *wire.Gap) {
	if gap.Reason == wire.GapRetention {
		c.guest.Warn("messages_missed", "retention dropped messages before a client read them")
	}
}

// Take implements gateway.Door.
func (c *conn) Take(d *gateway.Delivery) {
	s, id := c.server, messageID{d.Publication, d.Sequence}
	p, origin := s.unpack(&d.Entry, c.version)
	retained, qos, wanted := p.Retain, byte(0), false
	var shared *subscription
	p.Retain = false
	for _, r := range d.Routes {
		sub, _ := r.Value.(*subscription)
		if r.Shared() {
			shared = sub
		}
		if sub.covers(d.Subject) && (!sub.NoLocal || origin != c.origin) {
			wanted, qos, p.Retain = true, max(qos, sub.QoS), p.Retain || (retained && sub.RetainAsPublished)
			sub.identify(p)
		}
	}
	if retained && shared == nil {
		c.checkRetained(d, wanted)
	}
	p.QoS = min(p.QoS, qos)
	if shared == nil && c.persistent() {
		wanted = c.passes(p, id) && wanted
	}
	if p.Expires && !p.Dup {
		wanted = wanted && age(p, s.host.Clock.Wall().Sub(d.Time))
	}
	f := flight{messageID: id, via: shared}
	switch sent := wanted && c.send(p, f); {
	case shared == nil:
	case !sent:
		c.guest.Settle(shared.route, id.publication, id.seq)
	case p.QoS > 0: // its ack settles it
	case len(c.gated) > 0:
		last := &c.gated[len(c.gated)-1]
		last.jobs = append(last.jobs, f)
	default:
		c.guest.SettleOnceWritten(shared.route, id.publication, id.seq)
	}
}

// age takes the time that a message has waited off its expiry, and reports whether any is left.
func age(p *packet.Publish, waited time.Duration) bool {
	seconds := int64(waited / time.Second)
	if p.Expires && seconds > 0 {
		if seconds >= int64(p.Expiry) {
			return false
		}
		p.Expiry -= uint32(seconds)
	}
	return true
}

// send gives a packet an id unless it has one, and reports whether it is on its way. One that
// is too large for the client is dropped, as the protocol demands.
func (c *conn) send(p *packet.Publish, f flight) bool {
	s := c.server
	if len(p.Topic) > maxTextBytes || len(p.Payload) > maxPacketBytes-s.host.Limits.HeaderBytes-3*maxTextBytes {
		return false
	}
	for used := p.QoS > 0 && p.ID == 0; used; {
		c.lastID = max(c.lastID+1, 1)
		p.ID = c.lastID
		_, used = c.flights[p.ID]
	}
	if s.head = p.AppendHead(s.head[:0], c.version); c.packetBytes > 0 && len(s.head)+len(p.Payload) > int(c.packetBytes) {
		return false
	}
	if p.QoS > 0 {
		f.stage = stage(p.QoS)
		c.launch(p.ID, f)
	}
	// Were its id not saved first, the next broker could use that for another message, which the client would take for this one.
	c.emit(s.head, p.Payload, p.QoS == 2 && c.persistent() && !p.Dup)
	return true
}

func (c *conn) launch(id uint16, f flight) {
	if c.flights == nil {
		c.flights = map[uint16]flight{}
	}
	c.lastFlight++
	if f.serial = c.lastFlight; !f.owed {
		c.inFlight++
		delete(c.owed, f.messageID)
	}
	c.flights[id], c.changed = f, true
}

// acknowledged takes a PUBACK, PUBREC or PUBCOMP. One that fits no flight may be left
// from an earlier connection.
func (c *conn) acknowledged(data []byte) *packet.Error {
	var a packet.Ack
	if err := a.Decode(data, c.version); err != nil {
		return err
	}
	switch f := c.flights[a.ID]; {
	case a.Type == packet.TypePuback && f.stage == awaitsPuback, a.Type == packet.TypePubcomp && f.stage == awaitsPubcomp,
		a.Type == packet.TypePubrec && f.stage == awaitsPubrec && a.Reason >= packet.UnspecifiedError:
		c.land(a.ID, f)
	case a.Type == packet.TypePubrec && f.stage >= awaitsPubrec:
		c.land(a.ID, f)
		c.sendPubrel(a.ID)
	case a.Type == packet.TypePubrec && a.Reason < packet.UnspecifiedError:
		c.emit(c.encode(&packet.Ack{Type: packet.TypePubrel, ID: a.ID, Reason: packet.PacketIdentifierNotFound}), nil, false)
	}
	return nil
}

// sendPubrel saves first: once the client has it, it would take the message again for a new one.
func (c *conn) sendPubrel(id uint16) {
	c.launch(id, flight{stage: awaitsPubcomp})
	c.emit(c.encode(&packet.Ack{Type: packet.TypePubrel, ID: id}), nil, c.persistent())
}

// land frees a packet id.
func (c *conn) land(id uint16, f flight) {
	delete(c.flights, id)
	switch c.changed = true; {
	case f.via != nil && f.via.route.Shared():
		c.guest.Settle(f.via.route, f.publication, f.seq)
	case f.via != nil:
		f.via.retainedInFlight--
	}
	if f.owed {
		delete(c.owed, f.messageID)
		return
	}
	if c.inFlight--; !c.draining && (c.guest.Behind() || c.scans.Len() > 0 || c.mending) {
		c.draining = true // once for all the acks of a read
		c.server.host.Later(func() { c.draining = false; c.Drained() })
	}
}

// emit sends a packet in its turn. With save, that is after the next checkpoint.
func (c *conn) emit(head, payload []byte, save bool) {
	n := len(c.gated)
	if n == 0 && !save {
		c.guest.Send(head, payload)
		return
	}
	if n == 0 || (save && c.gated[n-1].saved) {
		c.gated = append(c.gated, gatedPackets{})
		c.server.host.Later(c.Wake)
	}
	last := &c.gated[len(c.gated)-1]
	last.data = append(append(last.data, head...), payload...)
	c.gatedBytes += len(head) + len(payload)
}

// sendGated has one checkpoint under way at a time, which covers all that gathered during the last.
func (c *conn) sendGated() {
	for len(c.gated) > 0 {
		first := &c.gated[0]
		if !first.saved && c.persistent() {
			c.checkpoint(false)
			first.ticket = c.server.host.Exchange()
		}
		first.saved = true
		if done, _ := first.ticket.Await(c); !done || c.guest.Joining() {
			return
		}
		c.guest.Send(nil, first.data)
		for _, f := range first.jobs {
			c.guest.SettleOnceWritten(f.via.route, f.publication, f.seq)
		}
		c.gatedBytes -= len(first.data)
		c.gated[0], c.gated = gatedPackets{}, c.gated[1:]
	}
}
