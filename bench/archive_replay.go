package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/client"
)

// The setups of the replay part.
const (
	replayOrdered    = "replay-jetstream"
	replayPlain      = "replay"
	replayCompressed = "replay-compressed"
	replaySingles    = "replay-singles"
	replayForwarded  = "replay-forwarded"
)

const (
	// Each way to pull gets tuningRounds tries at one part in tuningShare of the stream.
	tuningRounds = 2
	tuningShare  = 5
)

// measureReplay keeps both products running, so that their rounds can alternate.
func (b *archiveBench) measureReplay(ctx context.Context) error {
	history := bench.NewHistory(b.options)
	b.say("filling a stream with %s messages", bench.Number(float64(b.messages)))
	return b.withStream(ctx, history, func(ctx context.Context, stream *storedStream) error {
		// The ack level changes nothing in a recording, and this one fills it soonest.
		return b.withMesh(ctx, client.Accepted, nil, func(ctx context.Context, m recordedMesh) error {
			home, err := m.connect(ctx, homeBroker)
			if err != nil {
				return err
			}
			defer home.Close()
			elsewhere, err := m.connect(ctx, spareBroker)
			if err != nil {
				return err
			}
			defer elsewhere.Close()
			b.say("filling the recordings")
			plain, compressed, err := b.recordBulk(ctx, m, home, history.Again())
			if err != nil {
				return err
			}
			singles, err := b.recordSingles(ctx, m, home, history.Again())
			if err != nil {
				return err
			}
			pull, err := b.bestPull(ctx, stream)
			if err != nil {
				return err
			}
			whole := func(setup string, r recording) contestant {
				return b.reading(setup, r.history, r.history.Count(), r.replay)
			}
			return b.alternate(ctx, b.rounds, b.report.Samples, []contestant{
				b.reading(replayOrdered, history, b.messages, stream.reader(pull, b.messages)),
				whole(replayPlain, plain), whole(replayCompressed, compressed),
				whole(replaySingles, singles), whole(replayForwarded, plain.through(elsewhere)),
			})
		})
	})
}

// recordBulk records one load twice, and compresses the second recording.
func (b *archiveBench) recordBulk(ctx context.Context, m recordedMesh, c *client.Client, history *bench.History) (plain, compressed recording, err error) {
	if plain, err = m.record(ctx, c, "plain", history); err != nil {
		return plain, compressed, err
	}
	if compressed, err = m.record(ctx, c, "compressed", history); err != nil {
		return plain, compressed, err
	}
	err = history.Write(ctx, m, func(ctx context.Context, w bench.Writer) error {
		if err := w.Send(ctx, b.messages); err != nil {
			return err
		}
		state, err := plain.stop(ctx)
		if err != nil {
			return err
		}
		b.report.RecordingBytes = state.Bytes
		_, err = compressed.stop(ctx)
		return err
	})
	if err == nil {
		b.report.CompressedBytes, err = compressed.compress(ctx)
	}
	return plain, compressed, err
}

// compress returns the size that is left.
func (r recording) compress(ctx context.Context) (int64, error) {
	if _, err := r.archive.Compress(ctx, r.name); err != nil {
		return 0, err
	}
	state, err := r.archive.Get(ctx, r.name)
	for _, segment := range state.Segments {
		if !segment.Compressed && segment.StopPosition > segment.StartPosition {
			return 0, fmt.Errorf("segment %s of recording %s was left uncompressed", segment.File, r.name)
		}
	}
	return state.Bytes, err
}

func (b *archiveBench) recordSingles(ctx context.Context, m recordedMesh, c *client.Client, history *bench.History) (recording, error) {
	r, err := m.record(ctx, c, "singles", history)
	if err != nil {
		return r, err
	}
	return r, history.Write(ctx, m, func(ctx context.Context, w bench.Writer) error {
		if err := w.SendSingly(ctx, b.singles); err != nil {
			return err
		}
		_, err := r.stop(ctx)
		return err
	})
}

// bestPull tries each way to read the stream, and returns the fastest on this machine.
func (b *archiveBench) bestPull(ctx context.Context, stream *storedStream) (best orderedPull, err error) {
	count := max(1, b.messages/tuningShare)
	var contestants []contestant
	for _, pull := range orderedPulls() {
		contestants = append(contestants, b.reading(pull.String(), stream.history, count, stream.reader(pull, count)))
	}
	if err := b.alternate(ctx, min(tuningRounds, b.rounds), b.report.NATSCandidates, contestants); err != nil {
		return best, err
	}
	var fastest float64
	for _, pull := range orderedPulls() {
		// Noise only ever slows a try, so the best one says most.
		if rate := slices.Max(b.report.NATSCandidates[pull.String()][bench.MessagesPerSecond]); rate > fastest {
			best, fastest = pull, rate
		}
	}
	b.report.NATSTuning = best.String()
	return best, nil
}

// reading repeats a reader that is done too soon to be timed well.
func (b *archiveBench) reading(setup string, history *bench.History, count uint64, read bench.Reader) contestant {
	return contestant{setup, func(ctx context.Context) (float64, error) {
		var messages uint64
		var spent time.Duration
		for messages == 0 || spent < b.options.Duration/4 {
			took, err := history.Read(ctx, count, read)
			if err != nil {
				return 0, err
			}
			messages, spent = messages+count, spent+took
		}
		return float64(messages) / spent.Seconds(), nil
	}}
}
