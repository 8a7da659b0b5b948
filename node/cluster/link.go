package cluster

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	queuedFrames = 64
	// The calls that one link has under way share maxCallBytes, and each counts
	// as at least minCallBytes.
	maxCallBytes = 32 << 20
	minCallBytes = maxCallBytes / (2 * maxOpenRequests)
)

// link carries concurrent calls over one stream. Both ends send keep-alives,
// since a peer that is killed or cut off may be mere silence.
type link struct {
	conn patientConn
	// writer has no deadline on a caller's link: a server that is busy reads no
	// more calls, and would only get busier if they were sent again.
	writer io.Writer
	ctx    context.Context
	cancel context.CancelCauseFunc
	out    chan []byte
	// heard is called whenever bytes arrive. It may be set before run.
	heard func()

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan frame
}

// newLink returns a link that ends with ctx. Its owner must call run.
func newLink(ctx context.Context, conn net.Conn, patience time.Duration) *link {
	l := &link{conn: patientConn{conn, patience}, writer: conn, out: make(chan []byte, queuedFrames), waiting: map[uint64]chan frame{}, heard: func() {}}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	return l
}

// keepAliveOf spaces keep-alives so that a few may be late.
func keepAliveOf(leadershipTimeout, sessionTimeout time.Duration) time.Duration {
	return min(silenceOf(leadershipTimeout), cmp.Or(sessionTimeout, leadershipTimeout)) / 4
}

func (l *link) close() { l.cancel(net.ErrClosed) }

func (l *link) broken() error { return fmt.Errorf("%w: %s", errBroken, context.Cause(l.ctx).Error()) }

// run returns when the link has ended. It passes on each frame that is no answer.
func (l *link) run(keepAlive time.Duration, receive func(frame)) {
	var tasks sync.WaitGroup
	defer tasks.Wait()
	tasks.Go(func() { l.cancel(l.write(keepAlive)) })
	tasks.Go(func() {
		<-l.ctx.Done()
		_ = l.conn.Close()
	})
	for in := bufio.NewReader(l); ; {
		var f frame
		if err := decode(in, maxFrameBytes, &f); err != nil {
			l.cancel(err)
			return
		}
		switch f.op {
		case opKeepAlive:
		case opAnswer:
			if answer := l.forget(f.id); answer != nil {
				answer <- f
			}
		default:
			receive(f)
		}
	}
}

func (l *link) Read(p []byte) (int, error) {
	n, err := l.conn.Read(p)
	if n > 0 {
		l.heard()
	}
	return n, err
}

func (l *link) write(keepAlive time.Duration) error {
	out := bufio.NewWriter(l.writer)
	ticker := time.NewTicker(keepAlive)
	defer ticker.Stop()
	for {
		var data []byte
		select {
		case data = <-l.out:
		case <-ticker.C:
			data = encode(&frame{op: opKeepAlive})
		case <-l.ctx.Done():
			return nil
		}
		_, err := out.Write(data)
		if err == nil && len(l.out) == 0 {
			err = out.Flush()
		}
		if err != nil {
			return err
		}
	}
}

func (l *link) send(ctx context.Context, f frame) error {
	select {
	case l.out <- encode(&f):
		return nil
	case <-l.ctx.Done():
		return l.broken()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (l *link) forget(id uint64) chan frame {
	l.mu.Lock()
	defer l.mu.Unlock()
	answer := l.waiting[id]
	delete(l.waiting, id)
	return answer
}

func (l *link) call(ctx context.Context, f frame) (frame, error) {
	answer := make(chan frame, 1)
	l.mu.Lock()
	l.lastID++
	f.id, l.waiting[l.lastID] = l.lastID, answer
	l.mu.Unlock()
	err := l.send(ctx, f)
	if err == nil {
		select {
		case a := <-answer:
			return a, a.err()
		case <-l.ctx.Done():
			err = l.broken()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if l.forget(f.id) == nil {
		a := <-answer
		return a, a.err()
	}
	return frame{}, err
}

// handler answers a call.
type handler func(ctx context.Context, call frame) (frame, error)

// server answers the calls of one link, each in a goroutine.
type server struct {
	*link
	budget *semaphore.Weighted
}

func newServer(ctx context.Context, conn net.Conn, cfg Config) server {
	// A client that is not heard must stop hearing the leader well before its
	// session expires, or it would not know to let go of what the session holds.
	l := newLink(ctx, conn, cfg.LeadershipTimeout)
	l.writer = &l.conn
	return server{l, semaphore.NewWeighted(maxCallBytes)}
}

func (s server) serve(cfg Config, handle handler) {
	var calls sync.WaitGroup
	defer calls.Wait()
	s.run(keepAliveOf(cfg.LeadershipTimeout, cfg.SessionTimeout), func(call frame) {
		cost := int64(max(len(call.body), minCallBytes))
		if s.budget.Acquire(s.ctx, cost) != nil {
			return
		}
		calls.Go(func() {
			defer s.budget.Release(cost)
			answer, err := handle(s.ctx, call)
			if err == nil {
				err = checkReply(answer.body)
			}
			if err != nil {
				answer = frame{code: codeOf(err), body: []byte(err.Error())}
			}
			answer.op, answer.id = opAnswer, call.id
			// An error that comes of this link's end is not the call's.
			if s.ctx.Err() == nil {
				_ = s.send(s.ctx, answer)
			}
		})
	})
}

// settle waits until the calls under way have been answered.
func (s server) settle() {
	if s.budget.Acquire(s.ctx, maxCallBytes) == nil {
		s.budget.Release(maxCallBytes)
	}
}

// callOnce makes one call on a new stream, and closes that.
func callOnce(ctx context.Context, conn net.Conn, w *welcome, call frame) (frame, error) {
	timeout := cmp.Or(w.leadershipTimeout, unstatedLeadershipTimeout)
	l := newLink(context.Background(), conn, timeout)
	var running sync.WaitGroup
	defer running.Wait()
	defer l.close()
	running.Go(func() { l.run(keepAliveOf(timeout, w.sessionTimeout), func(frame) {}) })
	return l.call(ctx, call)
}
