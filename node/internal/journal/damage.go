package journal

import (
	"slices"
	"sort"
	"strings"

	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/seglog"
	"github.com/aether/aether/node/internal/wire"
)

const (
	damageEvent    = "journal_damage"
	maxLoggedSpans = 8
)

// inspection is a survey that checks what the running journal believes.
type inspection struct {
	*survey
	of          *segment
	rottenIndex bool
}

// segmentAt finds the last segment that starts at or before a position, or -1.
func (j *Journal) segmentAt(at seglog.Position) int {
	return sort.Search(len(j.segments), func(i int) bool { return j.segments[i].base > at }) - 1
}

// stored returns the log's side of a segment, or nil if it has been dropped.
func (j *Journal) stored(s *segment) *seglog.Segment {
	if i := j.segmentAt(s.base); i >= 0 {
		return j.log.Segments()[i]
	}
	return nil
}

// runsIn copies the runs that start in a stretch of the log.
func (p *Publication) runsIn(from, to seglog.Position) (runs []run) {
	for _, r := range p.runs {
		if from <= r.start && r.start < to {
			runs = append(runs, r)
		}
	}
	return runs
}

// inspect returns nil for a segment that is gone, or has nothing synced.
func (j *Journal) inspect(s *segment) *inspection {
	stored := j.stored(s)
	if stored == nil || j.log.Synced() <= s.base {
		return nil
	}
	c := &inspection{survey: newSurvey(j.log.Sweep(stored)), of: s}
	c.segment.youngest = s.youngest
	for p := range s.publications.All() {
		runs := p.runsIn(c.Base, c.End)
		sequences := sequencesOf(runs)
		if !c.Finished { // the last run may go on beyond the sweep
			sequences = sequences.Intersect(p.Synced)
		}
		c.expect(indexEntry{id: p.ID, top: p.Top, stamp: p.stamp, subjects: p.Subjects, runs: runs}, sequences)
	}
	return c
}

// checkIndex blocks.
func (c *inspection) checkIndex() {
	if c.Finished {
		onDisk := readIndex(c.Sweep)
		c.rottenIndex = c.mendIndex(onDisk) && onDisk.damaged
	}
}

// conclude makes missing what an inspection did not find, unless it has been
// dropped or fetched again meanwhile. So old damage is not news a second time.
func (j *Journal) conclude(c *inspection) {
	var lost []frontier.Span
	for _, claim := range c.claims {
		p := j.byID[claim.id]
		if p == nil || len(claim.unseen) == 0 {
			continue
		}
		for _, r := range claim.unseen.Intersect(sequencesOf(p.runsIn(c.Base, c.End))) {
			p.carve(r, j.log.End())
			lost = append(lost, frontier.Span{Publication: p.ID, Range: r})
		}
		j.changed(p)
	}
	if c.rottenIndex {
		j.reportIndex(c.survey)
	}
	if j.reportLost(c.survey, lost); len(lost) > 0 && !j.stopped {
		j.abandon(c.Base)
		j.refillFromMemory(c)
	}
}

// abandon seals the active segment if damage was found at a position in it. Its
// file may have been deleted, and refills would then go the same way for ever.
func (j *Journal) abandon(at seglog.Position) {
	if s := j.log.Active(); s != nil && at >= s.Base {
		j.seal()
	}
}

// refillFromMemory stores again what the cache still has, since no peer may.
func (j *Journal) refillFromMemory(c *inspection) {
	for e := range j.log.Cached(c.Base, c.End) {
		b := wire.Batch(e.Payload)
		if claim := c.claimed[b.Publication()]; claim != nil && claim.unseen.Covers(b.Range()) {
			_, _ = j.Append(slices.Clone(b), max(0, j.cfg.Clock.Now()-e.Stamp)) // a conflict leaves it to repair
		}
	}
}

func (j *Journal) reportLost(v *survey, lost []frontier.Span) {
	var count uint64
	var names []string
	for i, span := range lost {
		if count += span.Count(); i < maxLoggedSpans {
			names = append(names, span.String())
		}
	}
	if j.damagedMessages += count; count > 0 {
		j.logDamage("found damaged records in the journal; peers refill them", v, "count", count, "messages", strings.Join(names, " "))
	}
}

func (j *Journal) reportIndex(v *survey) {
	j.cfg.Logger.Warn("rebuilt a damaged index from its segment", "event_type", damageEvent, "file", v.IndexName())
}

func (j *Journal) logDamage(message string, v *survey, details ...any) {
	if v.Unreadable != nil {
		details = append(details, "error", v.Unreadable)
	}
	j.cfg.Logger.Warn(message, append([]any{"event_type", damageEvent, "file", v.Name()}, details...)...)
}
