package mqtt

import (
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

const (
	// receiveMaximum is how many publishes a client may have unanswered.
	receiveMaximum = 1024
	maxAliases     = 64
	// receiptLife is how long after a QoS 2 publish any broker knows a repeat of it.
	receiptLife = time.Hour
)

// errAstray is no fault: the connection is paused, and the packet is to be taken again.
var errAstray = packet.Errorf(packet.ServerBusy, "the message is a repeat of one that has yet to reach this broker")

// inbox is the side of a connection that takes publishes.
type inbox struct {
	answers    []answer // in the order in which they must go
	unacked    int      // the PUBACKs among those
	unreleased map[uint16]struct{}
	aliases    map[uint16]string
	// A client repeats its publishes as its session resumes. Until patientUntil, one whose
	// receipt has come here ahead of its message waits for that, and astray is then true.
	patientUntil time.Duration
	astray       bool
}

// answer is an ack that waits for its ticket.
type answer struct {
	packet.Ack
	ticket gateway.Ticket
}

func (c *conn) publish(data []byte) *packet.Error {
	p := &c.server.in
	if err := p.Decode(data, c.version); err != nil {
		return err
	}
	if err := c.resolveAlias(p); err != nil {
		return err
	}
	a := answer{Ack: packet.Ack{Type: packet.TypePuback, ID: p.ID}}
	if p.QoS == 2 {
		a.Type = packet.TypePubrec
		if _, repeated := c.unreleased[p.ID]; repeated {
			c.answer(a)
			return nil
		}
	}
	if p.QoS > 0 && c.version == packet.V5 && c.unacked+len(c.unreleased) >= receiveMaximum {
		return packet.Errorf(packet.ReceiveMaximumExceeded, "a client can have %d publishes unanswered", receiveMaximum)
	}
	var refusal *packet.Error
	switch a.ticket, refusal = c.admit(p); {
	case refusal == nil && p.QoS == 2:
		if c.unreleased == nil {
			c.unreleased = map[uint16]struct{}{}
		}
		c.unreleased[p.ID] = struct{}{}
	case refusal == nil:
	case refusal == errAstray:
		c.astray = true
		c.guest.Pause()
		return refusal
	case refusal.Reason == packet.PacketTooLarge || (p.QoS > 0 && c.version != packet.V5):
		return refusal // in 3.1.1 an ack would say that the message is safe
	default:
		if a.Reason = refusal.Reason; refusal.Reason != packet.NotAuthorized { // which has been logged
			c.guest.Warn("publish_refused", refusal.Message)
		}
		if c.wantsProblem {
			a.Problem = c.problem(refusal.Message, 0)
		}
	}
	if p.QoS > 0 {
		c.answer(a)
	}
	return nil
}

func (c *conn) resolveAlias(p *packet.Publish) *packet.Error {
	switch {
	case p.Alias == 0:
	case p.Alias > maxAliases:
		return packet.Errorf(packet.TopicAliasInvalid, "topic aliases go up to %d, and this one is %d", maxAliases, p.Alias)
	case p.Topic == "":
		if p.Topic = c.aliases[p.Alias]; p.Topic == "" {
			return packet.Errorf(packet.ProtocolError, "the topic alias %d has not been given a topic", p.Alias)
		}
	case len(p.Topic) > c.server.host.Limits.Subject.Bytes:
		return packet.Errorf(packet.TopicNameInvalid, "a topic can have %d bytes", c.server.host.Limits.Subject.Bytes)
	case c.aliases == nil:
		c.aliases = map[uint16]string{p.Alias: strings.Clone(p.Topic)}
	default:
		c.aliases[p.Alias] = strings.Clone(p.Topic)
	}
	return nil
}

func (c *conn) receiptKey(id uint16) string { return fmt.Sprintf("%x/%d", c.claim.session, id) }

func (c *conn) admit(p *packet.Publish) (gateway.Ticket, *packet.Error) {
	s := c.server
	e, refusal := c.entry(&p.Message)
	if refusal != nil {
		return gateway.Ticket{}, refusal
	}
	note := gateway.Note{Retain: p.Retain, Unawaited: p.QoS == 0}
	if p.QoS == 2 && c.persistent() {
		note.Receipt, note.Life = c.receiptKey(p.ID), receiptLife
	}
	if note.Receipt != "" && p.Dup {
		switch ticket, found := s.host.Recall(note.Receipt, s.level, &e); {
		case found == gateway.Repeated:
			return ticket, nil
		case found == gateway.Unknown && s.host.Remembers(note.Receipt) && s.host.Now() < c.patientUntil:
			return ticket, errAstray
		}
	}
	ticket, err := c.guest.Publish(s.level, &e, note)
	if err != nil {
		return ticket, translate(err)
	}
	return ticket, nil
}

// release takes a PUBREL. The client may use the id again as soon as it has the answer,
// so by then no broker may take that for a repeat.
func (c *conn) release(data []byte) *packet.Error {
	var a answer
	if err := a.Decode(data, c.version); err != nil {
		return err
	}
	a.Ack = packet.Ack{Type: packet.TypePubcomp, ID: a.ID}
	if _, known := c.unreleased[a.ID]; c.persistent() && c.server.host.Release(c.receiptKey(a.ID)) {
		a.ticket = c.server.host.Exchange()
	} else if !known {
		a.Reason = packet.PacketIdentifierNotFound
	}
	delete(c.unreleased, a.ID)
	c.answer(a)
	return nil
}

func (c *conn) answer(a answer) {
	if a.Type == packet.TypePuback {
		c.unacked++
	}
	if c.answers = append(c.answers, a); len(c.answers) == 1 {
		c.sendAnswers()
	}
}

// sendAnswers cuts the connection if a message may be lost, which has the client send it again.
func (c *conn) sendAnswers() {
	s, n := c.server, 0
	s.head = s.head[:0]
	for ; n < len(c.answers); n++ {
		a := &c.answers[n]
		done, err := a.ticket.Await(c)
		if err != nil {
			c.guest.Warn("publish_failed", "a publish got no ack: "+err.Message)
			c.guest.Dismiss(&wire.Error{Reason: wire.CodeFailed, Message: err.Message})
		}
		if !done || err != nil {
			break
		}
		if s.head = a.Append(s.head, c.version); a.Type == packet.TypePuback {
			c.unacked--
		}
	}
	if n > 0 {
		c.guest.Send(s.head, nil)
		rest := copy(c.answers, c.answers[n:])
		clear(c.answers[rest:])
		c.answers = c.answers[:rest]
	}
}
