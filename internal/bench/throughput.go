package bench

import (
	"context"
	"time"
)

// measureThroughput returns messages per second. The clock starts with nothing
// in flight and stops when the last message is both acked and delivered, so no
// buffer along the way can flatter the figure.
func measureThroughput(ctx context.Context, sys System, opts Options) (float64, error) {
	var rate float64
	err := withTrial(ctx, sys, opts, Bulk, nil, func(ctx context.Context, t *trial) error {
		if err := flood(ctx, t, WarmUp(opts.Duration)); err != nil {
			return err
		}
		before, start := t.sent, time.Now()
		if err := flood(ctx, t, opts.Duration); err != nil {
			return err
		}
		rate = float64(t.sent-before) / time.Since(start).Seconds()
		return nil
	})
	return rate, err
}

func flood(ctx context.Context, t *trial, d time.Duration) error {
	for start := time.Now(); ; {
		if err := t.send(ctx, len(t.chunk)); err != nil {
			return err
		}
		if time.Since(start) >= d {
			return t.drain(ctx)
		}
	}
}
