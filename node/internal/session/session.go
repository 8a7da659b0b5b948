// Package session is a client's logic: which brokers to use, what to send
// again after a failure, and where each subscription stands. Like a broker's
// engine it never blocks, and is called one step at a time.
//
// It imports multicast, wire and what is beneath them.
package session

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/subject"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/env"
	"github.com/aether/aether/node/internal/fifo"
)

// staggerDelay is how long one address may keep silent before the next is
// tried beside it.
const staggerDelay = 500 * time.Millisecond

// The errors that callers tell apart.
var (
	ErrClosed         = errors.New("closed")
	ErrOutcomeUnknown = errors.New("outcome unknown")
)

// Config describes a client. Every field but Listen is required: client.Options explains them.
type Config struct {
	Servers                             []string
	Name, Token                         string
	Redundancy                          int
	Cooldown, PingInterval, PingTimeout time.Duration

	Dialer wire.Dialer
	// Listen makes its subscriptions ask for multicast.
	Listen Listen
	Clock  env.Clock
	Random *rand.Rand
	Logger *slog.Logger
}

// Counters add up what has happened to a client.
type Counters struct{ Reconnects, Gaps, Lost, Duplicates uint64 }

// Session is one client. It is not safe for concurrent use.
type Session struct {
	Counters
	cfg   Config
	id    frontier.ID
	watch env.Stopwatch
	book  book

	// lanes are the connections in use. Subscriptions are on the first.
	lanes    []*lane
	attempts []*lane
	// welcome is that of the last first lane, and connected is closed once there is one.
	welcome   wire.Welcome
	connected chan struct{}
	closed    bool
	// writes is what its user may publish.
	writes *subject.Permit
	// barred is closed once refusal says why no broker will let it in.
	barred  chan struct{}
	refusal error

	publishers       fifo.Set[*Publisher]
	hungry           fifo.Set[*Publisher] // wait for room on a lane
	byPublication    map[frontier.ID]*Publisher
	subscriptions    fifo.Set[*Subscription]
	byNumber         map[uint64]*Subscription
	lastSubscription uint64
	tuner            tuner

	members    fifo.Set[*Member]
	settling   fifo.Set[*Member] // wait for their last Settle to leave
	byMember   map[uint64]*Member
	lastMember uint64
	lastProbe  uint64
	probes     map[uint64]*Probe
}

// New makes a session. Its first Tick dials.
func New(cfg Config) *Session {
	s := &Session{
		cfg: cfg, id: frontier.NewID(cfg.Random.Uint64), welcome: wire.Welcome{Limits: wire.DefaultLimits}, connected: make(chan struct{}), barred: make(chan struct{}),
		byPublication: map[frontier.ID]*Publisher{}, byNumber: map[uint64]*Subscription{},
		byMember: map[uint64]*Member{}, probes: map[uint64]*Probe{}, tuner: tuner{feeds: map[uint64][]*Subscription{}},
	}
	s.book = book{random: cfg.Random, cooldown: cfg.Cooldown}
	for _, addr := range cfg.Servers {
		s.book.entry(addr).seed = true
	}
	return s
}

// Connected is closed once a broker has answered for the first time.
func (s *Session) Connected() <-chan struct{} { return s.connected }

// Broker is the address of the one that serves subscriptions, if any does.
func (s *Session) Broker() string {
	if len(s.lanes) == 0 {
		return ""
	}
	return s.lanes[0].address()
}

// Conn is the connection to that broker, or nil.
func (s *Session) Conn() wire.Conn {
	if len(s.lanes) == 0 {
		return nil
	}
	return s.lanes[0].Conn
}

// Brokers lists the addresses of the live brokers, as last heard.
func (s *Session) Brokers() []string {
	addresses := make([]string, len(s.book.live))
	for i := range s.book.live {
		addresses[i] = s.book.best(&s.book.live[i])
	}
	return addresses
}

