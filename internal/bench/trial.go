package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"sync"
	"time"
)

// Send is given up to this much at once, which spreads the harness's own cost
// (a clock reading, a look at the lead) thinly.
const (
	maxChunkMessages = 64
	maxChunkBytes    = 64 << 10
)

// trial is the publishing end of one flow. It numbers the messages and keeps
// within the lead.
type trial struct {
	flow  Flow
	sink  *Sink
	chunk [][]byte
	lead  uint64
	sent  uint64
	// allowed is how far sent may go before the sink must be asked again.
	allowed uint64
}

// withTrial connects to sys, runs body and then waits for all that body sent.
// The context that body gets ends at the first bad message, or when nothing has
// arrived for too long.
func withTrial(ctx context.Context, sys System, opts Options, pattern Pattern,
	observe func(sequence uint64), body func(context.Context, *trial) error,
) error {
	var watchdog sync.WaitGroup
	defer watchdog.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	t := newTrial(opts, fail, observe)
	watchdog.Go(func() { failWhenStuck(ctx, t.sink, opts.Patience) })

	var err error
	if t.flow, err = sys.Connect(ctx, pattern, t.sink); err != nil {
		return fmt.Errorf("connect: %w", err)
	}
	if err = body(ctx, t); err == nil {
		err = t.drain(ctx)
	}
	t.flow.Close()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return fmt.Errorf("%w (%d sent, %d received)", err, t.sent, t.sink.received.Load())
	}
	return nil
}

func newTrial(opts Options, fail context.CancelCauseFunc, observe func(uint64)) *trial {
	filler := make([]byte, opts.PayloadBytes-sequenceBytes)
	_, _ = rand.Read(filler) // never fails
	chunk := make([][]byte, max(1, min(maxChunkMessages, maxChunkBytes/opts.PayloadBytes, opts.Lead()/2)))
	for i := range chunk {
		chunk[i] = make([]byte, opts.PayloadBytes)
		copy(chunk[i][sequenceBytes:], filler)
	}
	return &trial{
		sink:  &Sink{filler: filler, fail: fail, observe: observe, wake: make(chan struct{}, 1)},
		chunk: chunk,
		lead:  uint64(opts.Lead()),
	}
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

// next numbers n more payloads, once the lead has room for them.
func (t *trial) next(ctx context.Context, n int) ([][]byte, error) {
	if end := t.sent + uint64(n); end > t.allowed {
		// Waiting for an eighth of the lead keeps the pipe full without a
		// wake-up for every chunk.
		if reach := t.sent + max(uint64(n), t.lead/8); reach > t.lead {
			if err := t.sink.await(ctx, reach-t.lead); err != nil {
				return nil, err
			}
		}
		t.allowed = t.sink.received.Load() + t.lead
	}
	for _, payload := range t.chunk[:n] {
		binary.LittleEndian.PutUint64(payload, t.sent)
		t.sent++
	}
	return t.chunk[:n], ctx.Err()
}

// send publishes n messages, at most a chunk, without waiting for acks.
func (t *trial) send(ctx context.Context, n int) error {
	payloads, err := t.next(ctx, n)
	if err != nil {
		return err
	}
	return t.flow.Send(ctx, payloads)
}

// sendAcked publishes one message and returns how long its ack took.
func (t *trial) sendAcked(ctx context.Context) (time.Duration, error) {
	payloads, err := t.next(ctx, 1)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	err = t.flow.SendAcked(ctx, payloads[0])
	return time.Since(start), err
}

// drain waits until everything sent is both acked and delivered.
func (t *trial) drain(ctx context.Context) error {
	if err := t.flow.Flush(ctx); err != nil {
		return err
	}
	return t.sink.await(ctx, t.sent)
}

func warmUp(d time.Duration) time.Duration { return d / 5 }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
