package journal

import (
	"slices"
	"time"
)

const (
	scrubBytesPerSecond = 8 << 20
	// scrubDelay leaves the disk to a broker's catching up after its start.
	scrubDelay      = 5 * time.Second
	writeBackRetry  = time.Second
	maxWriteBackGap = time.Minute
)

// scrubber reads every segment once in each ScrubInterval. It takes one at a
// time at full pace and then rests, so that even a short life checks some.
type scrubber struct {
	// unproven segments wait to be written back, whether the scrub is on or not.
	unproven       []*segment
	writeBackDelay time.Duration

	// rounds is what is left of the pass. suspects go first: a reader has met damage in them.
	rounds   []round
	suspects []*segment
	current  *inspection

	begun, inPass, busy, stopped bool
	nextPass, restUntil          time.Duration
	scrubPasses, damagedMessages uint64
}

type round struct {
	*segment
	due time.Duration
}

func (j *Journal) tickScrub() {
	now := j.cfg.Clock.Now()
	switch {
	case j.busy || j.stopped || now < j.restUntil:
	case len(j.unproven) > 0:
		j.writeBack()
	case j.cfg.ScrubInterval > 0:
		if j.current == nil {
			j.current = j.nextInspection(now)
		}
		if j.current != nil {
			j.scrubStep(j.current)
		}
	}
}

func (j *Journal) nextInspection(now time.Duration) (c *inspection) {
	if !j.begun {
		j.begun, j.nextPass = true, now+min(scrubDelay, j.cfg.ScrubInterval/8)
	}
	if !j.inPass && now >= j.nextPass {
		j.planPass(now)
	}
	for ; c == nil && len(j.suspects) > 0; j.suspects = j.suspects[1:] {
		c = j.inspect(j.suspects[0])
	}
	for ; c == nil && len(j.rounds) > 0 && now >= j.rounds[0].due; j.rounds = j.rounds[1:] {
		c = j.inspect(j.rounds[0].segment)
	}
	if c == nil && j.inPass && len(j.rounds) == 0 {
		j.inPass = false
		j.scrubPasses++
	}
	return c
}

// planPass spreads the segments over the interval by their sizes. Where the
// first pass begins is left to chance: that gets a broker which restarts often
// round its whole journal, with no position to be saved while it is idle.
func (j *Journal) planPass(now time.Duration) {
	j.inPass, j.nextPass = true, now+j.cfg.ScrubInterval
	j.unchecked = j.cfg.Dir != nil
	j.save()
	j.cfg.Scrubbing()
	if j.cfg.Dir == nil || len(j.segments) == 0 {
		return
	}
	first, total, before := 0, float64(j.log.Bytes()), 0.0
	if j.scrubPasses == 0 {
		first = int(j.cfg.ScrubSeed % uint64(len(j.segments)))
	}
	for n := range j.segments {
		i := (first + n) % len(j.segments)
		j.rounds = append(j.rounds, round{j.segments[i], now + time.Duration(before/total*float64(j.cfg.ScrubInterval))})
		before += float64(j.log.Segments()[i].End - j.segments[i].base)
	}
}

func (j *Journal) suspect(r run) {
	if i := j.segmentAt(r.start); j.cfg.ScrubInterval > 0 && i >= 0 && !slices.Contains(j.suspects, j.segments[i]) {
		j.suspects = append(j.suspects, j.segments[i])
	}
}

func (j *Journal) scrubStep(c *inspection) {
	j.busy = true
	from, started := c.At, j.cfg.Clock.Now()
	var err error
	j.cfg.Exec.Go(func() {
		if err = c.Step(c.visit); err == nil && c.Done() {
			c.checkIndex()
		}
	}, func() {
		j.busy, j.restUntil = false, started+time.Duration(c.At-from)*time.Second/scrubBytesPerSecond
		if err == nil && c.Done() {
			j.current = nil
			j.conclude(c)
		}
	})
}

// writeBack makes a segment that Open left unproven safe from power loss, and
// vouches for it. Unlike a sync, that may be repeated after a failure, since it
// reads and writes every record again.
func (j *Journal) writeBack() {
	c := j.inspect(j.unproven[0])
	if c == nil {
		j.unproven = j.unproven[1:]
		return
	}
	j.busy = true
	var err error
	j.cfg.Exec.Go(func() {
		if err = c.WriteBack(c.visit); err == nil {
			c.checkIndex()
		}
	}, func() {
		if j.busy = false; err != nil {
			j.retryWriteBack(c, err)
			return
		}
		j.unproven, j.writeBackDelay = j.unproven[1:], 0
		j.conclude(c)
		for p := range c.of.publications.All() {
			for _, r := range p.runsIn(c.Base, c.End) {
				p.Synced.Add(r.Range)
			}
			j.changed(p)
		}
	})
}

func (j *Journal) retryWriteBack(c *inspection, err error) {
	if j.writeBackDelay == 0 {
		j.cfg.Logger.Warn("a segment could not be written back, and counts as no durable copy until a retry works",
			"event_type", "journal_unsynced", "file", c.Name(), "error", err)
	}
	j.writeBackDelay = min(max(2*j.writeBackDelay, writeBackRetry), maxWriteBackGap)
	j.restUntil = j.cfg.Clock.Now() + j.writeBackDelay
}
