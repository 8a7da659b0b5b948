package cluster

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/aether/aether/internal/codec"
)

// Submit has the service apply a request of up to 8 MiB, and returns the reply
// once a majority has synced the request and this member has applied it too. It
// works on any member, and follows the leader for as long as ctx lasts. If there
// is none by then, the error wraps [ErrNoLeader].
//
// After an error the request was or will be applied once, or never.
func (n *Node) Submit(ctx context.Context, request []byte) ([]byte, error) {
	if err := checkSize("request", request); err != nil {
		return nil, err
	}
	ctx, cancel := within(ctx, n.running)
	defer cancel()
	t, err := n.tickets.take(ctx)
	if err != nil {
		return nil, n.explain(err)
	}
	reply, err := n.askAndApply(ctx, frame{op: opSubmit, ticket: t, body: bytes.Clone(request)})
	n.tickets.giveBack(t, reply, err)
	return bytes.Clone(reply), err
}

func (n *Node) releaseReplies() {
	n.tickets.releaseAtRest(n.running, func(t ticket) { _, _ = n.ask(n.running, frame{op: opSubmit, ticket: t}) })
}

// SubmitAsLeader is Submit for what a leader has decided. It is never forwarded
// or sent again, and fails with [ErrNotLeader] unless this member is the ready
// leader of the term. A request that was under way when the lead was lost may
// still be applied, but only before the next leader is ready.
func (n *Node) SubmitAsLeader(ctx context.Context, term uint64, request []byte) ([]byte, error) {
	if err := checkSize("request", request); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	o, err := outcome{}, ErrNotLeader
	if r := n.reign.Load(); r != nil && r.term == term {
		o, err = r.commit(ctx, command{kind: commandDecide, body: bytes.Clone(request)})
	}
	if stopped := n.Err(); err != nil && stopped != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotLeader, stopped)
	}
	return o.reply, err
}

// Sync returns once this member has applied all that was committed before the
// call, so that a read of its service is up to date. It needs a leader and a
// majority as Submit does, and writes nothing.
func (n *Node) Sync(ctx context.Context) error {
	ctx, cancel := within(ctx, n.running)
	defer cancel()
	_, err := n.askAndApply(ctx, frame{op: opSync})
	return err
}

func (n *Node) askAndApply(ctx context.Context, call frame) ([]byte, error) {
	answer, err := n.ask(ctx, call)
	if err != nil {
		return nil, err
	}
	if err := n.machine.await(ctx, answer.index); err != nil {
		return nil, n.explain(fmt.Errorf("entry %d is committed, and this member has yet to apply it: %w", answer.index, err))
	}
	return answer.body, nil
}

// ask makes a call on whoever leads, as often as it takes. ctx must end with
// the node.
func (n *Node) ask(ctx context.Context, call frame) (frame, error) {
	for ctx.Err() == nil {
		changed := n.changed.wait()
		answer, err := n.askOnce(ctx, call)
		if err == nil || !retriable(err) && ctx.Err() == nil {
			return answer, err
		}
		pause(ctx, n.cfg.silence()/20, changed)
	}
	return frame{}, n.explain(context.Cause(ctx))
}

func (n *Node) askOnce(ctx context.Context, call frame) (frame, error) {
	if r := n.reign.Load(); r != nil {
		return r.answer(ctx, n.self, n.dir.identity().boot, call)
	}
	l, err := n.linkToLeader(ctx)
	if err != nil {
		return frame{}, err
	}
	return l.call(ctx, call)
}

// explain adds what the cluster lacks to the error of a wait that was cut short.
func (n *Node) explain(err error) error {
	if stopped := n.Err(); stopped != nil {
		return stopped
	}
	s := n.Status()
	if leader, _ := s.member(s.Leader); !leader.InTouch || s.Role == Leader && !majority(s.Members, inTouch) {
		return fmt.Errorf("%w: %w", err, s.noLeader())
	}
	return err
}

