package ipc

import (
	"runtime"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func TestAnEndRestsFromSpinningAfterAYieldThatLostTheCore(t *testing.T) {
	for _, c := range []struct{ took, rest time.Duration }{
		{999 * time.Microsecond, 0},
		{3 * time.Millisecond, 60 * time.Millisecond},
		{time.Minute, time.Second},
	} {
		bubble.Test(t, func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(4)) // so that no lack of processors stops a spin
			s, arrived := spinner{trust: maxTrust}, false
			spins := func() bool {
				return s.spin(time.Now(), func() bool { return arrived }, func() { time.Sleep(c.took); arrived = true })
			}
			if !spins() {
				t.Fatal("it does not spin at all")
			}
			if c.rest > 0 {
				if time.Sleep(c.rest - 1); spins() {
					t.Errorf("after a yield of %v, it spins within %v", c.took, c.rest)
				}
				time.Sleep(time.Nanosecond)
			}
			if !spins() {
				t.Errorf("after a yield of %v, it still rests after %v", c.took, c.rest)
			}
		})
	}
}
