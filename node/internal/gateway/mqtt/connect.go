package mqtt

import (
	"fmt"
	"hash/fnv"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

const (
	maxClientIDBytes = wire.MaxNameBytes
	// freshClaim is the age up to which a client still waits for the broker that it has
	// taken over from. A will that came later could follow the word that it is back.
	freshClaim = 2 * time.Second
)

// opening is a connection that waits for the mesh to hear of its claim.
type opening struct {
	ticket  gateway.Ticket
	connack packet.Connack
}

// expiry is capped, since a cursor means nothing once the mesh has forgotten its publications.
func (s *Server) expiry(seconds uint32) time.Duration {
	return min(time.Duration(seconds)*time.Second, s.host.ForgetAfter)
}

func (c *conn) connect(p []byte) *packet.Error {
	var request packet.Connect
	err := request.Decode(p)
	if c.version, c.packetBytes = request.Version, request.MaximumPacketSize; err != nil {
		return err
	}
	s, h := c.server, c.server.host
	c.wantsProblem, c.keepAlive = request.RequestProblem, time.Duration(request.KeepAlive)*time.Second
	c.window = min(int(request.ReceiveMaximum), maxInFlight)
	if request.Version == packet.V311 && !request.Clean {
		request.SessionExpiry = math.MaxUint32
	}
	connack := packet.Connack{ReceiveMaximum: receiveMaximum, TopicAliasMaximum: maxAliases, MaximumPacketSize: uint32(min(s.maxPacketBytes(), 1<<28))}
	if c.guest.Name = strings.Clone(request.ClientID[:min(len(request.ClientID), maxClientIDBytes)]); request.ClientID == "" {
		c.guest.Name = fmt.Sprintf("auto-%016x", h.Random.Uint64())
		connack.AssignedID = c.guest.Name
	}
	if err := c.login(&request); err != nil {
		return err
	}
	s.lastSerial++
	next := claim{holder: holder{h.Self.Incarnation, h.Boot, s.lastSerial}, keepAlive: c.keepAlive, expiry: s.expiry(request.SessionExpiry)}
	if granted := uint32(next.expiry / time.Second); granted != request.SessionExpiry {
		connack.SessionExpiry = &granted
	}
	if next.will, err = c.checkWill(request.Will); err != nil {
		return err
	}
	next.heavy = next.will != nil || next.expiry > 0
	key := claimPrefix + c.guest.User.Name + "\x00" + c.guest.Name
	if next.heavy && !s.hasRoomFor(key) {
		return errFull
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(key)) // a hash.Hash never fails
	c.origin, c.opening = fmt.Sprintf("%016x", hash.Sum64()), &opening{connack: connack}
	// An id that a client of 3.1.1 is never told cannot be taken over.
	if request.ClientID != "" || request.Version == packet.V5 || next.heavy {
		next.key = key
		c.stake(next, request.Clean)
	}
	c.finishOpening()
	return nil
}

func (c *conn) login(request *packet.Connect) *packet.Error {
	switch {
	case request.AuthMethod != "":
		return packet.Errorf(packet.BadAuthenticationMethod, "there is no extended authentication: give the token as the password")
	case len(request.ClientID) > maxClientIDBytes:
		return packet.Errorf(packet.ClientIdentifierNotValid, "a client id can have %d bytes, and this one has %d", maxClientIDBytes, len(request.ClientID))
	case request.ClientID == "" && request.Version == packet.V311 && !request.Clean:
		return packet.Errorf(packet.ClientIdentifierNotValid, "a persistent session needs a client id")
	}
	if err := c.guest.Login(c.caller(), request.Password); err != nil {
		c.Dismissed(err)
		return translate(err)
	}
	return nil
}

func (c *conn) checkWill(w *packet.Will) (*will, *packet.Error) {
	if w == nil {
		return nil, nil
	}
	e, err := c.entry(&w.Message)
	if err != nil {
		return nil, err
	}
	e = wire.Entry{Subject: strings.Clone(e.Subject), Headers: slices.Clone(e.Headers), Payload: slices.Clone(e.Payload)}
	return &will{Entry: e, retain: w.Retain, delay: time.Duration(w.Delay) * time.Second, token: c.guest.User.Token}, nil
}

// stake overrides the last claim on the client's id, and with it any other connection.
func (c *conn) stake(next claim, clean bool) {
	s, h := c.server, c.server.host
	last, age := s.readClaim(next.key)
	expired := last.phase != connected && age >= last.expiry
	resumes := !clean && last.session != 0 && last.expiry > 0 && !expired
	switch next.stamp, next.heavy = h.Stamp(last.stamp), next.heavy || last.heavy; {
	case resumes:
		next.session = last.session
	case next.expiry > 0:
		next.session = s.newSession()
	}
	if other := s.conns[next.key]; other != nil && other != c {
		other.superseded(&next, 0)
	} else if last.phase == mourned && last.will != nil && (!resumes || age >= last.will.delay) {
		s.sendWill(&last)
	}
	if !resumes {
		s.dropSession(last.session)
	}
	c.claim, c.opening.connack.SessionPresent = next, resumes
	s.conns[next.key] = c
	s.writeClaim(&next, 0)
	// Peers must have its will, and whoever had its session must have saved that and sent the last will.
	if next.will != nil || next.session != 0 || last.will != nil {
		c.opening.ticket = h.Exchange()
	}
}

func (c *conn) finishOpening() {
	o := c.opening
	if done, _ := o.ticket.Await(c); !done {
		return
	}
	if o.connack.SessionPresent && c.server.host.Table.Get(sessionKey(c.claim.session)).Deleted { // it ended as the client came
		next := c.claim
		next.session = 0
		c.stake(next, true)
		c.finishOpening()
		return
	}
	c.opening, c.open = nil, true
	c.guest.Send(c.encode(&o.connack), nil)
	if o.connack.SessionPresent {
		c.patientUntil = c.server.host.Now() + gateway.StrayPatience
		c.resume()
	}
}

// superseded ends a connection whose claim has given way to one of some age.
func (c *conn) superseded(next *claim, age time.Duration) {
	s, own := c.server, &c.claim
	err := packet.Errorf(packet.SessionTakenOver, "another connection has this client id")
	declaredGone := next.stamp == own.stamp && (next.holder == own.holder || next.phase == ended)
	if declaredGone {
		err = packet.Errorf(packet.UnspecifiedError, "while this broker was cut off, the mesh took the client for gone: connect again")
	}
	if !c.open {
		err.Reason = packet.ServerBusy
	}
	c.sayGoodbye(err, "")
	goesOn := own.session != 0 && next.session == own.session
	if c.end(goesOn); !goesOn {
		s.dropSession(own.session)
	}
	if own.will == nil || !c.open || declaredGone || (own.will.delay > 0 && goesOn) {
		return
	}
	if age < freshClaim && (!own.will.retain || s.host.Retained(own.will.Subject).Generation < next.stamp) {
		s.sendWill(own)
	}
}
