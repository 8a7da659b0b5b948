package cluster

import (
	"context"
	"sync"
	"time"
)

// signal wakes everyone who waits for something to change.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

// wait must be called before looking at what may change.
func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

func (s *signal) until(ctx context.Context, done func() bool) error {
	for {
		changed := s.wait()
		if done() {
			return nil
		}
		if !pause(ctx, forever, changed) {
			return context.Cause(ctx)
		}
	}
}

const forever time.Duration = -1

// pause waits for d or for wake, and reports whether ctx still lasts.
func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	var elapsed <-chan time.Time
	if d != forever {
		elapsed = time.After(d)
	}
	select {
	case <-elapsed:
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// within returns a context that ends with either of the two, and has its cause.
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if outer.Err() != nil {
		cancel(context.Cause(outer))
	}
	stop := context.AfterFunc(outer, func() { cancel(context.Cause(outer)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}
