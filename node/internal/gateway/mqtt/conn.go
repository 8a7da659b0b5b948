package mqtt

import (
	"cmp"
	"strings"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

const (
	// maxConnectBytes is what a stranger may send: the largest will, and room to spare.
	maxConnectBytes = 80 << 10
	// maxProblemBytes bounds a Reason String.
	maxProblemBytes = 512
	// framingBytes is the most that a packet which has a Reason String needs beside it.
	framingBytes = 32
)

// conn is one client. It is a wire.Parser, a gateway.Door and a gateway.Waiter.
type conn struct {
	server *Server
	guest  *gateway.Guest
	caller func() auth.Caller

	version      packet.Version
	packetBytes  uint32 // the most that it takes, unless zero
	wantsProblem bool
	keepAlive    time.Duration
	// claim has no key if the client has nothing to claim.
	claim claim
	// opening is not nil between CONNECT and CONNACK, and open is true after.
	opening *opening
	open    bool

	inbox
	outbox
	subscriptions
	session
	retained
}

// Parse implements wire.Parser.
func (c *conn) Parse(data []byte) (used, next int) {
	if c.guest.User == nil && c.guest.TurnAwayStray(data, network.ForMQTT, c.caller) {
		return 0, 0
	}
	for used < len(data) && !c.guest.Ended() {
		rest := data[used:]
		size, err := c.measure(rest)
		switch {
		case err != nil:
		case size == 0 || size > len(rest):
			return used, size
		case !c.mayTake(packet.TypeOf(rest)):
			return used, 0
		default:
			if err = c.take(rest[:size]); err == errAstray {
				return used, 0
			}
			used += size
		}
		if err == nil && (c.guest.Overflowing() || c.gatedBytes > overflowGatedBytes+c.server.maxPacketBytes()) {
			err = packet.Errorf(packet.QuotaExceeded, "the client sends requests and does not read the answers")
		}
		if err != nil && !c.guest.Ended() {
			c.guest.Warn("client_cut_off", "cut a client off: "+err.Message)
			c.fail(err)
		}
	}
	return used, 0
}

func (c *conn) measure(data []byte) (int, *packet.Error) {
	size, err := packet.Size(data)
	limit := maxConnectBytes
	if c.open {
		limit = c.server.maxPacketBytes()
	}
	switch isConnect := packet.TypeOf(data) == packet.TypeConnect; {
	case c.opening != nil:
		return 1, nil // mayTake refuses it
	case err != nil:
	case isConnect && c.open:
		err = packet.Errorf(packet.ProtocolError, "a connection can have only one CONNECT")
	case !isConnect && !c.open:
		err = packet.Errorf(packet.ProtocolError, "the first packet must be a CONNECT, and is a %s", packet.TypeOf(data))
	case size > limit:
		err = packet.Errorf(packet.PacketTooLarge, "a packet of %d bytes is over the limit of %d", size, limit)
	}
	return size, err
}

func (s *Server) maxPacketBytes() int {
	limits := &s.host.Limits
	return limits.MessageBytes + limits.HeaderBytes + limits.Subject.Bytes
}

// mayTake pauses the connection if it returns false.
func (c *conn) mayTake(t packet.Type) bool {
	g := c.guest
	switch {
	case c.opening != nil || len(c.answers) >= 2*receiveMaximum || (t == packet.TypePublish && g.Joining()):
		g.Pause()
		return false
	case t == packet.TypeConnect:
		return g.MayLogin()
	case t == packet.TypePublish && c.persistent() && !c.server.host.Awake(c): // the client may have sent it again elsewhere
		g.Pause()
		return false
	}
	return t != packet.TypePublish || g.MayPublish()
}

func (c *conn) take(p []byte) *packet.Error {
	switch t := packet.TypeOf(p); t {
	case packet.TypePublish:
		return c.publish(p)
	case packet.TypePuback, packet.TypePubrec, packet.TypePubcomp:
		return c.acknowledged(p)
	case packet.TypePubrel:
		return c.release(p)
	case packet.TypePingreq:
		c.guest.Send(packet.Pingresp, nil)
		return nil
	case packet.TypeConnect:
		return c.connect(p)
	case packet.TypeSubscribe:
		return c.subscribe(p)
	case packet.TypeUnsubscribe:
		return c.unsubscribe(p)
	case packet.TypeDisconnect:
		return c.disconnect(p)
	default:
		return packet.Errorf(packet.ProtocolError, "a client may not send %s here", t)
	}
}

// appender is a packet that a server sends.
type appender interface {
	Append(dst []byte, v packet.Version) []byte
}

// encode returns bytes that last until the next call.
func (c *conn) encode(p appender) []byte {
	c.server.head = p.Append(c.server.head[:0], c.version)
	return c.server.head
}

// problem makes a Reason String, or none if the packet has no room for it beside other bytes.
func (c *conn) problem(text string, otherBytes int) string {
	text = strings.ToValidUTF8(text[:min(len(text), maxProblemBytes)], "")
	if !packet.ValidText(text) || (c.packetBytes > 0 && len(text)+otherBytes+framingBytes > int(c.packetBytes)) {
		return ""
	}
	return text
}

// Wake implements gateway.Waiter.
func (c *conn) Wake() {
	if c.guest.Ended() {
		return
	}
	if c.opening != nil {
		c.finishOpening()
	}
	if c.open {
		c.sendAnswers()
		c.sendGated()
		c.Drained()
		c.guest.Resume()
	}
}

// Joined implements gateway.Door.
func (c *conn) Joined() { c.Wake() }

// Drained implements wire.Parser.
func (c *conn) Drained() {
	c.scan()
	c.guest.Drained()
	c.mend()
}

// Sweep implements gateway.Door.
func (c *conn) Sweep(silence time.Duration) {
	if !c.open {
		return
	}
	if c.keepAlive > 0 && silence >= c.keepAlive*3/2 {
		c.server.host.Later(func() {
			c.fail(packet.Errorf(packet.KeepAliveTimeout, "the client was silent for one and a half times its keep-alive of %v", c.keepAlive))
		})
		return
	}
	if c.astray {
		c.astray = false
		c.guest.Resume()
	}
	c.mending = c.outdated != nil
	c.mend()
	c.sweepSession()
}

// Closed implements wire.Parser.
func (c *conn) Closed(error) { c.leave() }

func (c *conn) disconnect(p []byte) *packet.Error {
	var d packet.Disconnect
	if err := d.Decode(p, c.version); err != nil {
		return err
	}
	if d.SessionExpiry != nil {
		if c.claim.expiry == 0 && *d.SessionExpiry > 0 {
			return packet.Errorf(packet.ProtocolError, "a session whose expiry was zero in CONNECT cannot be given one in DISCONNECT")
		}
		c.claim.expiry = c.server.expiry(*d.SessionExpiry)
	}
	if d.Reason == packet.Success {
		c.claim.will = nil
	}
	c.leave()
	return nil
}

// fail ends the connection for a fault of the client's.
func (c *conn) fail(err *packet.Error) {
	c.sayGoodbye(err, "")
	c.leave()
}

// sayGoodbye sends whichever packet can carry a reason now, if any can.
func (c *conn) sayGoodbye(err *packet.Error, elsewhere string) {
	if c.packetBytes > 0 && len(elsewhere)+framingBytes > int(c.packetBytes) {
		elsewhere = ""
	}
	problem := c.problem(err.Message, len(elsewhere))
	switch broken := err.Reason == packet.MalformedPacket || err.Reason == packet.ProtocolError; {
	case c.guest.Ended():
	case c.open:
		c.guest.Send(c.encode(&packet.Disconnect{Reason: err.Reason, Problem: problem, ServerReference: elsewhere}), nil)
	case c.version == packet.V5 || (c.version != 0 && !broken) || err.Reason == packet.UnsupportedProtocolVersion:
		c.guest.Send(c.encode(&packet.Connack{Reason: err.Reason, Problem: problem, ServerReference: elsewhere}), nil)
	}
}

var reasons = map[wire.Code]packet.Reason{
	wire.CodeDenied: packet.NotAuthorized, wire.CodeRevoked: packet.NotAuthorized, wire.CodeUnauthorized: packet.NotAuthorized,
	wire.CodeLimit: packet.QuotaExceeded, wire.CodeTooLarge: packet.PacketTooLarge, wire.CodeUnavailable: packet.ServerUnavailable,
	wire.CodeBadSubject: packet.TopicNameInvalid, wire.CodeBadFilter: packet.TopicFilterInvalid, wire.CodeBadRequest: packet.TopicFilterInvalid,
}

func translate(err *wire.Error) *packet.Error {
	return &packet.Error{Reason: cmp.Or(reasons[err.Reason], packet.UnspecifiedError), Message: err.Message}
}

// Dismissed implements gateway.Door. The client has done nothing wrong, so its will waits as
// if this broker had died, and that of a user who has been removed is dropped.
func (c *conn) Dismissed(cause *wire.Error) {
	err, elsewhere := translate(cause), ""
	if cause.Reason == wire.CodeUnavailable {
		var others []string
		for _, addresses := range c.server.host.Addresses(gateway.MQTT, false) {
			others = append(others, addresses[0])
		}
		if elsewhere = strings.Join(others, " "); elsewhere != "" {
			err.Reason = packet.UseAnotherServer
		} else if c.open {
			err.Reason = packet.ServerShuttingDown
		}
	}
	if c.sayGoodbye(err, elsewhere); cause.Reason == wire.CodeRevoked {
		c.claim.will = nil
	}
	if c.claim.will == nil {
		c.leave()
	} else {
		c.end(true)
	}
}

// leave ends the connection, and says in its claim that the client has gone.
func (c *conn) leave() {
	if c.guest.Ended() {
		return
	}
	if c.claim.key != "" {
		if c.server.review(c.claim.key); c.guest.Ended() { // it has been superseded within this step
			return
		}
	}
	if h := c.server.host; c.claim.will != nil && (!h.Awake(c) || !h.Table.Heard()) {
		c.end(true) // it may be on another broker by now, so its will waits as if this one had died
		return
	}
	if c.end(c.claim.expiry > 0); c.claim.key != "" {
		c.server.depart(&c.claim, 0)
	}
}

// end closes the connection, and saves its session if that goes on.
func (c *conn) end(goesOn bool) {
	if goesOn = goesOn && c.persistent(); goesOn && c.open {
		c.checkpoint(true)
	}
	if c.server.conns[c.claim.key] == c {
		delete(c.server.conns, c.claim.key)
	}
	if len(c.answers) > 0 {
		c.answers[0].ticket.Abandon(c)
	}
	c.server.starved.Remove(c)
	c.guest.End(goesOn)
}
