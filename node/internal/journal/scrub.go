package journal

import (
	"slices"
	"sort"
	"time"

	"github.com/aether/aether/node/internal/seglog"
)

const (
	scrubBytesPerSecond = 8 << 20
	// scrubDelay leaves the disk to a broker's catching up after its start.
	scrubDelay      = 5 * time.Second
	writeBackRetry  = time.Second
	maxWriteBackGap = time.Minute
	// A segment that cannot be read is tried again at doubling intervals between these.
	minRereadDelay, maxRereadDelay = time.Second, time.Hour
)

// scrubber reads every segment once in each ScrubInterval. It takes one at a
// time at full pace and then rests, so that even a short life checks some.
type scrubber struct {
	// unproven segments wait to be written back, whether the scrub is on or not.
	unproven                      []*segment
	writeBackDelay, nextWriteBack time.Duration

	// rounds is what is left of the pass. suspects go first, and also with the
	// scrub off: something in them could not be read.
	rounds, suspects []round
	current          *inspection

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
	case len(j.unproven) > 0 && now >= j.nextWriteBack:
		j.writeBack()
	default:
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
	if j.cfg.ScrubInterval > 0 && !j.inPass && now >= j.nextPass {
		j.planPass(now)
	}
	for ; c == nil && len(j.suspects) > 0 && now >= j.suspects[0].due; j.suspects = j.suspects[1:] {
		c = j.inspect(j.suspects[0].segment)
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

// suspect has the segment at a position checked next.
func (j *Journal) suspect(at seglog.Position) {
	if i := j.segmentAt(at); i >= 0 {
		j.schedule(round{j.segments[i], j.cfg.Clock.Now()})
	}
}

// lookAgainLater spares a failing disk once peers have made up for the segment.
func (j *Journal) lookAgainLater(s *segment) {
	needed := s.publications.Len() == 0 // nothing says what it holds
	for p := range s.publications.All() {
		needed = needed || len(p.Missing()) > 0
	}
	if needed {
		s.retryDelay = min(max(2*s.retryDelay, minRereadDelay), maxRereadDelay)
		j.schedule(round{s, j.cfg.Clock.Now() + s.retryDelay})
	}
}

// schedule keeps each suspect once, at its earliest time, and the earliest first.
func (j *Journal) schedule(r round) {
	if i := slices.IndexFunc(j.suspects, func(other round) bool { return other.segment == r.segment }); i >= 0 {
		r.due = min(r.due, j.suspects[i].due)
		j.suspects = slices.Delete(j.suspects, i, i+1)
	}
	j.suspects = slices.Insert(j.suspects, sort.Search(len(j.suspects), func(i int) bool { return j.suspects[i].due > r.due }), r)
}

func (j *Journal) scrubStep(c *inspection) {
	j.busy = true
	from, started := c.At, j.cfg.Clock.Now()
	proven := !slices.Contains(j.unproven, c.of) // an index would say that it is
	var err error
	j.cfg.Exec.Go(func() {
		if err = c.Step(c.visit); err == nil && c.Done() && proven {
			c.checkIndex(false)
		}
	}, func() {
		j.busy, j.restUntil = false, started+time.Duration(c.At-from)*time.Second/scrubBytesPerSecond
		if err == nil && c.Done() {
			j.current = nil
			j.conclude(c)
		}
	})
}

// writeBack makes a segment that is unproven safe from power loss, and
// vouches for it. Unlike a sync, that may be repeated after a failure, since it
// reads and writes every record again.
func (j *Journal) writeBack() {
	c := j.inspect(j.unproven[0])
	if c == nil {
		j.unproven = j.unproven[1:]
		return
	}
	if !c.Finished { // the log has yet to sync its end
		j.putOffWriteBack(writeBackRetry)
		return
	}
	j.busy = true
	var err error
	j.cfg.Exec.Go(func() {
		if err = c.WriteBack(c.visit); err == nil {
			c.checkIndex(true)
		}
	}, func() {
		if j.busy = false; err != nil {
			j.retryWriteBack(c, err)
			return
		}
		j.conclude(c)
		j.unproven, j.writeBackDelay, j.unsaved = j.unproven[1:], 0, true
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
	j.putOffWriteBack(j.writeBackDelay)
}

// putOffWriteBack lets the other segments go first, since the fault may be one file's.
func (j *Journal) putOffWriteBack(delay time.Duration) {
	j.nextWriteBack = j.cfg.Clock.Now() + delay
	j.unproven = append(j.unproven[1:], j.unproven[0])
}
