package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/client"
)

// The setups of the cost part.
const (
	publishBare       = "publish"
	publishRecorded   = "publish-recorded"
	publishReplicated = "publish-replicated"
)

// measureCost gives each run fresh brokers. Their retention is the default, so that
// a recording that lags costs time and loses nothing.
func (b *archiveBench) measureCost(ctx context.Context) error {
	messages := bench.NewHistory(b.options)
	var contestants []contestant
	for _, setup := range []string{publishBare, publishRecorded, publishReplicated} {
		contestants = append(contestants, contestant{setup, func(ctx context.Context) (rate float64, err error) {
			err = b.withMesh(ctx, client.Durable, nil, func(ctx context.Context, m recordedMesh) (err error) {
				if setup == publishBare {
					nothing := func(context.Context) error { return nil }
					rate, err = b.throughput(ctx, m, messages.Again(), nothing, nothing)
				} else {
					rate, err = b.recordedThroughput(ctx, m, messages.Again(), setup == publishReplicated)
				}
				return err
			})
			return rate, err
		}})
	}
	return b.alternate(ctx, b.rounds, b.report.Samples, contestants)
}

func (b *archiveBench) recordedThroughput(ctx context.Context, m recordedMesh, history *bench.History, replicated bool) (float64, error) {
	c, err := m.connect(ctx, homeBroker)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	r, err := m.record(ctx, c, "all", history)
	if err != nil {
		return 0, err
	}
	replicas := 0
	if replicated {
		replicas = 1
		if _, err := r.archive.Replicate(ctx, r.name, m.cluster.Ports[spareBroker].Addr(), client.ReplicateOptions{Follow: true}); err != nil {
			return 0, err
		}
	}
	catchUp := func(ctx context.Context) error {
		state, err := r.awaitCaughtUp(ctx)
		if err == nil && len(state.Replicas) != replicas {
			err = fmt.Errorf("the recording has %d replicas, and should have %d", len(state.Replicas), replicas)
		}
		return err
	}
	rate, err := b.throughput(ctx, m, history, catchUp, func(ctx context.Context) error {
		if _, err := r.stop(ctx); err != nil || !replicated {
			return err
		}
		return catchUp(ctx)
	})
	if err == nil {
		_, err = r.readBack(ctx)
	}
	return rate, err
}

// throughput starts the clock after catchUp and stops it after finish, so that a
// recording is charged for all of the timed load, and for none of the warm-up.
func (b *archiveBench) throughput(ctx context.Context, m recordedMesh, history *bench.History, catchUp, finish func(context.Context) error) (rate float64, err error) {
	err = history.Write(ctx, m, func(ctx context.Context, w bench.Writer) error {
		if err := w.Flood(ctx, bench.WarmUp(b.options.Duration)); err != nil {
			return err
		}
		if err := catchUp(ctx); err != nil {
			return err
		}
		before, start := history.Count(), time.Now()
		if err := w.Flood(ctx, b.options.Duration); err != nil {
			return err
		}
		err := finish(ctx)
		rate = float64(history.Count()-before) / time.Since(start).Seconds()
		return err
	})
	return rate, err
}
