package bench

import (
	"context"
	"encoding/binary"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Sink checks and counts what a subscriber receives, with no lock and no
// allocation.
type Sink struct {
	filler filler
	fail   context.CancelCauseFunc
	// observe, unless nil, sees each good message before it is counted, so
	// whoever has waited for the count may read what observe wrote.
	observe func(sequence uint64)

	received atomic.Uint64
	// wakeAt is the count that the publisher is waiting for.
	wakeAt atomic.Uint64
	wake   chan struct{}
}

// newSink expects message first to come next.
func newSink(filler filler, first uint64) *Sink {
	s := &Sink{filler: filler, wake: make(chan struct{}, 1)}
	s.received.Store(first)
	return s
}

// watch runs feed under a context that ends at the first bad message, or when
// nothing has arrived for too long. That is then the error.
func (s *Sink) watch(ctx context.Context, patience time.Duration, feed func(context.Context) error) error {
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	watchdog.Go(func() { failWhenStuck(ctx, s, patience) })
	err := feed(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func failWhenStuck(ctx context.Context, sink *Sink, patience time.Duration) {
	tick := time.NewTicker(patience / 10)
	defer tick.Stop()
	var seen uint64
	for since := time.Now(); time.Since(since) < patience; {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if n := sink.received.Load(); n != seen {
			seen, since = n, time.Now()
		}
	}
	sink.Fail(fmt.Errorf("nothing arrived for %s: a message or an ack is lost, or the brokers are stuck", patience))
}

// Deliver takes one message and does not keep it. Calls must not overlap.
func (s *Sink) Deliver(payload []byte) {
	want := s.received.Load()
	if len(payload) < sequenceBytes || !s.filler.fits(payload) {
		s.Fail(fmt.Errorf("message %d arrived damaged", want))
		return
	}
	switch got := binary.LittleEndian.Uint64(payload); {
	case got < want:
		s.Fail(fmt.Errorf("message %d was repeated after message %d", got, want-1))
		return
	case got > want:
		s.Fail(fmt.Errorf("message %d was lost or overtaken: message %d arrived in its place", want, got))
		return
	}
	if s.observe != nil {
		s.observe(want)
	}
	s.received.Store(want + 1)
	if s.wakeAt.Load() == want+1 {
		select {
		case s.wake <- struct{}{}:
		default:
		}
	}
}

// Fail ends the run. Any goroutine may call it, and the first error stands.
func (s *Sink) Fail(err error) { s.fail(err) }

// await returns once count messages have arrived.
func (s *Sink) await(ctx context.Context, count uint64) error {
	// Deliver stores the count and then loads wakeAt. Doing the reverse here
	// means that one of the two sees the other's store.
	s.wakeAt.Store(count)
	for s.received.Load() < count {
		select {
		case <-s.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
