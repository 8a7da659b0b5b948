package cluster

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/aether/aether/internal/codec"
)

// These limits and maxOpenRequests decide what an entry does to the state, so
// builds that differ in one of them need different formats.
const (
	maxMessageBytes = 8 << 20
	maxUnread       = 4096
	maxUnreadBytes  = 32 << 20
	// maxKeptReplyBytes bounds the replies that one sender can ask for again.
	maxKeptReplyBytes = 32 << 20
	// maxRemoved bounds the former members that are told so when they return.
	maxRemoved = 1024
)

// state is all that the members keep alike, and what a snapshot holds.
type state struct {
	index       uint64
	now         int64
	lastSession SessionID
	sessions    map[SessionID]*session
	members     map[string]*submitter
	// removed has the ids of former members, oldest first.
	removed []string
	timers  timers
	// service is set only in a snapshot.
	service []byte

	byKey map[string]*session
}

func newState() *state {
	return &state{sessions: map[SessionID]*session{}, members: map[string]*submitter{}, byKey: map[string]*session{}}
}

func (s *state) Code(c *codec.Coder) {
	codec.Uint(c, &s.index)
	codec.Int(c, &s.now)
	codec.Uint(c, &s.lastSession)
	codeMap(c, &s.sessions, codec.Uint, codePointer)
	codeMap(c, &s.members, codec.Text, codePointer)
	codec.List(c, &s.removed, codec.Text)
	s.timers.Code(c)
	codec.Tail(c, &s.service)
	if c.Decoding() {
		s.byKey = map[string]*session{}
		for id, each := range s.sessions {
			each.id, s.byKey[each.key] = id, each
		}
	}
}

// setMembers follows a change of Raft's configuration.
func (s *state) setMembers(ids []string) {
	for _, id := range slices.Sorted(maps.Keys(s.members)) {
		if !slices.Contains(ids, id) {
			delete(s.members, id)
			s.removed = append(s.removed, id)
		}
	}
	s.removed = s.removed[max(0, len(s.removed)-maxRemoved):]
	for _, id := range ids {
		if s.members[id] == nil {
			s.members[id] = new(submitter)
		}
	}
}

// submitter is a member as a sender of requests, in its latest run.
type submitter struct {
	boot   uint64
	window window
}

func (s *submitter) Code(c *codec.Coder) {
	codec.Uint(c, &s.boot)
	s.window.Code(c)
}

type session struct {
	id     SessionID
	key    string
	window window
	// unread are the service's messages that follow the first received.
	received    uint64
	unread      [][]byte
	unreadBytes int
	ended       CloseReason

	// Only the leader uses these, and they are not replicated.
	news         signal
	silentChecks atomic.Int32
}

func (s *session) Code(c *codec.Coder) {
	codec.Text(c, &s.key)
	s.window.Code(c)
	codec.Uint(c, &s.received)
	codec.List(c, &s.unread, codec.Text)
	if c.Decoding() {
		for _, message := range s.unread {
			s.unreadBytes += len(message)
		}
	}
}

func (s *session) dropUpTo(received uint64) {
	for ; s.received < received && len(s.unread) > 0; s.received++ {
		s.unreadBytes -= len(s.unread[0])
		s.unread[0], s.unread = nil, s.unread[1:]
	}
}

// codeMap writes in the order of the keys, so that equal states give equal bytes.
func codeMap[K cmp.Ordered, V any](c *codec.Coder, m *map[K]V, key func(*codec.Coder, *K), value func(*codec.Coder, *V)) {
	keys := slices.Sorted(maps.Keys(*m))
	if c.Decoding() {
		*m = map[K]V{}
	}
	codec.List(c, &keys, func(c *codec.Coder, k *K) {
		key(c, k)
		var v V
		if !c.Decoding() {
			v = (*m)[*k]
		}
		if value(c, &v); c.Decoding() {
			(*m)[*k] = v
		}
	})
}

func codePointer[T any, P interface {
	*T
	codec.Value
}](c *codec.Coder, p *P) {
	if c.Decoding() {
		*p = new(T)
	}
	(*p).Code(c)
}
