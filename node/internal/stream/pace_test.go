package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/node/internal/env"
)

// sleeper is logic that counts its ticks, and rests for as long as it is told.
type sleeper struct {
	*Loop
	ticks    int
	tickedAt time.Time
	restFor  time.Duration
}

func withSleeper(t *testing.T, test func(*testing.T, *sleeper)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		s := &sleeper{Loop: NewLoop(), restFor: time.Hour}
		s.Start(func() { s.ticks, s.tickedAt = s.ticks+1, time.Now() }, func() {}, func() time.Duration { return s.restFor })
		defer s.Stop()
		s.ticksIn(env.TickInterval) // the first rest begins
		test(t, s)
	})
}

func (s *sleeper) ticksIn(span time.Duration) int {
	s.Lock()
	before := s.ticks
	s.Unlock()
	time.Sleep(span)
	synctest.Wait()
	s.Lock()
	defer s.Unlock()
	return s.ticks - before
}

func TestLogicAtRestGetsFewTicksAndWorkBringsThemBack(t *testing.T) {
	withSleeper(t, func(t *testing.T, s *sleeper) {
		if ticks := s.ticksIn(10 * env.LongestRest); ticks != 10 {
			t.Errorf("%d ticks in 10 rests", ticks)
		}
		s.Do(func() { s.restFor = 0 })
		if ticks := s.ticksIn(10 * env.TickInterval); ticks != 10 {
			t.Errorf("%d ticks in 10 intervals of work", ticks)
		}
	})
}

func TestARestEndsWhenTheLogicSays(t *testing.T) {
	withSleeper(t, func(t *testing.T, s *sleeper) {
		const due = env.TickInterval * 5 / 2
		s.Do(func() { s.restFor = due })
		if early, onTime := s.ticksIn(due-1), s.ticksIn(1); early != 0 || onTime != 1 {
			t.Errorf("%d ticks came early, and %d on time", early, onTime)
		}
	})
}

func TestAStepDuringARestFindsTheTimeFresh(t *testing.T) {
	withSleeper(t, func(t *testing.T, s *sleeper) {
		for wait := time.Millisecond; wait < 2*env.LongestRest; wait += 7 * time.Millisecond {
			s.ticksIn(wait)
			s.Do(func() {
				if age := time.Since(s.tickedAt); age >= env.TickInterval {
					t.Errorf("a step came %v after the last tick", age)
				}
			})
		}
	})
}

func TestNoTickComesAfterStop(t *testing.T) {
	withSleeper(t, func(t *testing.T, s *sleeper) {
		s.Stop()
		before := s.ticks
		s.ticksIn(time.Second)
		if s.Do(func() {}); s.ticks != before {
			t.Error("logic that may have closed its files was ticked")
		}
	})
}
