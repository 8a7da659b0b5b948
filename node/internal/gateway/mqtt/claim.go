package mqtt

import (
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/table"
)

const (
	// A claim is a table entry under a user's name and a client id. So ids are each
	// user's own, and nobody can end or read another's session.
	claimPrefix = "mqtt/"
	// lightLife is that of the tombstone of a claim which would do no harm if it came back.
	lightLife = time.Minute
)

// phase is how far a connection has come. A claim's generation is its stamp times phases
// plus its phase, so whatever is said of one connection yields to the next.
type phase uint64

const (
	connected phase = iota
	mourned         // it has gone, and its will waits for its delay
	away            // only its session is left
	ended
	phases
)

// holder names a connection.
type holder struct {
	broker       wire.Incarnation
	boot, serial uint64
}

// claim says which connection last had a client id.
type claim struct {
	key   string
	stamp uint64
	phase phase

	holder
	keepAlive time.Duration
	// session is zero if it has none beyond the connection.
	session uint64
	expiry  time.Duration
	will    *will
	// heavy means that it, or one before it, has had a session or a will.
	heavy bool
}

// will is a message that has passed its user's checks.
type will struct {
	wire.Entry
	retain bool
	delay  time.Duration
	token  auth.Hash // its user's
}

func (c *claim) Code(coder *codec.Coder) {
	codec.Uint(coder, &c.broker)
	codec.Uint(coder, &c.boot)
	codec.Uint(coder, &c.serial)
	codec.Int(coder, &c.keepAlive)
	codec.Uint(coder, &c.session)
	codec.Int(coder, &c.expiry)
	codec.Bool(coder, &c.heavy)
	hasWill := c.will != nil
	if codec.Bool(coder, &hasWill); !hasWill {
		return
	}
	if c.will == nil {
		c.will = new(will)
	}
	codec.Text(coder, &c.will.Subject)
	codec.Text(coder, &c.will.Headers)
	codec.Text(coder, &c.will.Payload)
	codec.Bool(coder, &c.will.retain)
	if codec.Int(coder, &c.will.delay); coder.More() {
		codec.Fixed(coder, c.will.token[:])
	}
}

// readClaim also returns how long ago its client left, if it has.
func (s *Server) readClaim(key string) (c claim, age time.Duration) {
	entry := s.host.Table.Get(key)
	if entry.Deleted || codec.Unmarshal([]byte(entry.Value), &c) != nil {
		return claim{key: key, stamp: entry.Generation / uint64(phases), phase: ended, heavy: entry.Generation > 0 && entry.Value == ""}, entry.Age
	}
	c.key, c.stamp, c.phase = key, entry.Generation/uint64(phases), phase(entry.Generation)%phases
	return c, entry.Age
}

func (s *Server) writeClaim(c *claim, age time.Duration) {
	entry := table.Entry{Key: c.key, Generation: c.stamp*uint64(phases) + uint64(c.phase), Deleted: c.phase == ended}
	switch {
	case !entry.Deleted:
		entry.Value, entry.Age = string(codec.Marshal(c)), age
	case !c.heavy:
		entry.Value = table.Brief(lightLife, "")
	}
	s.host.Table.Merge(entry)
}

// depart does what is due for a client that left age ago.
func (s *Server) depart(c *claim, age time.Duration) {
	if c.will != nil && age >= min(c.will.delay, c.expiry) {
		s.sendWill(c)
	}
	switch {
	case c.will != nil:
		c.phase = mourned
	case age < c.expiry:
		c.phase = away
	default:
		c.phase = ended
		s.dropSession(c.session)
	}
	s.writeClaim(c, age)
}

// sendWill makes a retained will belated. Its client may have connected elsewhere by now
// and said that it is back, and this broker may be the one that is cut off.
func (s *Server) sendWill(c *claim) {
	w := c.will
	if c.will = nil; s.host.Broker.Revoked(w.token) {
		return
	}
	if _, err := s.host.Publish(s.level, &w.Entry, gateway.Note{Retain: w.retain, Belated: true, Unawaited: true}); err != nil {
		s.host.Logger.Warn("a will could not be retained, and is only published", "subject", w.Subject, "error", err)
		_, _ = s.host.Publish(s.level, &w.Entry, gateway.Note{Unawaited: true}) // only a note can fail
	}
}
