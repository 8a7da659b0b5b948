package session

import (
	"bytes"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
)

const (
	// batchBytes closes a batch. Four of them, framed, fill one of the journal's blocks.
	batchBytes = 63 << 10
	// bufferBytes also holds a batch of one message of 64 KiB.
	bufferBytes = 68 << 10
	// laneQueueBytes keeps pings and credit from waiting behind a whole backlog.
	laneQueueBytes = 512 << 10
	// flightCost stands for a batch's bookkeeping in the byte budget.
	flightCost = 256
	// stallAfter is how long acks may stand still before another broker is tried.
	stallAfter = 4 * time.Second
)

// buffers spare a busy publisher a copy and an allocation for each batch.
var buffers = sync.Pool{New: func() any { return new([bufferBytes]byte) }}

// Flight is one batch on its way. Its fields are final once Done is closed.
type Flight struct {
	Done        chan struct{}
	Publication frontier.ID
	Level       wire.Level
	Copies      int
	Err         error

	last    uint64
	batch   wire.Batch
	lane    *lane  // that it was last sent on
	laneEnd uint64 // where it ends in that lane's bytes
}

// PublisherConfig describes a publisher. Every field is required.
type PublisherConfig struct {
	Level       wire.Level
	AckTimeout  time.Duration
	BudgetBytes int
}

// Publisher writes one publication at a time, and keeps each batch until every
// live broker has it, or the budget needs its room and it has been acked.
type Publisher struct {
	session *Session
	cfg     PublisherConfig
	id      frontier.ID
	level   wire.Level
	closed  bool
	hungry  bool // it is in the session's set of that name

	builder  wire.Builder
	frame    wire.Publish // kept so that sending allocates nothing
	building *Flight
	subject  string // the last one that passed the check
	last     uint64

	kept                  []*Flight // in order; the first acks of them are acked
	acks                  int
	freed, acked          uint64
	keptBytes             int
	streams               []*stream
	room                  chan struct{}
	progressAt, avoidedAt time.Duration
	idleSince             time.Duration // by the clock that counts pauses too
	cause                 string
	failure               error
}

// stream is the publication on one lane.
type stream struct {
	*lane
	resumed bool
	after   uint64
	end     uint64 // of its last batch, in the lane's bytes
}

// NewPublisher adds a publisher to the session.
func (s *Session) NewPublisher(cfg PublisherConfig) (*Publisher, error) {
	if s.closed {
		return nil, s.errClosed()
	}
	p := &Publisher{session: s, cfg: cfg, level: cfg.Level}
	s.publishers.Add(p)
	p.renew()
	return p, nil
}

// renew ends the publication, whose flights must all be done, and starts another.
func (p *Publisher) renew() {
	s := p.session
	for _, st := range p.streams {
		st.send(&wire.End{Publication: p.id})
	}
	delete(s.byPublication, p.id)
	p.streams, p.kept, p.acks, p.keptBytes, p.last, p.freed, p.acked, p.cause = nil, nil, 0, 0, 0, 0, 0, ""
	p.wake()
	if !p.closed {
		p.id = frontier.NewID(s.cfg.Random.Uint64).For(s.welcome.User)
		s.byPublication[p.id] = p
	}
}

// renewIfIdle gives up a publication that the mesh may soon forget. Brokers would
// take it for a new one that has lost all its messages so far.
func (p *Publisher) renewIfIdle() {
	if s := p.session; p.last > 0 && p.last == p.acked && s.cfg.Clock.Now()-p.idleSince >= s.welcome.ForgetAfter/2 {
		p.renew()
	}
}

// open waits for the first message, so that an idle publisher costs brokers nothing.
func (p *Publisher) open(l *lane) {
	if p.last > 0 {
		p.streams = append(p.streams, &stream{lane: l})
		l.Send(&wire.Open{Publication: p.id, Level: p.level, Freed: p.freed, Acked: p.acked})
	}
}

func (p *Publisher) detach(l *lane) {
	p.streams = slices.DeleteFunc(p.streams, func(st *stream) bool { return st.lane == l })
}

// Check says why brokers would refuse a message, if so.
func (p *Publisher) Check(e *wire.Entry) error {
	limits := &p.session.welcome.Limits
	if p.closed {
		return p.session.errClosed()
	}
	if e.Subject != p.subject || e.Subject == "" {
		if err := limits.CheckSubject(e.Subject); err != nil {
			return err
		}
		if s := p.session; !s.writes.Allows(e.Subject) {
			if len(s.lanes) > 0 && s.lanes[0].Queued() < laneQueueBytes {
				s.lanes[0].Send(&wire.Withheld{Subject: e.Subject})
			}
			return wire.DeniedPublish(s.welcome.User, e.Subject)
		}
		p.subject = e.Subject
	}
	if err := limits.CheckSize(e); err != nil {
		return err
	}
	return nil
}

