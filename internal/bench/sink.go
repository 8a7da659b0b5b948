package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"sync/atomic"
)

// A payload is its message's number, counted from 0, and then a filler that is
// the same in every message.
const sequenceBytes = 8

// Sink checks and counts what a subscriber receives, with no lock and no
// allocation.
type Sink struct {
	filler []byte
	fail   context.CancelCauseFunc
	// observe, unless nil, sees each good message before it is counted, so
	// whoever has waited for the count may read what observe wrote.
	observe func(sequence uint64)

	received atomic.Uint64
	// wakeAt is the count that the publisher is waiting for.
	wakeAt atomic.Uint64
	wake   chan struct{}
}

// Deliver takes one message and does not keep it. Calls must not overlap.
func (s *Sink) Deliver(payload []byte) {
	want := s.received.Load()
	if len(payload) < sequenceBytes || !bytes.Equal(payload[sequenceBytes:], s.filler) {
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
