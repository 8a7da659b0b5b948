package ipc

import (
	"runtime"
	"testing"
	"time"
)

func TestAnEndRestsFromSpinningAfterAYieldThatLostTheCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4)) // so that no lack of processors stops a spin
	// A spin that begins in the future cannot run out of time before its first look.
	from := time.Now().Add(time.Hour)
	for _, c := range []struct{ took, rest time.Duration }{
		{999 * time.Microsecond, 0},
		{3 * time.Millisecond, 60 * time.Millisecond},
		{time.Minute, time.Second},
	} {
		spins := func(after time.Duration) bool {
			s := spinner{trust: maxTrust}
			s.yielded(from, c.took)
			return s.spin(from.Add(c.took+after), func() bool { return true })
		}
		if c.rest > 0 && spins(c.rest-1) {
			t.Errorf("after a yield of %v, it spins within %v", c.took, c.rest)
		}
		if !spins(c.rest) {
			t.Errorf("after a yield of %v, it still rests after %v", c.took, c.rest)
		}
	}
}
