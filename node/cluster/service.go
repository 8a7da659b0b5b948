package cluster

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"
)

// Service is the state that a cluster keeps. Each member has its own copy, and
// calls its methods one at a time.
//
// The methods that take a [Step] are called on every member in the same order,
// and again when a restart replays the log. What they do to the state, and what
// they return, must depend on nothing but the state and their arguments: no
// clock but [Step.Now], no randomness, no I/O, no order of a map. No method may
// wait for its own [Node].
//
// It will never gain a method.
type Service interface {
	// OnStart replaces the whole state with a snapshot, which is nil only if there
	// is none yet: one of no bytes is empty. It comes first, and again if this
	// member falls so far behind that the leader sends a snapshot. An error stops
	// the node.
	OnStart(snapshot []byte) error
	// OnOpen is called when a client has connected for the first time.
	OnOpen(step *Step, session SessionID)
	// OnMessage is called once for a request, however often that was sent. The
	// session is zero for a request that a member submitted.
	OnMessage(step *Step, session SessionID, request []byte) (reply []byte)
	// OnClose is called when a session has ended.
	OnClose(step *Step, session SessionID, reason CloseReason)
	// OnTimer is called when a timer of [Step.SetTimer] is due.
	OnTimer(step *Step, timer string)
	// OnSnapshot encodes the whole state, which lets the log be cut short.
	// Sessions and timers are saved beside it. An error is logged, and the log
	// grows until a later call succeeds.
	OnSnapshot() ([]byte, error)
	// OnRoleChange tells this member alone of its new role or term, and so must
	// not change the state. A leader is told once it is [Status.Ready].
	OnRoleChange(role Role, term uint64)
}

// Base does nothing. A service that embeds it needs only OnStart, OnMessage and
// OnSnapshot.
type Base struct{}

// OnOpen implements [Service].
func (Base) OnOpen(*Step, SessionID) {}

// OnClose implements [Service].
func (Base) OnClose(*Step, SessionID, CloseReason) {}

// OnTimer implements [Service].
func (Base) OnTimer(*Step, string) {}

// OnRoleChange implements [Service].
func (Base) OnRoleChange(Role, uint64) {}

// SessionID names a client for as long as it lives, whoever leads. A cluster
// counts them from 1 and never uses one again.
type SessionID uint64

// CloseReason says why a session ended.
type CloseReason uint8

// The reasons for which a session ends.
const (
	// ClosedByClient follows [Client.Close].
	ClosedByClient CloseReason = iota + 1
	// ClosedByService follows [Step.CloseSession].
	ClosedByService
	// Expired means that the client was silent for [Config.SessionTimeout].
	Expired
	// TooSlow means that the client left too much of [Step.Send] unread.
	TooSlow
)

func (r CloseReason) String() string {
	switch r {
	case ClosedByClient:
		return "closed by the client"
	case ClosedByService:
		return "closed by the service"
	case Expired:
		return "expired"
	case TooSlow:
		return "too slow to receive the service's messages"
	}
	return fmt.Sprintf("reason %d", uint8(r))
}

// Step is a service's handle on the cluster, valid until the callback returns.
type Step struct{ m *machine }

// Now is the cluster time, in UTC. It is the leader's clock as written in the
// log, so it is the same on every member, and it never goes backwards.
func (s *Step) Now() time.Time { return time.Unix(0, s.m.state.now).UTC() }

// SetTimer has OnTimer called once, when the cluster time has reached at. It
// replaces a timer of the same name. Timers outlive leaders and restarts.
func (s *Step) SetTimer(timer string, at time.Time) {
	// Sub saturates where UnixNano would wrap around. A time in the past counts
	// as now, which puts the timer behind all that are due already.
	s.m.state.timers.set(timer, max(s.m.state.now, int64(at.Sub(time.Unix(0, 0)))))
	s.m.agenda.fire()
}

// CancelTimer reports whether the timer was set.
func (s *Step) CancelTimer(timer string) bool { return s.m.state.timers.cancel(timer) }

// Send queues a message for [Client.Receive], which gets each once and in order,
// whoever leads. It reports false if the session has ended or the message is
// over 8 MiB, and if 4,096 messages or 32 MiB are unread, which ends the session.
func (s *Step) Send(session SessionID, message []byte) bool {
	to := s.m.state.sessions[session]
	if to == nil || len(message) > maxMessageBytes {
		return false
	}
	if len(to.unread) >= maxUnread || to.unreadBytes+len(message) > maxUnreadBytes {
		s.m.end(to, TooSlow)
		return false
	}
	to.unread = append(to.unread, bytes.Clone(message))
	to.unreadBytes += len(message)
	to.news.fire()
	return true
}

// CloseSession ends a session, and reports whether it was open. OnClose follows
// when this callback has returned.
func (s *Step) CloseSession(session SessionID) bool {
	open := s.m.state.sessions[session]
	if open != nil {
		s.m.end(open, ClosedByService)
	}
	return open != nil
}

// Halt stops this member, which applies nothing more and reports err as
// [Node.Err]. It is for a request that this build cannot read and a newer one
// can, where going on would make the members differ. A request that is merely
// wrong deserves a reply: the log keeps it, so it would halt every member at
// every start.
func (s *Step) Halt(err error) {
	err = cmp.Or(err, errors.New("it gave no reason"))
	s.m.fail(fmt.Errorf("the service cannot apply entry %d: %w", s.m.state.index, err))
}
