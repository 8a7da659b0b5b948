package sim

import (
	"time"

	"github.com/aether/aether/node/internal/env"
)

// machine is what outlasts a process: its place in the network, and its clock.
type machine struct {
	// wallAtZero is 1970 until the clock is set.
	wallAtZero time.Duration
}

// process is one run of a program. It is that program's env.Executor and env.Clock.
type process struct {
	// BytesPerSecond, if set, is the speed of each connection into it.
	BytesPerSecond int

	*machine
	world       *World
	flush       func()
	dead        bool
	frozenUntil time.Duration
	diskUntil   time.Duration // no disk job finishes before this

	tick             func()
	rest             func() time.Duration
	tickedAt, wakeAt time.Duration
	resting          bool
	alarms           uint64 // only the latest rings
}

// step runs something inside the process, once it is not frozen.
func (p *process) step(run func()) {
	switch wait := p.frozenUntil - p.world.now; {
	case p.dead:
	case wait > 0:
		p.world.After(wait, func() { p.step(run) })
	default:
		if p.resting && p.world.now-p.tickedAt >= env.TickInterval {
			p.tickNow()
		}
		run()
		if p.flush(); p.resting {
			p.setAlarm(min(p.wakeAt, p.tickedAt+p.pause()))
		}
	}
}

// tickForever paces ticks as stream.Loop does. rest may be nil.
func (p *process) tickForever(tick func(), rest func() time.Duration) {
	p.tick, p.rest = tick, rest
	p.wake()
}

func (p *process) wake() {
	p.resting = false
	p.step(func() {
		p.tickNow()
		p.wakeAt = 0
		p.setAlarm(p.tickedAt + p.pause())
	})
}

func (p *process) tickNow() {
	p.tickedAt = p.world.now
	p.tick()
	p.flush()
}

func (p *process) pause() time.Duration {
	if p.rest == nil {
		return env.TickInterval
	}
	return min(max(p.rest(), env.TickInterval), env.LongestRest)
}

func (p *process) setAlarm(at time.Duration) {
	if p.resting = at > p.tickedAt+env.TickInterval; at == p.wakeAt {
		return
	}
	p.wakeAt = at
	p.alarms++
	alarm := p.alarms
	p.world.After(max(0, at-p.world.now), func() {
		if alarm == p.alarms {
			p.wake()
		}
	})
}

// Go lets the process die between the work and its report.
func (p *process) Go(work, done func()) {
	w := p.world
	w.After(max(0, p.diskUntil-w.now)+w.UpTo(w.MaxDiskDelay), func() {
		if !p.dead {
			work()
			w.After(w.UpTo(w.MaxDiskDelay), func() { p.step(done) })
		}
	})
}

// Freeze stops the process for a time, as SIGSTOP does.
func (p *process) Freeze(span time.Duration) { p.frozenUntil = p.world.now + span }

// StallDisk holds up its disk jobs for a time.
func (p *process) StallDisk(span time.Duration) { p.diskUntil = p.world.now + span }

// kill ends the process. Its connections are reset, or after power loss go silent.
func (p *process) kill(silently bool) {
	p.dead = true
	for _, c := range p.world.conns {
		if c.owner == p && !silently {
			c.reset()
		}
	}
}

// Now implements env.Clock.
func (p *process) Now() time.Duration { return p.world.now }

// Wall implements env.Clock.
func (p *process) Wall() time.Time { return time.Unix(0, int64(p.wallAtZero+p.world.now)) }

// SetClock makes the machine's wall clock jump.
func (p *process) SetClock(t time.Time) { p.wallAtZero = time.Duration(t.UnixNano()) - p.world.now }

func (p *process) place() *machine { return p.machine }
