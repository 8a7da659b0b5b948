package logging

import (
	"sync/atomic"
	"time"
)

// allowance lets something happen a number of times in a period, which starts
// with the first. Asking reads no clock and takes no lock.
type allowance struct {
	most   int64
	period time.Duration
	taken  atomic.Int64
}

func (a *allowance) remains() bool { return a.taken.Load() < a.most }

func (a *allowance) take() bool {
	n := a.taken.Add(1)
	if n == 1 {
		time.AfterFunc(a.period, func() { a.taken.Store(0) })
	}
	return n <= a.most
}
