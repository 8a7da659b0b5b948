package gateway

import (
	"cmp"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/wire"
)

// overflowBytes is how much beyond its share and one message a guest may have queued.
// Only answers to its own requests can take it there.
const overflowBytes = 16 << 20

// Door is a protocol's side of one Guest.
type Door interface {
	// Take sends a message on, which is valid only during the call. It may come from within
	// the journal, so apart from sending it may only Settle, Unsubscribe, Dismiss and use Host.Later.
	Take(d *Delivery)
	// Missed tells of messages that will never come, under the same rules.
	Missed(gap *wire.Gap)
	// HasRoom is false while the protocol can take no message, whatever the connection has
	// queued. Guest.Drained must follow once it can.
	HasRoom() bool
	// Joined says that Guest.Joining has become false.
	Joined()
	// Sweep comes every SweepInterval, with the time for which the client has been silent.
	Sweep(silence time.Duration)
	// Dismissed sends the last words and calls Guest.End. It may end no other guest.
	Dismissed(cause *wire.Error)
}

// Guest is one client of a gateway.
type Guest struct {
	wire.Stream
	// Name shows in the broker's status.
	Name string
	// User is nil until it has logged in.
	User *auth.User

	host     *Host
	door     Door
	protocol Protocol
	id       frontier.ID
	caller   auth.Caller
	ended    bool
	// doomed is true once it is to be dismissed, and takes no more messages.
	doomed bool

	heardAt              time.Duration
	received             uint64
	published, delivered uint64
	checked              []byte // the last subject that passed
	pace                 pace
	feed
}

// Attach takes a connection, which has a few seconds to log in.
func (h *Host) Attach(conn wire.Stream, protocol Protocol, door Door) *Guest {
	if h.strangers.Len() >= maxStrangers {
		oldest, _ := h.strangers.Pop()
		oldest.Dismiss(wire.Errorf(wire.CodeLimit, "too many connections have yet to log in"))
	}
	g := &Guest{Stream: conn, host: h, door: door, protocol: protocol, id: frontier.NewID(h.Random.Uint64), heardAt: h.now}
	if h.strangers.Add(g); h.stopped != nil {
		g.Dismiss(h.stopped)
	}
	return g
}

// MayLogin is false until the broker has heard from its peers who the users are. It then
// pauses the connection, and resumes it in time.
func (g *Guest) MayLogin() bool { return g.host.joined || g.hold() }

// MayPublish does the same while the journal has no room, or the guest floods.
func (g *Guest) MayPublish() bool { return (g.host.Journal.HasRoom() && !g.paced()) || g.hold() }

func (g *Guest) hold() bool {
	g.Pause()
	g.host.held.Add(g)
	return false
}

// Login lets the guest in, or says why not. An empty token stands for none.
func (g *Guest) Login(caller auth.Caller, token string) *wire.Error {
	g.caller = caller
	user, err := g.host.Broker.Identify(caller, token)
	if err != nil {
		err = advise(err, caller, token)
		g.Warn("login_refused", "refused a client: "+err.Message)
		return err
	}
	return g.Admit(user)
}

// Admit is Login for a user that is known.
func (g *Guest) Admit(user *auth.User) *wire.Error {
	h := g.host
	if err := h.Broker.Vacancy(); err != nil {
		return err
	}
	g.User, g.heardAt = user, h.now
	h.strangers.Remove(g)
	h.guests.Add(g)
	return nil
}

// Warn logs what a client can cause at will, within a quota.
func (g *Guest) Warn(eventType, message string) {
	if !g.host.Broker.MayLog() {
		return
	}
	attrs := []any{"event_type", eventType, "protocol", string(g.protocol), "client", cmp.Or(g.Name, g.id.String())}
	if g.caller.Address.IsValid() {
		attrs = append(attrs, "from", g.caller.Address.String())
	}
	if g.User != nil {
		attrs = append(attrs, "user", g.User.Name)
	}
	g.host.Logger.Warn(message, attrs...)
}

// TurnAwayStray ends a guest whose first bytes are those of another protocol, and reports
// whether they are.
func (g *Guest) TurnAwayStray(start []byte, port network.Purpose, caller func() auth.Caller) bool {
	stray, ok := port.Recognize(start)
	if ok && !stray.Early && !g.ended {
		g.caller = caller()
		g.Warn(network.StrayEvent, stray.Complaint)
		if stray.Answer != "" {
			g.Send([]byte(stray.Answer), nil)
		}
		g.End(false)
	}
	return ok
}

func (g *Guest) logDenial(err *wire.Error) *wire.Error {
	if err != nil && err.Reason == wire.CodeDenied {
		g.Warn("subject_denied", err.Message)
	}
	return err
}

// Overflowing reports whether the client goes on sending requests and reads no answers.
func (g *Guest) Overflowing() bool { return g.Queued() > overflowBytes+g.host.Limits.FrameBytes() }

func (g *Guest) sweep() {
	h := g.host
	if received := g.Received(); received != g.received || g.Paused() {
		g.received, g.heardAt = received, h.now
	} else if g.Queued() == 0 {
		g.Rest()
	}
	if !g.Unwritten() {
		g.unwritten = nil // an idle guest keeps no array
	}
	if g.joining > 0 && !g.Joining() {
		h.Later(g.tellJoined)
	}
	g.door.Sweep(h.now - g.heardAt)
}

// Dismiss has the door end the guest, before the step does.
func (g *Guest) Dismiss(cause *wire.Error) {
	if g.doomed {
		return
	}
	g.doomed = true
	g.host.Later(func() {
		if !g.ended {
			g.door.Dismissed(cause)
		}
	})
}

// Ended reports whether End has been called.
func (g *Guest) Ended() bool { return g.ended }

// End closes the connection after what is queued, and ends all subscriptions. If the
// client is returning, queue groups that have no other member keep their place for it.
func (g *Guest) End(returning bool) {
	if g.ended {
		return
	}
	h := g.host
	g.ended, g.doomed = true, true
	g.endFeed(returning)
	h.strangers.Remove(g)
	h.guests.Remove(g)
	h.held.Remove(g)
	g.Close()
}

// Count adds to the status of a guest whose door reads or publishes by other means.
func (g *Guest) Count(published, delivered uint64) {
	g.published, g.delivered = g.published+published, g.delivered+delivered
}
