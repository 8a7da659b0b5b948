package env

import "time"

// Manual is a Clock and Executor that a test moves by hand.
type Manual struct {
	Time time.Duration
	jobs []func()
}

// Now returns Time.
func (m *Manual) Now() time.Duration { return m.Time }

// Wall counts Time from the Unix epoch.
func (m *Manual) Wall() time.Time { return time.Unix(0, int64(m.Time)) }

// Go queues a job for Step or Settle.
func (m *Manual) Go(work, done func()) {
	m.jobs = append(m.jobs, func() { work(); done() })
}

// Step runs the oldest job, and reports whether there was one.
func (m *Manual) Step() bool {
	if len(m.jobs) == 0 {
		return false
	}
	job := m.jobs[0]
	m.jobs = m.jobs[1:]
	job()
	return true
}

// Settle runs jobs until none is left.
func (m *Manual) Settle() {
	for m.Step() {
	}
}
