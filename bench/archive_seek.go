package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/client"
)

// The time from asking for a replay until its first message.
const (
	positionSeekP50 bench.Figure = "seek_position_p50_ms"
	positionSeekP99 bench.Figure = "seek_position_p99_ms"
	timeSeekP50     bench.Figure = "seek_time_p50_ms"
	timeSeekP99     bench.Figure = "seek_time_p99_ms"
	coldSeekP50     bench.Figure = "seek_cold_p50_ms"
	coldSeekP99     bench.Figure = "seek_cold_p99_ms"
)

// seeker times seeks, and fails if one lands on the wrong message.
type seeker struct {
	recording
	patience time.Duration
}

// measure expects the recording in the page cache, and leaves it out of it.
func (s seeker) measure(ctx context.Context, count int, figures bench.Figures) error {
	series := func(p50, p99 bench.Figure, seek func(ctx context.Context, i int) (time.Duration, error)) (err error) {
		times := make([]time.Duration, count)
		for i := range times {
			ctx, cancel := context.WithTimeout(ctx, s.patience)
			times[i], err = seek(ctx, i)
			cancel()
			if err != nil {
				return fmt.Errorf("seek: %w", err)
			}
		}
		slices.Sort(times)
		figures[p50], figures[p99] = bench.Milliseconds(bench.Percentile(times, 500)), bench.Milliseconds(bench.Percentile(times, 990))
		return nil
	}
	// Times drawn from the clock would crowd into the pauses between the loads.
	moments := make([]time.Time, count)
	err := series(positionSeekP50, positionSeekP99, func(ctx context.Context, i int) (time.Duration, error) {
		m, took, err := s.toPosition(ctx, rand.Uint64N(s.history.Count()))
		moments[i] = m.Time
		return took, err
	})
	if err != nil {
		return err
	}
	err = series(timeSeekP50, timeSeekP99, func(ctx context.Context, i int) (time.Duration, error) { return s.toTime(ctx, moments[i]) })
	if err != nil {
		return err
	}
	state, err := s.archive.Get(ctx, s.name)
	if err != nil {
		return err
	}
	err = series(coldSeekP50, coldSeekP99, func(ctx context.Context, _ int) (time.Duration, error) {
		// Before each, or else the seeks themselves would warm a small recording.
		if err := bench.Evict(state.Directory); err != nil {
			return 0, err
		}
		_, took, err := s.toPosition(ctx, rand.Uint64N(s.history.Count()))
		return took, err
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (s seeker) toPosition(ctx context.Context, position uint64) (client.Recorded, time.Duration, error) {
	m, took, err := s.seek(ctx, client.AtPosition(position))
	if err == nil && m.Position != position {
		err = fmt.Errorf("a replay from position %d began at %d", position, m.Position)
	}
	return m, took, err
}

// toTime takes the time of some message, and expects the first that has it.
func (s seeker) toTime(ctx context.Context, moment time.Time) (time.Duration, error) {
	m, took, err := s.seek(ctx, client.AtTime(moment))
	switch {
	case err != nil:
		return 0, err
	case !m.Time.Equal(moment):
		return 0, fmt.Errorf("a replay from %v began at position %d, whose time is %v", moment, m.Position, m.Time)
	case m.Position == 0:
		return took, nil
	}
	previous, _, err := s.toPosition(ctx, m.Position-1)
	if err == nil && !previous.Time.Before(moment) {
		err = fmt.Errorf("a replay from %v left out position %d, whose time is %v", moment, previous.Position, previous.Time)
	}
	return took, err
}
