// Package bubble runs a test on the fake clock of testing/synctest, in a way that the race
// detector survives.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

// Test is synctest.Test, but under the race detector the process has one processor meanwhile.
//
// Go 1.26 gives all the timers of a bubble one race context (runtime.timer.unlockAndRun). If two
// goroutines find a timer due at the same instant, they corrupt it, and the detector ends the
// process with "CHECK failed". It still finds races on one processor, since it goes by what
// orders two accesses and not by whether they overlap.
func Test(t *testing.T, f func(*testing.T)) {
	t.Helper()
	if raced {
		enter()
		defer leave()
	}
	synctest.Test(t, f) //nolint:forbidigo // the one place for it
}

var (
	mu         sync.Mutex
	running    int // bubbles, of parallel tests
	processors int // before the first of them began
)

func enter() {
	mu.Lock()
	defer mu.Unlock()
	if running++; running == 1 {
		processors = runtime.GOMAXPROCS(1)
	}
}

func leave() {
	mu.Lock()
	defer mu.Unlock()
	if running--; running == 0 {
		runtime.GOMAXPROCS(processors)
	}
}