// uplink is a follower's link to its leader.
type uplink struct {
	dialing chan struct{}

	mu     sync.Mutex
	link   *link
	leader string
	closed bool
	tasks  sync.WaitGroup
}

func (u *uplink) to(leader string) *link {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.link == nil || u.leader != leader || u.link.ctx.Err() != nil {
		return nil
	}
	return u.link
}

// keepOnlyTo breaks off the calls to a leader that is one no more.
func (u *uplink) keepOnlyTo(leader string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.link != nil && u.leader != leader {
		u.link.close()
	}
}

func (u *uplink) close() {
	u.mu.Lock()
	u.closed = true
	u.mu.Unlock()
	u.tasks.Wait()
}

func (n *Node) linkToLeader(ctx context.Context) (*link, error) {
	u, leader := &n.uplink, n.leader()
	if leader.id == "" || leader.id == n.self.id {
		return nil, ErrNotLeader
	}
	if l := u.to(leader.id); l != nil {
		return l, nil
	}
	select {
	case u.dialing <- struct{}{}:
		defer func() { <-u.dialing }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if n.leader() != leader {
		return nil, ErrNotLeader
	}
	if l := u.to(leader.id); l != nil {
		return l, nil
	}
	conn, w, err := n.dialMember(ctx, leader, purposeLeader)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBroken, err)
	}
	u.keepOnlyTo(leader.id)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		_ = conn.Close()
		return nil, n.Err()
	}
	l := newLink(n.running, conn, max(n.cfg.silence(), silenceOf(w.leadershipTimeout)))
	l.heard = func() { n.contacts.heard(leader.id, "") }
	u.link, u.leader = l, leader.id
	u.tasks.Go(func() { l.run(keepAliveOf(n.cfg.LeadershipTimeout, n.cfg.SessionTimeout), func(frame) {}) })
	return l, nil
}

// serveMember is the leader's end of an uplink.
func (r *reign) serveMember(conn net.Conn, h *hello) {
	srv := newServer(r.ctx, conn, r.n.cfg)
	// awaited has the entries that the member is about to wait for.
	awaited := make(chan uint64, queuedFrames)
	var telling sync.WaitGroup
	defer telling.Wait()
	telling.Go(func() {
		for told := uint64(0); ; {
			select {
			case index := <-awaited:
				for range len(awaited) {
					index = max(index, <-awaited)
				}
				if index > told {
					told = index
					r.n.transport.tellCommitted(h.from, r.term, index)
				}
			case <-srv.ctx.Done():
				return
			}
		}
	})
	srv.serve(r.n.cfg, func(ctx context.Context, call frame) (frame, error) {
		answer, err := r.answer(ctx, h.from, h.boot, call)
		select {
		case awaited <- answer.index:
		default:
		}
		return answer, err
	})
}

// answer serves a member's call, which may be the leader's own.
func (r *reign) answer(ctx context.Context, from peer, boot uint64, call frame) (frame, error) {
	switch call.op {
	case opSubmit:
		o, err := r.commit(ctx, command{kind: commandSubmit, member: from.id, boot: boot, ticket: call.ticket, body: call.body})
		if err == nil {
			err = checkReply(o.reply)
		}
		return frame{index: o.index, body: o.reply}, err
	case opSync:
		index, err := r.committed(ctx)
		return frame{index: index}, err
	case opStatus:
		return frame{body: codec.Marshal(new(codedStatus(r.n.Status())))}, nil
	case opJoin:
		return frame{}, r.join(ctx, from)
	case opPromote:
		return frame{}, r.inTurn(ctx, func() error { return r.promote(from) })
	case opRemove:
		return frame{}, r.inTurn(ctx, func() error { return r.remove(string(call.body)) })
	case opAppoint:
		return frame{}, r.inTurn(ctx, func() error { return r.honour(appointment{call.index, string(call.body)}) })
	}
	return frame{}, errUnknownCall(call.op)
}
