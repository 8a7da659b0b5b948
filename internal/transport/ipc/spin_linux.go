package ipc

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// longestSpin is a few times what a sleep and its bell cost.
	longestSpin = 100 * time.Microsecond
	// maxTrust is how many spins in a row may come to nothing before an end stops spinning.
	maxTrust = 3
	// longestVigil is how long an end that takes Go's last free processor goes without a sleep.
	// Only an idle processor looks at the process's sockets and timers promptly.
	longestVigil = time.Millisecond
	// A yield of longestYield or more gave the core to other work for a time slice, which a bell
	// would have cut short. The end then rests from spinning for restFactor times as long.
	longestYield = time.Millisecond
	restFactor   = 20
	longestRest  = time.Second
)

// spinning counts the ends that spin in this process.
var spinning atomic.Int32

// spinner spins only while that has lately been worth it, so an idle or a slow
// connection costs what a socket would.
type spinner struct {
	trust     int
	wokeAt    time.Time
	restUntil time.Time
}

// spin reports whether ready came true in time.
func (s *spinner) spin(began time.Time, ready func() bool, yield func()) bool {
	if s.trust == 0 || began.Before(s.restUntil) {
		return false
	}
	defer spinning.Add(-1)
	if free := runtime.GOMAXPROCS(0) - int(spinning.Add(1)); free < 0 || (free == 0 && began.Sub(s.wokeAt) > longestVigil) {
		return false
	}
	for time.Since(began) < longestSpin {
		// What it waits for may need this very thread, or this very core.
		runtime.Gosched()
		if !ready() {
			from := time.Now()
			yield()
			s.yielded(from, time.Since(from))
		}
		if ready() {
			s.trust = maxTrust
			return true
		}
	}
	s.trust--
	return false
}

// yieldCore offers the core to other threads.
func yieldCore() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// yielded follows such an offer.
func (s *spinner) yielded(from time.Time, took time.Duration) {
	if took >= longestYield {
		s.restUntil = from.Add(took + min(restFactor*took, longestRest))
	}
}

// slept follows a wait that ended in a sleep.
func (s *spinner) slept(began time.Time) {
	if s.wokeAt = time.Now(); s.wokeAt.Sub(began) < longestSpin {
		s.trust = max(s.trust, 1)
	}
}
