package main

import "time"

// maxCatchUp is how far behind its schedule a pacer may be and still make up
// for it. It covers a timer that fires late, and not a pause in the input,
// which would otherwise earn a burst.
const maxCatchUp = 50 * time.Millisecond

// pacer spaces messages out to a rate. The zero value sets no limit.
type pacer struct {
	interval time.Duration
	due      time.Time // of the next message
}

func newPacer(perSecond float64) pacer {
	if perSecond == 0 {
		return pacer{}
	}
	const longest = 365 * 24 * time.Hour
	return pacer{interval: time.Duration(min(float64(time.Second)/perSecond, float64(longest)))}
}

// take says how many of the waiting messages may go now, or else how long it is
// until one may.
func (p *pacer) take(now time.Time, waiting int) (n int, wait time.Duration) {
	if p.interval == 0 {
		return waiting, 0
	}
	switch {
	case now.Before(p.due):
		return 0, p.due.Sub(now)
	case now.Sub(p.due) > maxCatchUp:
		p.due = now
	}
	n = min(waiting, 1+int(now.Sub(p.due)/p.interval))
	p.due = p.due.Add(time.Duration(n) * p.interval)
	return n, 0
}
