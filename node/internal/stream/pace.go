package stream

import (
	"time"

	"github.com/aether/aether/node/internal/env"
)

// pace decides when ticks come. Nearly all that an idle process costs is being
// woken, so while the logic rests, a tick that is due waits for the next step
// or for the end of the rest. The loop's lock guards it.
type pace struct {
	tick func()
	rest func() time.Duration

	timer            *time.Timer
	tickedAt, wakeAt time.Time
	resting          bool
}

func (l *Loop) keepTicking() {
	defer l.timer.Stop()
	for {
		select {
		case <-l.timer.C:
			l.wake()
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *Loop) wake() {
	l.Lock()
	defer l.Unlock()
	if l.ctx.Err() == nil {
		l.tickNow()
		l.setAlarm(l.pause())
	}
}

func (l *Loop) tickNow() {
	l.tickedAt = time.Now()
	l.tick()
	l.flush()
}

// pause is the time that may pass between the last tick and the next.
func (p *pace) pause() time.Duration {
	if p.rest == nil {
		return env.TickInterval
	}
	return min(max(p.rest(), env.TickInterval), env.LongestRest)
}

func (p *pace) setAlarm(pause time.Duration) {
	p.wakeAt, p.resting = p.tickedAt.Add(pause), pause > env.TickInterval
	p.timer.Reset(time.Until(p.wakeAt))
}

// hasten cuts a rest short if a step has given the logic work. It never makes
// one longer: Go wakes up for a timer's old time as well.
func (p *pace) hasten() {
	if pause := p.pause(); pause == env.TickInterval || p.tickedAt.Add(pause).Before(p.wakeAt) {
		p.setAlarm(pause)
	}
}
