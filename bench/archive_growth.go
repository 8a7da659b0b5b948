package main

import (
	"context"
	"fmt"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/client"
)

// The setups of the growth part.
const (
	growthSmall = "small"
	growthLarge = "large"
)

// Its figures, beside those of the seeks.
const (
	recordingSize  bench.Figure = "recording_mb"
	restartReady   bench.Figure = "restart_ready_ms"
	restartServing bench.Figure = "restart_serving_ms"
	restingRSS     bench.Figure = "resting_rss_mb"
	replayRSS      bench.Figure = "replay_rss_mb"
)

// retentionBytes is below the small size, so that the journals are equally full at
// both and only the recording differs.
func (b *archiveBench) retentionBytes() int64 { return max(b.smallBytes/2, 4<<20) }

// growthDiskBytes allows for journals that drop a segment late, and for the rounds' own writes.
func (b *archiveBench) growthDiskBytes() int64 {
	return b.largeBytes*11/10 + 2*bench.ClusterSize*b.retentionBytes()
}

// measureGrowth takes the same figures of one active recording at two sizes.
func (b *archiveBench) measureGrowth(ctx context.Context) error {
	settings := []string{fmt.Sprintf("AETHER_RETENTION_BYTES=%d", b.retentionBytes())}
	return b.withMesh(ctx, client.Durable, settings, func(ctx context.Context, m recordedMesh) error {
		// This client's broker is never restarted.
		c, err := m.connect(ctx, spareBroker)
		if err != nil {
			return err
		}
		defer c.Close()
		r, err := m.record(ctx, c, "growing", bench.NewHistory(b.options))
		if err != nil {
			return err
		}
		if err := b.measureAt(ctx, m, r, growthSmall, b.smallBytes); err != nil {
			return err
		}
		return b.measureAt(ctx, m, r, growthLarge, b.largeBytes)
	})
}

func (b *archiveBench) measureAt(ctx context.Context, m recordedMesh, r recording, setup string, bytes int64) error {
	b.say("growing the recording to %s", recordingSize.Format(bench.Megabytes(bytes)))
	for range b.restarts {
		state, err := b.grow(ctx, m, r, bytes)
		if err != nil {
			return fmt.Errorf("grow the %s recording: %w", setup, err)
		}
		figures := bench.Figures{recordingSize: bench.Megabytes(state.Bytes)}
		if err := b.growthRound(ctx, m, r, figures); err != nil {
			return fmt.Errorf("the %s recording: %w", setup, err)
		}
		b.note(b.report.Samples, setup, figures)
		// The next restart must have an open segment to recover too.
		bytes = state.Bytes + b.smallBytes/100
	}
	return nil
}

// grow publishes in steps that fit well within retention, and lets the recording
// take in each. It always publishes something.
func (b *archiveBench) grow(ctx context.Context, m recordedMesh, r recording, bytes int64) (state client.Recording, err error) {
	err = r.history.Write(ctx, m, func(ctx context.Context, w bench.Writer) error {
		for before := r.history.Count(); ; {
			if state, err = r.awaitCaughtUp(ctx); err != nil || state.Bytes >= bytes && r.history.Count() > before {
				return err
			}
			step := min(bytes-state.Bytes, b.retentionBytes()/4) / int64(b.options.PayloadBytes)
			if err := w.Send(ctx, uint64(max(1, step))); err != nil {
				return err
			}
		}
	})
	return state, err
}

// growthRound begins with a restart, so that the home's memory owes nothing to the publishing.
func (b *archiveBench) growthRound(ctx context.Context, m recordedMesh, r recording, figures bench.Figures) error {
	began, err := m.cluster.Restart(ctx, homeBroker)
	if err != nil {
		return fmt.Errorf("restart: %w", err)
	}
	figures[restartReady] = bench.Milliseconds(time.Since(began))
	c, err := m.connect(ctx, homeBroker)
	if err != nil {
		return err
	}
	defer c.Close()
	r = r.through(c)
	if err := r.awaitServing(ctx, m.patience); err != nil {
		return fmt.Errorf("replay after a restart: %w", err)
	}
	figures[restartServing] = bench.Milliseconds(time.Since(began))

	if err := bench.Sleep(ctx, b.options.Settle); err != nil {
		return err
	}
	home := m.cluster.Processes[homeBroker]
	resting, err := home.ResidentBytes()
	if err != nil {
		return err
	}
	peak, err := bench.PeakResident(ctx, []bench.Broker{home}, func(ctx context.Context) error {
		took, err := r.readBack(ctx)
		figures[bench.MessagesPerSecond] = float64(r.history.Count()) / took.Seconds()
		return err
	})
	if err != nil {
		return fmt.Errorf("full replay: %w", err)
	}
	figures[restingRSS], figures[replayRSS] = bench.Megabytes(resting), bench.Megabytes(peak)
	return seeker{recording: r, patience: m.patience}.measure(ctx, b.seeks, figures)
}

// awaitServing returns once the last message can be replayed. A broker that opened
// its recordings only after it was ready would otherwise hide that time.
func (r recording) awaitServing(ctx context.Context, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return retry(ctx, patience, func(ctx context.Context) error {
		_, _, err := r.seek(ctx, client.AtPosition(r.history.Count()-1))
		return err
	})
}
