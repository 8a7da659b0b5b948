package bench

import (
	"context"
	"encoding/binary"
	"fmt"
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
	t := newTrial(opts, sameFiller(opts), 0)
	t.sink.observe = observe
	return t.run(ctx, sys, pattern, opts.Patience, body)
}

func (t *trial) run(ctx context.Context, sys System, pattern Pattern, patience time.Duration, body func(context.Context, *trial) error) error {
	err := t.sink.watch(ctx, patience, func(ctx context.Context) (err error) {
		if t.flow, err = sys.Connect(ctx, pattern, t.sink); err != nil {
			return fmt.Errorf("connect: %w", err)
		}
		defer t.flow.Close()
		if err := body(ctx, t); err != nil {
			return err
		}
		return t.drain(ctx)
	})
	if err != nil {
		return fmt.Errorf("%w (%d sent, %d received)", err, t.sent, t.sink.received.Load())
	}
	return nil
}

// newTrial numbers its messages from first.
func newTrial(opts Options, filler filler, first uint64) *trial {
	chunk := make([][]byte, max(1, min(maxChunkMessages, maxChunkBytes/opts.PayloadBytes, opts.Lead()/2)))
	for i := range chunk {
		chunk[i] = make([]byte, opts.PayloadBytes)
		copy(chunk[i][sequenceBytes:], filler.of(0))
	}
	return &trial{sink: newSink(filler, first), chunk: chunk, lead: uint64(opts.Lead()), sent: first}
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
		if filler := &t.sink.filler; filler.varies() {
			copy(payload[sequenceBytes:], filler.of(t.sent))
		}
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

// WarmUp is how long a load runs before it is timed for d.
func WarmUp(d time.Duration) time.Duration { return d / 5 }

// Sleep returns early, with an error, when ctx ends.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
