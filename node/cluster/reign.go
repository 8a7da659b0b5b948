package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// writers is how many entries are under way at once: one can be on the
	// leader's disk while another is on the followers'. Commands that arrive
	// meanwhile share the next.
	writers         = 2
	queuedCommands  = 1024
	fullEntryBytes  = 256 << 10
	commandOverhead = 64
	transferPause   = 10 * time.Millisecond
	// maxTimerSleep bounds how late a timer is after the clock was set forward.
	maxTimerSleep = time.Minute
)

// reign is one term in which this member leads.
type reign struct {
	n    *Node
	term uint64
	// ctx ends with the reign.
	ctx       context.Context
	end       context.CancelCauseFunc
	clock     clock
	proposals chan proposal
	changes   chan change
	// confirming is held while the leader asks whether it still is one.
	confirming chan struct{}
}

type proposal struct {
	command command
	done    chan outcome
}

// lead returns when the term is over for this member.
func (n *Node) lead(term uint64, announce func()) {
	r := &reign{n: n, term: term, proposals: make(chan proposal, queuedCommands), changes: make(chan change), confirming: make(chan struct{}, 1)}
	r.ctx, r.end = context.WithCancelCause(n.running)
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() {
		_ = n.changed.until(r.ctx, func() bool { return !n.leads(term) }) // either way it is over
		r.end(ErrNotLeader)
	})
	for range writers {
		tasks.Go(r.write)
	}
	if _, err := r.commit(r.ctx, command{kind: commandTick}); err != nil {
		return
	}
	n.machine.look(func(s *state) {
		r.clock.notBefore(s.now)
		for _, each := range s.sessions {
			each.silentChecks.Store(0)
		}
	})
	tasks.Go(r.steward)
	tasks.Go(r.fireTimers)
	tasks.Go(r.expireSessions)
	n.reign.Store(r)
	announce()
	n.changed.fire()
	<-r.ctx.Done()
	n.reign.Store(nil)
	n.changed.fire()
}

// over returns ErrNotLeader once the reign has ended, which explains any other failure.
func (r *reign) over() error {
	if r.ctx.Err() != nil || !r.n.leads(r.term) {
		return ErrNotLeader
	}
	return nil
}

// commit returns once this member has applied the command.
func (r *reign) commit(ctx context.Context, c command) (outcome, error) {
	p := proposal{c, make(chan outcome, 1)}
	for queue := r.proposals; ; queue = nil {
		select {
		case queue <- p:
		case o := <-p.done:
			return o, o.err
		case <-r.ctx.Done():
			return outcome{}, ErrNotLeader
		case <-ctx.Done():
			return outcome{}, context.Cause(ctx)
		}
	}
}

func (r *reign) write() {
	for {
		var batch []proposal
		select {
		case p := <-r.proposals:
			batch = r.fill(p)
		case <-r.ctx.Done():
			return
		}
		e := entry{term: r.term, time: r.clock.now(), commands: make([]command, len(batch))}
		for i, p := range batch {
			e.commands[i] = p.command
		}
		outcomes := r.apply(seal(&e))
		if outcomes == nil {
			r.end(ErrNotLeader)
			return
		}
		for i, p := range batch {
			p.done <- outcomes[i]
		}
	}
}

func (r *reign) fill(first proposal) []proposal {
	batch := []proposal{first}
	for size := len(first.command.body); size < fullEntryBytes; {
		select {
		case p := <-r.proposals:
			batch = append(batch, p)
			size += len(p.command.body) + commandOverhead
		default:
			return batch
		}
	}
	return batch
}

// apply returns nil if the reign is over.
func (r *reign) apply(data []byte) []outcome {
	for {
		future := r.n.raft.Apply(data, 0)
		err := future.Error()
		if err == nil {
			outcomes, _ := future.Response().([]outcome)
			return outcomes
		}
		// Raft has written nothing then, and the transfer may yet fail.
		if !errors.Is(err, raft.ErrLeadershipTransferInProgress) || !pause(r.ctx, transferPause, nil) {
			return nil
		}
	}
}

// committed returns an index that covers all that was committed before the call,
// and writes nothing. Raft's VerifyLeader only serves to send heartbeats: it
// also counts members without a vote, and answers that were already on their way.
func (r *reign) committed(ctx context.Context) (uint64, error) {
	ctx, cancel := within(ctx, r.ctx)
	defer cancel()
	n := r.n
	index, asked := n.raft.CommitIndex(), heartbeat{r.term, n.transport.nextHeartbeat()}
	confirmed := func() bool {
		return majority(n.members(), func(m Member) bool { return m.ID == n.self.id || n.transport.follows(m.ID, asked) })
	}
	select {
	case r.confirming <- struct{}{}:
		defer func() { <-r.confirming }()
	case <-ctx.Done():
		return 0, ErrNotLeader
	}
	if !confirmed() {
		n.raft.VerifyLeader()
	}
	for {
		// A voter that is removed meanwhile never answers, and need not.
		answered, changed := n.transport.answers.wait(), n.changed.wait()
		if confirmed() {
			return index, r.over()
		}
		select {
		case <-answered:
		case <-changed:
		case <-ctx.Done():
			return 0, cmp.Or(r.over(), context.Cause(ctx))
		}
	}
}

// fireTimers moves the cluster time when a timer is due and nothing else does.
func (r *reign) fireTimers() {
	for {
		agenda, wait := r.n.machine.agenda.wait(), forever
		r.n.machine.look(func(s *state) {
			if next := s.timers.queue; len(next) > 0 {
				wait = min(max(0, time.Duration(next[0].at-r.clock.now())), maxTimerSleep)
			}
		})
		if wait == 0 {
			if _, err := r.commit(r.ctx, command{kind: commandTick}); err != nil {
				return
			}
		} else if !pause(r.ctx, wait, agenda) {
			return
		}
	}
}

// clock is the wall clock, unless that is behind the cluster time. It then runs
// on from there, so that timers keep their pace under a leader whose clock is slow.
type clock struct {
	mu    sync.Mutex
	base  int64
	since time.Time
}

func (c *clock) now() int64 { return c.notBefore(time.Now().UnixNano()) }

func (c *clock) notBefore(floor int64) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if own := c.base + int64(time.Since(c.since)); !c.since.IsZero() && own >= floor {
		return own
	}
	c.base, c.since = floor, time.Now()
	return floor
}
