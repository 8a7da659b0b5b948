package queue

import (
	"cmp"
	"slices"
	"time"

	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/wire"
)

const (
	// windowBytes bounds what one member has unsettled, give or take one message.
	windowBytes = 256 << 10
	// maxHeldBytes bounds the batches that a group keeps for their unsettled messages.
	maxHeldBytes = 64 << 20
	// retryDelay keeps a message that every member hands back from going round at full speed.
	retryDelay = 250 * time.Millisecond
	// settleBudget bounds the work of one Settle. A member that keeps to its window needs a quarter.
	settleBudget = 4 * wire.MaxWindow
)

type messageID struct {
	publication frontier.ID
	seq         uint64
}

// lot is a batch with messages that are not settled.
type lot struct {
	batch     wire.Batch
	jobs      []job
	unsettled int
}

// job is one message.
type job struct {
	wire.Entry
	lot            *lot
	again, settled bool
	since          time.Duration // it was dealt, or handed back
}

func (j *job) id() messageID { return messageID{j.lot.batch.Publication(), j.Sequence} }
func (j *job) size() int     { return len(j.Subject) + len(j.Headers) + len(j.Payload) }

// dealer is where a group's messages are.
type dealer struct {
	lots      map[frontier.ID]*fifo.Set[*lot]
	heldBytes int
	waiting   []*job
	resting   []*job            // handed back, oldest first
	free      fifo.Set[*member] // those with room, in turn
	builder   wire.Builder
	checkedAt time.Duration
}

func (m *member) hasRoom() bool { return len(m.jobs) < m.window && m.bytes < windowBytes }

// HasRoom implements wire.Sink. What no member has room for waits in the journal.
func (g *group) HasRoom() bool {
	return len(g.waiting) == 0 && g.free.Len() > 0 && g.heldBytes < maxHeldBytes && len(g.resting) < wire.MaxWindow
}

func (g *group) take(b wire.Batch) {
	if len(b) < wire.SharedBytes {
		b = slices.Clone(b)
	}
	l := &lot{batch: b}
	if !b.Sparse() {
		l.jobs = make([]job, 0, b.Range().Count())
	}
	for m := b.Messages(); m.Next(); {
		l.jobs = append(l.jobs, job{Entry: m.Entry, lot: l})
	}
	for i := range l.jobs {
		g.waiting = append(g.waiting, &l.jobs[i])
	}
	if g.lots == nil {
		g.lots = map[frontier.ID]*fifo.Set[*lot]{}
	}
	if g.lots[b.Publication()] == nil {
		g.lots[b.Publication()] = new(fifo.Set[*lot])
	}
	g.lots[b.Publication()].Add(l)
	l.unsettled, g.heldBytes = len(l.jobs), g.heldBytes+len(b)
	g.deal()
}

// deal gives the members that have room equal shares, in turn.
func (g *group) deal() {
	for len(g.waiting) > 0 && g.free.Len() > 0 {
		share := (len(g.waiting) + g.free.Len() - 1) / g.free.Len()
		m, _ := g.free.Pop()
		g.dealTo(m, share)
		if m.hasRoom() {
			g.free.Add(m)
		}
	}
}

// dealTo sends as many of the next jobs as make one batch.
func (g *group) dealTo(m *member, most int) {
	first, n := g.waiting[0], 0
	for ; n < most && m.hasRoom(); n++ {
		j := g.waiting[n]
		if j.lot != first.lot || j.again != first.again || (n > 0 && j.Sequence < g.waiting[n-1].Sequence) {
			break
		}
		m.jobs[j.id()], m.bytes, j.since = j, m.bytes+j.size(), g.desk.now
	}
	batch := first.lot.batch
	if n < len(first.lot.jobs) {
		for _, j := range g.waiting[:n] {
			g.builder.Add(&j.Entry)
		}
		batch = g.builder.Finish(batch.Publication(), batch.Time())
		if m.broker == g.desk.cfg.Self { // it waits in the inbox
			g.builder.Use(nil)
		}
	}
	clear(g.waiting[:n])
	g.waiting = g.waiting[n:]
	g.desk.send(m.broker, &wire.Deal{Member: m.seat, Again: first.again, Batch: batch})
}

func (g *group) release(m *member, j *job) {
	delete(m.jobs, j.id())
	if m.bytes -= j.size(); m.hasRoom() {
		g.free.Add(m)
	}
}

// held returns a member's jobs that pass a test, in order.
func (m *member) held(passes func(*job) bool) (jobs []*job) {
	for _, j := range m.jobs {
		if passes(j) {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int {
		return cmp.Or(a.lot.batch.Publication().Compare(b.lot.batch.Publication()), cmp.Compare(a.Sequence, b.Sequence))
	})
	return jobs
}

// takeBack puts some of a member's jobs first in line.
func (g *group) takeBack(m *member, passes func(*job) bool) {
	jobs := m.held(passes)
	for _, j := range jobs {
		g.release(m, j)
		j.again = true
	}
	if len(jobs) > 0 {
		g.waiting = append(jobs, g.waiting...)
	}
}

func (g *group) settle(m *member, f *wire.Settle) {
	budget := uint64(settleBudget)
	for _, span := range f.Spans {
		work := min(span.Count(), uint64(len(m.jobs)))
		if work > budget {
			break
		}
		if budget -= work; work < span.Count() {
			for _, j := range m.held(func(j *job) bool {
				return j.id().publication == span.Publication && span.First <= j.Sequence && j.Sequence <= span.Last
			}) {
				g.settleJob(m, j, f.Again)
			}
			continue
		}
		for seq := span.First; seq <= span.Last; seq++ {
			if j := m.jobs[messageID{span.Publication, seq}]; j != nil {
				g.settleJob(m, j, f.Again)
			}
		}
	}
	g.resume()
}

func (g *group) settleJob(m *member, j *job, again bool) {
	if g.release(m, j); again {
		j.again, j.since = true, g.desk.now
		g.resting = append(g.resting, j)
		return
	}
	j.settled, g.settled = true, true
	l, id := j.lot, j.lot.batch.Publication()
	if l.unsettled--; l.unsettled > 0 {
		return
	}
	g.heldBytes -= len(l.batch)
	if g.lots[id].Remove(l); g.lots[id].Len() == 0 {
		delete(g.lots, id)
	}
}

func (g *group) firstUnsettled(id frontier.ID) (seq uint64, held bool) {
	if lots := g.lots[id]; lots != nil {
		for l := range lots.All() {
			return l.jobs[slices.IndexFunc(l.jobs, func(j job) bool { return !j.settled })].Sequence, true
		}
	}
	return 0, false
}

func (g *group) tickDealer() {
	now, before := g.desk.now, len(g.waiting)
	for len(g.resting) > 0 && now-g.resting[0].since >= retryDelay {
		g.waiting, g.resting = append(g.waiting, g.resting[0]), g.resting[1:]
	}
	if now-g.checkedAt >= retryDelay {
		g.checkedAt = now
		for m := range g.members.All() {
			g.expire(m)
		}
	}
	if len(g.waiting) > before {
		g.resume()
	}
}

// expire takes back what a member has kept too long, and puts it last in turn.
func (g *group) expire(m *member) {
	if m.ackTimeout == 0 {
		return
	}
	before := len(m.jobs)
	g.takeBack(m, func(j *job) bool { return g.desk.now-j.since >= m.ackTimeout })
	if len(m.jobs) < before && m.hasRoom() {
		g.free.Remove(m)
		g.free.Add(m)
	}
}
