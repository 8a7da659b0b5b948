// Package env is all that broker and client logic knows of time and
// concurrency. That logic runs one step at a time and never blocks: a process
// gives it the real clock and goroutines, a simulation gives it its own.
//
// It imports nothing of Aether's.
package env

import "time"

// TickInterval is how often the owner of such logic calls its Tick.
const TickInterval = 50 * time.Millisecond

// LongestRest is how far apart ticks may be while the logic says that it has no
// use for them. It is short enough for a Stopwatch to count all of it.
const LongestRest = 4 * TickInterval

// Clock tells the time.
type Clock interface {
	// Now is monotonic, from an arbitrary start.
	Now() time.Duration
	// Wall may jump, and serves only display and seeking by time.
	Wall() time.Time
}

// Executor runs blocking work away from the logic.
type Executor interface {
	// Go runs work at any later time, beside other steps, and then done as a
	// step of its own. work must touch nothing that steps change.
	Go(work, done func())
}

// System returns the machine's clock.
func System() Clock { return system{start: time.Now()} }

type system struct{ start time.Time }

func (s system) Now() time.Duration { return time.Since(s.start) }
func (system) Wall() time.Time      { return time.Now() }

// Running measures how long a data directory has been in use, over all its
// restarts. Ages are kept in it, so a wall clock that jumps expires nothing.
type Running struct {
	Clock
	offset time.Duration
}

// NewRunning starts at zero.
func NewRunning(c Clock) *Running { return &Running{Clock: c, offset: -c.Now()} }

// Now is the running time.
func (r *Running) Now() time.Duration { return r.Clock.Now() + r.offset }

// Reach moves the clock forward to a stamp found on disk. It is called only
// while files are being opened.
func (r *Running) Reach(stamp time.Duration) { r.offset += max(0, stamp-r.Now()) }

// Stopwatch adds up the time between ticks, less any in which this process
// was itself frozen, so that waking up does not look like others' silence.
type Stopwatch struct {
	last, total time.Duration
	started     bool
}

// Tick takes the clock's reading and returns the time counted so far.
func (s *Stopwatch) Tick(now time.Duration) time.Duration {
	if s.started {
		s.total += min(now-s.last, LongestRest+TickInterval)
	}
	s.last, s.started = now, true
	return s.total
}

// Now is the time counted up to the last tick.
func (s *Stopwatch) Now() time.Duration { return s.total }
