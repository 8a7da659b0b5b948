package main

import (
	"testing"
	"time"
)

func TestPacerHoldsItsRateThoughTimersFireLate(t *testing.T) {
	for _, rate := range []int{1, 100, 50_000} {
		p, start, sent := newPacer(float64(rate)), time.Unix(1e9, 0), 0
		for now := start; now.Sub(start) < 10*time.Second; {
			n, wait := p.take(now, 1000)
			if sent += n; n == 0 {
				now = now.Add(wait + 3*time.Millisecond)
			}
		}
		if want := 10 * rate; sent > want || sent < want*99/100 {
			t.Errorf("at %d a second, %d went in 10 s", rate, sent)
		}
	}
}

func TestPauseInTheInputEarnsNoBurst(t *testing.T) {
	p, now := newPacer(100), time.Unix(1e9, 0)
	p.take(now, 1)
	if n, _ := p.take(now.Add(time.Minute), 1000); n != 1 {
		t.Errorf("%d went at once", n)
	}
}