// Addresses lists all that it knows: the one in use, the live brokers', and then
// the rest. It is empty once the session is closed.
func (s *Session) Addresses() (addresses []string) {
	all := slices.Concat([]string{s.Broker()}, s.Brokers())
	for _, e := range s.book.entries {
		all = append(all, e.addr)
	}
	for _, addr := range all {
		if addr != "" && !s.closed && !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	return addresses
}

// Limits are those of the last broker.
func (s *Session) Limits() wire.Limits { return s.welcome.Limits }

// Unreachable says why the session has no broker, address by address.
func (s *Session) Unreachable() string { return s.book.describe() }

// Tick is a step that comes every env.TickInterval.
func (s *Session) Tick() {
	now := s.watch.Tick(s.cfg.Clock.Now())
	for _, l := range slices.Concat(s.lanes, s.attempts) {
		l.tick(now)
	}
	for p := range s.publishers.All() {
		p.tick(now)
	}
	for m := range s.members.All() {
		m.tick(now)
	}
	s.tickFeeds(now)
	s.connect()
}

func (s *Session) inUse(e *entry) bool {
	uses := func(l *lane) bool { return l.entry == e || (e.broker != 0 && l.broker.Incarnation == e.broker) }
	return slices.ContainsFunc(s.lanes, uses) || slices.ContainsFunc(s.attempts, uses)
}

// connect dials while lanes are wanted.
func (s *Session) connect() {
	now := s.watch.Now()
	if s.closed || len(s.lanes) >= s.cfg.Redundancy {
		return
	}
	if n := len(s.attempts); n > 0 && now-s.attempts[n-1].heardAt < staggerDelay {
		return
	}
	if e := s.book.pick(now, len(s.lanes) == 0, s.inUse); e != nil {
		s.dial(e, false)
	}
}

// Move makes the broker at an address the first lane. The old lane is kept
// until the new one has answered, so bad advice costs nothing.
func (s *Session) Move(addr string) {
	addr = s.book.resolve(addr)
	if s.closed || slices.ContainsFunc(s.attempts, func(l *lane) bool { return l.move && l.entry.addr == addr }) {
		return
	}
	i := slices.IndexFunc(s.lanes, func(l *lane) bool { return l.entry.addr == addr || slices.Contains(l.broker.Addresses, addr) })
	switch {
	case i < 0:
		s.dial(s.book.entry(addr), true)
	case i > 0:
		s.promote(s.lanes[i])
	}
}

// avoid looks for a better broker than that of a lane which still answers.
func (s *Session) avoid(l *lane, cause string) {
	if len(s.lanes) > 1 || len(s.attempts) > 0 {
		return
	}
	if e := s.book.pick(s.watch.Now(), false, s.inUse); e != nil {
		s.book.rest(l.entry, s.watch.Now(), errors.New(cause))
		s.dial(e, true)
	}
}

func (s *Session) dial(e *entry, move bool) {
	l := &lane{session: s, entry: e, move: move, heardAt: s.watch.Now()}
	s.attempts = append(s.attempts, l)
	s.cfg.Dialer.Dial(e.addr, func(conn wire.Conn) wire.Handler {
		if l.Conn = conn; l.ended {
			conn.Close()
		} else {
			l.Send(&wire.Hello{Version: wire.Version, Client: s.id, Name: s.cfg.Name, PingInterval: s.cfg.PingInterval, Token: s.cfg.Token})
		}
		return l
	}, l.Closed)
}

// welcomed turns an attempt into a lane, if it is still of use.
func (s *Session) welcomed(l *lane, w *wire.Welcome) {
	if s.welcome.Mesh != "" && w.Mesh != s.welcome.Mesh {
		l.Closed(fmt.Errorf("it is in mesh %q, and this client in %q", w.Mesh, s.welcome.Mesh))
		return
	}
	l.entry.broker, l.entry.err, l.entry.resting = w.Broker.Incarnation, nil, false
	same := slices.IndexFunc(s.lanes, func(other *lane) bool { return other.broker.Incarnation == w.Broker.Incarnation })
	if same >= 0 || (!l.move && len(s.lanes) >= s.cfg.Redundancy) {
		if l.end(); l.move && same > 0 {
			s.promote(s.lanes[same])
		}
		return
	}
	s.attempts = slices.DeleteFunc(s.attempts, func(other *lane) bool { return other == l })
	l.welcome, l.broker, l.heardAt, l.since = w, w.Broker, s.watch.Now(), s.watch.Now()
	l.vouchedAt, l.askedAt = s.cfg.Clock.Now(), s.cfg.Clock.Now()
	l.SetFrameLimit(wire.MaxFrameBytes)
	if s.lanes = append(s.lanes, l); l.move || len(s.lanes) == 1 {
		s.promote(l)
	}
	for p := range s.publishers.All() {
		p.renewIfIdle()
		p.open(l)
	}
	s.connect()
}

// promote puts a lane first, and brings the subscriptions and members to it.
func (s *Session) promote(l *lane) {
	if old := s.lanes[0]; old != l {
		for sub := range s.subscriptions.All() {
			sub.suspend(old)
		}
		for m := range s.members.All() {
			m.vacate(true)
		}
		s.lanes[0], s.lanes[slices.Index(s.lanes, l)] = l, old
		if len(s.lanes) > s.cfg.Redundancy {
			old.end()
		}
		for sub := range s.subscriptions.All() {
			old.send(&wire.Unsubscribe{Subscription: sub.request.Subscription})
		}
	}
	if s.welcome.Version == 0 {
		close(s.connected)
	} else {
		s.Reconnects++
		s.cfg.Logger.Info("now served by another broker", "event_type", "subscriber_reconnected", "broker", l.address())
	}
	if s.welcome, s.writes = *l.welcome, nil; s.welcome.Restricted {
		s.writes, _ = subject.ParsePermit(s.welcome.Publish, s.welcome.DenyPublish) // with none, the broker refuses
	}
	for p := range s.publishers.All() {
		p.subject = ""
	}
	for sub := range s.subscriptions.All() {
		sub.subscribe(l)
	}
	for m := range s.members.All() {
		m.join(l)
	}
}

func (s *Session) failed(l *lane, err error) {
	now, wasFirst := s.watch.Now(), len(s.lanes) > 0 && s.lanes[0] == l
	if l.welcome != nil {
		s.cfg.Logger.Info("lost a broker", "event_type", "send_failure", "error_kind", "send_error", "broker", l.address(), "cause", err)
	}
	l.end()
	s.book.rest(l.entry, now, err)
	s.book.backOff(now, l.welcome != nil && now-l.since >= time.Second)
	if wasFirst && len(s.lanes) > 0 {
		s.promote(s.lanes[0])
	}
	s.checkBarred(err)
	s.connect()
}

// Close fails all that is unfinished, and returns the first publisher's loss.
func (s *Session) Close() (err error) {
	s.closed = true
	for p := range s.publishers.All() {
		if lost := p.Close(); err == nil {
			err = lost
		}
	}
	for sub := range s.subscriptions.All() {
		sub.Close()
	}
	s.LeaveGroups()
	s.tuner.close()
	for _, l := range slices.Concat(s.lanes, s.attempts) {
		l.end()
	}
	return err
}
