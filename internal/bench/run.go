package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Run takes the measures that opts asks for and setup allows. On an error it
// still returns the figures taken before it. However it ends, no process and no
// file of its own is left.
func Run(ctx context.Context, setup Setup, opts Options) (Figures, error) {
	r := runner{setup: setup, opts: opts, figures: Figures{}}
	if err := opts.Validate(); err != nil {
		return r.figures, err
	}
	var err error
	if opts.wants(Throughput) || opts.wants(Latency) || opts.wants(Memory) {
		err = WithSystem(ctx, setup, opts, r.healthy)
	}
	if err == nil && opts.wants(Kill) {
		err = r.worstStall(ctx, KillStall, Broker.Kill)
	}
	if err == nil && opts.wants(Freeze) {
		err = r.worstStall(ctx, FreezeStall, Broker.Freeze)
	}
	if err != nil && ctx.Err() != nil {
		// Ctrl-C reaches the brokers too, and their exit is not the cause.
		err = ctx.Err()
	}
	return r.figures, err
}

type runner struct {
	setup   Setup
	opts    Options
	figures Figures
}

// WithSystem gives use fresh brokers, so that no run inherits a full journal, a
// grown heap or a missing member from another. They and their files go when it returns.
func WithSystem(ctx context.Context, setup Setup, opts Options, use func(context.Context, System) error) (err error) {
	parent := opts.Dir
	if parent != "" {
		// Brokers run in directories of their own, where a relative path would mislead them.
		if parent, err = filepath.Abs(parent); err != nil {
			return err
		}
	}
	dir, err := os.MkdirTemp(parent, "aether-bench-")
	if err != nil {
		return fmt.Errorf("make a directory for the brokers (choose another with --dir): %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	sys, err := setup.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer sys.Close()
	runtime.GC() // the last run's garbage is not this one's cost
	if err := use(ctx, sys); err != nil {
		return errors.Join(err, crashes(sys.Brokers()))
	}
	return nil
}

// healthy takes the measures that need no fault. The heaviest comes last, so
// that its aftermath disturbs no other.
func (r runner) healthy(ctx context.Context, sys System) error {
	var weighed []Broker
	if r.opts.wants(Memory) {
		weighed = sys.Brokers()
	}
	if len(weighed) > 0 {
		if err := Sleep(ctx, r.opts.Settle); err != nil {
			return err
		}
		idle, err := largestResident(weighed)
		if err != nil {
			return err
		}
		r.record(IdleRSS, Megabytes(idle))
	}
	if r.opts.wants(Latency) {
		if err := r.latency(ctx, sys); err != nil {
			return err
		}
	}
	if !r.opts.wants(Throughput) && len(weighed) == 0 {
		return nil
	}
	var rate float64
	peak, err := PeakResident(ctx, weighed, func(ctx context.Context) (err error) {
		rate, err = measureThroughput(ctx, sys, r.opts)
		return err
	})
	if err != nil {
		return fmt.Errorf("throughput: %w", err)
	}
	if r.opts.wants(Throughput) {
		r.record(MessagesPerSecond, rate)
	}
	if len(weighed) > 0 {
		r.record(LoadedRSS, Megabytes(peak))
	}
	return nil
}

func (r runner) latency(ctx context.Context, sys System) error {
	samples, err := measureDelivery(ctx, sys, r.opts)
	if err != nil {
		return fmt.Errorf("delivery latency: %w", err)
	}
	r.record(DeliveryP50, Milliseconds(Percentile(samples, 500)))
	r.figures[DeliveryP99] = Milliseconds(Percentile(samples, 990))
	r.figures[DeliveryP999] = Milliseconds(Percentile(samples, 999))
	r.figures[DeliveryMax] = Milliseconds(Percentile(samples, 1000))
	if r.setup.Unacked {
		return nil
	}
	if samples, err = measureAcks(ctx, sys, r.opts); err != nil {
		return fmt.Errorf("ack latency: %w", err)
	}
	r.record(AckP50, Milliseconds(Percentile(samples, 500)))
	r.figures[AckP99] = Milliseconds(Percentile(samples, 990))
	return nil
}

// worstStall records a figure only when every victim's run succeeded: the worst
// of some of them would flatter the product.
func (r runner) worstStall(ctx context.Context, figure Figure, strike func(Broker) error) error {
	var worst float64
	for _, role := range r.setup.Victims {
		err := WithSystem(ctx, r.setup, r.opts, func(ctx context.Context, sys System) error {
			stall, err := measureStall(ctx, sys, r.opts, role, strike)
			if err == nil {
				worst = max(worst, Milliseconds(stall))
				r.opts.progress("%s of the %s: %s", figure.Label(), role, figure.Format(Milliseconds(stall)))
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s of the %s: %w", figure.Label(), role, err)
		}
	}
	if len(r.setup.Victims) > 0 {
		r.figures[figure] = worst
	}
	return nil
}

func (r runner) record(figure Figure, value float64) {
	r.figures[figure] = value
	r.opts.progress("%s: %s", figure.Label(), figure.Format(value))
}
