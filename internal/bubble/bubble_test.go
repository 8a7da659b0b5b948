package bubble

import (
	"runtime"
	"sync"
	"testing"
	"time"
)

// Under the race detector, this crashes with synctest.Test in the place of Test.
func TestTimersThatAreDueTogetherDoNotCrashTheDetector(t *testing.T) {
	before := runtime.GOMAXPROCS(0)
	t.Run("bubbles", func(t *testing.T) {
		for range 2 {
			t.Run("beside another", func(t *testing.T) {
				t.Parallel()
				Test(t, func(*testing.T) {
					var wg sync.WaitGroup
					for range 8 {
						wg.Go(func() {
							for range 20_000 {
								<-time.After(0)
							}
						})
					}
					wg.Wait()
				})
			})
		}
	})
	if after := runtime.GOMAXPROCS(0); after != before {
		t.Errorf("the process is left with %d processors of %d", after, before)
	}
}
