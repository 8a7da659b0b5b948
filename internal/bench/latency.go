package bench

import (
	"context"
	"math"
	"slices"
	"time"
)

// schedule says when each message of a run at a fixed rate is due.
type schedule struct{ perSecond float64 }

func (s schedule) due(sequence uint64) time.Duration {
	return time.Duration(float64(sequence) / s.perSecond * float64(time.Second))
}

// dueBy counts the messages that are due once elapsed has passed.
func (s schedule) dueBy(elapsed time.Duration) uint64 {
	return uint64(elapsed.Seconds()*s.perSecond) + 1
}

// measureDelivery publishes at a fixed rate and returns, sorted, how long each
// message took to reach the subscriber. Time counts from when a message was
// due, not from when it was sent: a product that holds the publisher up is
// charged for every message that waited, which avoids coordinated omission.
func measureDelivery(ctx context.Context, sys System, opts Options) ([]time.Duration, error) {
	plan := schedule{float64(opts.Rate)}
	warm := plan.dueBy(WarmUp(opts.Duration / 2))
	total := warm + plan.dueBy(opts.Duration/2)

	epoch := time.Now()
	arrivals := make([]time.Duration, total)
	observe := func(sequence uint64) {
		if sequence < total {
			arrivals[sequence] = time.Since(epoch)
		}
	}
	var start time.Time
	err := withTrial(ctx, sys, opts, Paced, observe, func(ctx context.Context, t *trial) error {
		timer, err := newAlarm()
		if err != nil {
			return err
		}
		defer timer.close()
		for start = time.Now(); t.sent < total && err == nil; {
			elapsed := time.Since(start)
			if due := min(plan.dueBy(elapsed), total); due > t.sent {
				err = t.send(ctx, int(min(due-t.sent, uint64(len(t.chunk)))))
			} else {
				err = timer.sleep(plan.due(t.sent) - elapsed)
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range arrivals {
		arrivals[i] -= start.Sub(epoch) + plan.due(uint64(i))
	}
	slices.Sort(arrivals[warm:])
	return arrivals[warm:], nil
}

// measureAcks publishes one message at a time and returns, sorted, how long
// each ack took.
func measureAcks(ctx context.Context, sys System, opts Options) ([]time.Duration, error) {
	samples := make([]time.Duration, 0, 1<<16)
	err := withTrial(ctx, sys, opts, Paced, nil, func(ctx context.Context, t *trial) error {
		for _, phase := range []time.Duration{WarmUp(opts.Duration / 2), opts.Duration / 2} {
			samples = samples[:0]
			for start := time.Now(); len(samples) == 0 || time.Since(start) < phase; {
				took, err := t.sendAcked(ctx)
				if err != nil {
					return err
				}
				samples = append(samples, took)
			}
		}
		return nil
	})
	slices.Sort(samples)
	return samples, err
}

// Percentile is by nearest rank, so the result is always a real sample. It
// takes thousandths because 99.9 has no exact binary form.
func Percentile(sorted []time.Duration, perMille int) time.Duration {
	rank := math.Ceil(float64(len(sorted)) * float64(perMille) / 1000)
	return sorted[max(int(rank), 1)-1]
}
