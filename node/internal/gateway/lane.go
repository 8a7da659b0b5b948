package gateway

import (
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/admit"
)

// batchBytes closes a batch. Four of them, framed, fill one of the journal's blocks.
const batchBytes = 63 << 10

// lane is the publication that all guests share at one ack level, so that cursors do not
// grow with connections. It keeps no batch: if its broker loses one before the ack, the
// lane fails, its guests' clients publish again, and a new lane takes over.
type lane struct {
	host      *Host
	id        frontier.ID
	level     wire.Level
	publisher *admit.Publisher
	builder   wire.Builder
	usedAt    time.Duration

	last, sealed, acked uint64
	copies              int
	cause               string // why acks are late
	failure             *wire.Error
	waiters             waiters
}

func (h *Host) lane(level wire.Level) *lane {
	l := h.lanes[level]
	if l != nil && l.acked == l.last && h.now-l.usedAt >= h.ForgetAfter/2 { // the mesh may soon forget it
		l.publisher.Close()
		l = nil
	}
	if l == nil || l.failure != nil {
		l = h.openLane(frontier.NewID(h.Random.Uint64), level, 0)
		h.lanes[level] = l
	}
	l.usedAt = h.now
	return l
}

func (h *Host) openLane(id frontier.ID, level wire.Level, after uint64) *lane {
	l := &lane{host: h, id: id, level: level, last: after, sealed: after, acked: after, usedAt: h.now}
	l.publisher = h.Gate.Attach(l)
	l.publisher.Open(&wire.Open{Publication: id, Level: level, Freed: after, Acked: after})
	return l
}

// Check says why the guest may not publish a message, if so.
func (g *Guest) Check(e *wire.Entry) *wire.Error {
	limits := &g.host.Limits
	if e.Subject != string(g.checked) || e.Subject == "" {
		if err := limits.CheckSubject(e.Subject); err != nil {
			return err
		}
		if !g.User.Writes.Allows(e.Subject) {
			return g.logDenial(wire.DeniedPublish(g.User.Name, e.Subject))
		}
		g.checked = append(g.checked[:0], e.Subject...)
	}
	return limits.CheckSize(e)
}

// Publish copies in a message that has passed Check, after MayPublish.
func (g *Guest) Publish(level wire.Level, e *wire.Entry, note Note) (Ticket, *wire.Error) {
	g.count(e)
	return g.host.Publish(level, e, note)
}

// Publish is that of a guest who has gone. It fails only if its note does.
func (h *Host) Publish(level wire.Level, e *wire.Entry, note Note) (Ticket, *wire.Error) {
	if level == wire.LevelDefault {
		level = h.DefaultAck
	}
	l := h.lane(level)
	if l.failure != nil && note.Unawaited { // the level cannot be had, and nobody would hear of that
		l = h.lane(wire.Accepted)
	}
	if l.builder.Len()+len(e.Subject)+len(e.Headers)+len(e.Payload) > batchBytes {
		l.seal()
	}
	t := Ticket{host: h, lane: l, level: level, seq: l.last + 1}
	if l.failure != nil {
		return t, nil
	}
	e.Sequence = t.seq
	if note.empty() {
		l.builder.Add(e)
	} else {
		noted, err := h.annotate(l.id, *e, note)
		if err != nil {
			return Ticket{}, err
		}
		l.builder.Add(&noted)
		if l.builder.Note(); !note.Unawaited {
			t.mark = h.Table.Mark()
		}
	}
	l.last++
	return t, nil
}

// Seal admits all that has been published so far.
func (h *Host) Seal() {
	for _, l := range h.lanes {
		if l != nil {
			l.seal()
		}
	}
}

func (l *lane) seal() {
	if l.builder.Len() == 0 {
		return
	}
	h := l.host
	l.sealed, h.admitting = l.last, true
	l.publisher.Admit(l.builder.Finish(l.id, h.Clock.Wall()))
	h.admitting = false
}

// HasRoom implements wire.Sink.
func (*lane) HasRoom() bool { return true }

// Send implements wire.Sink.
func (l *lane) Send(f wire.Frame) {
	switch f := f.(type) {
	case *wire.Ack:
		if f.Sequence > l.acked {
			l.acked, l.copies, l.cause = f.Sequence, f.Copies, ""
			l.waiters.wake(l.host)
		}
	case *wire.Waiting:
		l.cause = f.Cause
	case *wire.Refuse:
		l.fail(&f.Cause)
	case *wire.Resume:
		if f.After < l.sealed {
			l.fail(wire.Errorf(wire.CodeUnavailable, "%s lost messages before they had their copies", l.host.Self.Name()))
		}
	}
}

func (l *lane) fail(cause *wire.Error) {
	if l.failure == nil {
		l.failure = cause
		l.waiters.wake(l.host)
		l.host.Later(func() { l.seal(); l.publisher.Close() })
	}
}