// Add copies in a message that passed Check, and gives it its sequence. It
// returns nil while the budget is spent: wait for Room. Pump must follow.
func (p *Publisher) Add(e *wire.Entry) *Flight {
	p.renewIfIdle() // a process that wakes may come here before its next tick
	size := len(e.Subject) + len(e.Headers) + len(e.Payload)
	if p.building != nil && p.builder.Len()+size > batchBytes {
		p.seal()
	}
	for p.keptBytes+p.builder.Len()+size > p.cfg.BudgetBytes && p.last > p.freed {
		if p.acks == 0 {
			return nil
		}
		p.free()
	}
	if p.building == nil {
		if p.last == p.acked {
			p.progressAt = p.session.watch.Now()
		}
		p.building = &Flight{Done: make(chan struct{}), Publication: p.id}
	}
	p.last++
	e.Sequence = p.last
	if p.builder.Add(e); p.last == 1 {
		for _, l := range p.session.lanes {
			p.open(l)
		}
	}
	return p.building
}

// Room is closed when Add is worth trying again.
func (p *Publisher) Room() <-chan struct{} {
	if p.room == nil {
		p.room = make(chan struct{})
	}
	return p.room
}

func (p *Publisher) wake() {
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

func (p *Publisher) seal() {
	f := p.building
	switch f.last, f.batch = p.last, p.builder.Finish(p.id, p.session.cfg.Clock.Wall()); {
	case len(f.batch) >= wire.SharedBytes:
	case len(f.batch) >= batchBytes/2 && cap(f.batch) <= 2*bufferBytes:
		buffer, _ := buffers.Get().(*[bufferBytes]byte)
		p.builder.Use(buffer[:])
	default:
		f.batch = bytes.Clone(f.batch)
	}
	p.building, p.kept = nil, append(p.kept, f)
	p.keptBytes += cap(f.batch) + flightCost
}

// free drops the oldest batch, which must have been acked.
func (p *Publisher) free() {
	f := p.kept[0]
	p.kept[0], p.kept, p.acks = nil, p.kept[1:], p.acks-1
	if p.keptBytes -= cap(f.batch) + flightCost; cap(f.batch) == bufferBytes {
		buffers.Put((*[bufferBytes]byte)(f.batch[:bufferBytes]))
	}
	p.freed, f.batch, f.lane = f.last, nil, nil
}

// Pump sends what the lanes have room for.
func (p *Publisher) Pump() {
	for p.sendOne() {
	}
	if !p.hungry && p.hasUnsent() {
		p.hungry = true
		p.session.hungry.Add(p)
	}
}

// pumpAll shares room that a lane has gained, one batch to each publisher in turn.
func (s *Session) pumpAll() {
	for idle := 0; idle < s.hungry.Len(); {
		p, _ := s.hungry.Pop()
		sent := p.sendOne()
		if p.hungry = p.hasUnsent(); p.hungry {
			s.hungry.Add(p)
			idle++
		}
		if sent {
			idle = 0
		}
	}
}

func (p *Publisher) hasUnsent() bool {
	return slices.ContainsFunc(p.streams, func(st *stream) bool { return st.resumed && max(st.after, p.freed) < p.last })
}

// sendOne sends a batch on each lane that can take one. The open batch is closed
// only once the one before has left, so batches grow with load and never linger.
func (p *Publisher) sendOne() (sent bool) {
	for _, st := range p.streams {
		if !st.resumed || st.Queued() >= laneQueueBytes {
			continue
		}
		if st.after >= p.sealed() {
			if p.building == nil || st.Sent()-uint64(st.Queued()) < st.end {
				continue
			}
			if p.seal(); st.after >= p.last { // a broker cannot have what was never sent
				continue
			}
		}
		f := p.kept[sort.Search(len(p.kept), func(i int) bool { return p.kept[i].last > st.after })]
		p.frame.Batch = f.batch
		st.Send(&p.frame)
		p.frame.Batch = nil
		st.after, st.end, f.lane, f.laneEnd, sent = f.last, st.Sent(), st.lane, st.Sent(), true
	}
	return sent
}

func (p *Publisher) sealed() uint64 {
	if len(p.kept) == 0 {
		return 0
	}
	return p.kept[len(p.kept)-1].last
}

func (l *lane) publisherFrame(f wire.Frame) bool {
	publishers := l.session.byPublication
	switch f := f.(type) {
	case *wire.Ack:
		if p := publishers[f.Publication]; p != nil {
			p.ack(f)
		}
	case *wire.Resume:
		if p := publishers[f.Publication]; p != nil {
			p.resume(l, f)
		}
	case *wire.Waiting:
		if p := publishers[f.Publication]; p != nil {
			if p.cause = f.Cause; f.Elsewhere {
				l.session.avoid(l, f.Cause)
			}
		}
	case *wire.Refuse:
		if p := publishers[f.Publication]; p != nil {
			p.refused(&f.Cause)
		}
	default:
		return false
	}
	return true
}

func (p *Publisher) refused(cause *wire.Error) {
	switch cause.Reason {
	case wire.CodeNoDisk:
		p.fail(cause.Message)
	case wire.CodeDenied:
		p.fail(cause.Message, ErrOutcomeUnknown, wire.ErrDenied)
	default:
		p.fail(cause.Message, ErrOutcomeUnknown)
	}
}

// resume also pins the level, so that a failover cannot weaken a default one.
func (p *Publisher) resume(l *lane, f *wire.Resume) {
	for _, st := range p.streams {
		if st.lane != l {
			continue
		}
		if p.level == wire.LevelDefault {
			p.level = f.Level
		}
		if st.resumed, st.after = f.Level == p.level, f.After; !st.resumed {
			p.detach(l)
			p.open(l)
			break
		}
	}
	p.Pump()
}

func (p *Publisher) ack(a *wire.Ack) {
	for ; p.acks < len(p.kept) && p.kept[p.acks].last <= a.Sequence; p.acks++ {
		f := p.kept[p.acks]
		f.Level, f.Copies = p.level, a.Copies
		close(f.Done)
		p.acked, p.progressAt, p.cause = f.last, p.session.watch.Now(), ""
		if p.acked == p.last {
			p.idleSince = p.session.cfg.Clock.Now()
		}
	}
	for p.acks > 0 && p.kept[0].last <= a.Spread {
		p.free()
	}
	p.wake()
}

// uploading counts a long batch that is still crossing a slow link as progress.
func (p *Publisher) uploading(l *lane, received uint64) {
	if p.acks < len(p.kept) && p.kept[p.acks].lane == l && received < p.kept[p.acks].laneEnd {
		p.progressAt = p.session.watch.Now()
	}
}

func (p *Publisher) tick(now time.Duration) {
	s, still := p.session, now-p.progressAt
	switch {
	case p.last == p.acked:
		p.renewIfIdle()
	case still >= p.cfg.AckTimeout:
		p.fail(p.describeTimeout(), ErrOutcomeUnknown)
	case still >= stallAfter && p.avoidedAt <= p.progressAt && len(s.lanes) > 0:
		p.avoidedAt = now
		s.avoid(s.lanes[0], "its acks stalled")
	}
}

func (p *Publisher) describeTimeout() string {
	cause, ack := p.cause, p.level.String()+" ack"
	if len(p.session.lanes) == 0 {
		cause = "no broker answers (" + p.session.Unreachable() + ")"
	} else if cause == "" {
		cause = "the broker gave no reason"
	}
	if p.level == wire.LevelDefault {
		ack = "ack"
	}
	return fmt.Sprintf("no %s in %v: %s", ack, p.cfg.AckTimeout, cause)
}

// failure is a publish that got no ack.
type failure struct {
	message string
	kinds   []error
}

func (f *failure) Error() string   { return f.message }
func (f *failure) Unwrap() []error { return f.kinds }

// fail gives up on all that is unacked. Brokers may hold some of it, and will
// then deliver it, so later messages need a publication without that doubt.
func (p *Publisher) fail(message string, kinds ...error) {
	err := &failure{message: message, kinds: kinds}
	if p.closed {
		err.kinds = append(err.kinds, ErrClosed)
	}
	if p.building != nil {
		p.seal()
	}
	for _, f := range p.kept[p.acks:] {
		f.Err, f.batch = err, nil
		if close(f.Done); p.failure == nil {
			p.failure = err
		}
	}
	p.renew()
}

// Last returns the newest flight that is not done, or nil.
func (p *Publisher) Last() *Flight {
	if p.building == nil && p.acks < len(p.kept) {
		return p.kept[len(p.kept)-1]
	}
	return p.building
}

// TakeFailure returns the first failure since it was last called.
func (p *Publisher) TakeFailure() error {
	err := p.failure
	p.failure = nil
	return err
}

// Close ends the publisher, and reports any messages that are left unacked.
func (p *Publisher) Close() error {
	if p.closed {
		return nil
	}
	p.closed = true
	p.session.publishers.Remove(p)
	last := p.Last()
	p.fail(fmt.Sprintf("closed with %d messages unacked, which may or may not be delivered", p.last-p.acked), ErrOutcomeUnknown)
	if last != nil {
		return last.Err
	}
	return nil
}
