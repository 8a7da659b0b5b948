package journal

import (
	"slices"
	"sort"
	"strings"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/seglog"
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
	// surplus means that it has found more than is known to be synced.
	surplus bool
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
	var pending map[*Publication]frontier.Set
	if !c.Finished {
		pending = j.pending()
	}
	for p := range s.publications.All() {
		runs := p.runsIn(c.Base, c.End)
		sequences := sequencesOf(runs)
		if !c.Finished { // the last run may go on beyond the sweep
			sequences = sequences.Intersect(p.Synced).Minus(pending[p])
		}
		c.expect(indexEntry{id: p.ID, top: p.Top, stamp: p.stamp, subjects: p.Subjects, runs: runs}, sequences)
		c.claimed[p.ID].floor = p.Floor
	}
	return c
}

// pending is what lies beyond the synced part of the log. Carried copies do, and
// yet count as Synced.
func (j *Journal) pending() map[*Publication]frontier.Set {
	sets := map[*Publication]frontier.Set{}
	for _, b := range slices.Concat(j.unsynced, j.unwritten) {
		set := sets[b.p]
		set.Add(b.Range)
		sets[b.p] = set
	}
	return sets
}

// checkIndex blocks. An index says that its records are synced, so only a
// write-back may add any to it.
func (c *inspection) checkIndex(writtenBack bool) {
	if !c.Finished {
		return
	}
	onDisk := readIndex(c.Sweep)
	c.surplus = !writtenBack && c.Unreadable == nil && c.understates(onDisk.index)
	c.rottenIndex = !c.surplus && c.mendIndex(onDisk) && onDisk.damaged
}

func (j *Journal) doubt(s *segment) {
	if !slices.Contains(j.unproven, s) {
		j.unproven = append(j.unproven, s)
	}
}

// conclude makes missing what an inspection did not find, unless it has been
// dropped or fetched again meanwhile. So old damage is not news a second time.
func (j *Journal) conclude(c *inspection) {
	if j.stored(c.of) == nil { // dropped meanwhile, and the inspection may have replaced the deleted index
		j.deletions, j.unsaved = append(j.deletions, c.Delete), true
		j.save()
		return
	}
	var lost []frontier.Span
	for _, claim := range c.claims {
		if p := j.byID[claim.id]; p != nil && len(claim.unseen) > 0 {
			for _, r := range claim.unseen.Intersect(sequencesOf(p.runsIn(c.Base, c.End))) {
				lost = append(lost, frontier.Span{Publication: p.ID, Range: r})
			}
		}
	}
	if c.rottenIndex {
		j.reportIndex(c.survey)
	}
	j.reportLost(lost, c.describe()...)
	if len(lost) > 0 && !c.Finished {
		j.suspect(c.Base) // to mend the index that it is about to get
	}
	for _, span := range lost {
		j.giveUp(span, c.Base)
	}
	if len(lost) > 0 && !j.stopped {
		j.refillFromMemory(c)
	}
	if c.surplus {
		j.doubt(c.of)
	}
	if j.regain(c); c.Unreadable != nil {
		j.lookAgainLater(c.of)
	} else {
		c.of.retryDelay = 0
	}
}

// giveUp makes missing some sequences that were not found in the segment at a
// position. If that is the active one, it is sealed: its file may have been
// deleted, and refills would then go the same way for ever. Sealing comes first,
// so that the index still lists records which may only be unreadable for now.
func (j *Journal) giveUp(span frontier.Span, at seglog.Position) {
	if s := j.log.Active(); s != nil && at >= s.Base {
		j.seal()
	}
	p := j.byID[span.Publication]
	p.carve(span.Range, j.log.End())
	j.unsaved = true
	j.changed(p)
}

// regain takes back what an inspection found of the missing messages: a disk
// can fail a read and answer the next. They count as synced once written back.
func (j *Journal) regain(c *inspection) {
	var regained []frontier.Span
	for found := range c.ordered.All() {
		if len(found.runs) == 0 {
			continue
		}
		p := j.Learn(&wire.Holding{Publication: found.ID, Top: found.Held.Last(), Subjects: found.Subjects, Age: j.Age(found)})
		if p == nil {
			continue
		}
		missing, before := p.Missing(), len(regained)
		for _, r := range found.runs {
			for _, r.Range = range missing.Intersect(frontier.Set{r.Range}) {
				p.carvedAt = j.log.End()
				p.addRun(c.of, r)
				p.Written.Add(r.Range)
				regained = append(regained, frontier.Span{Publication: p.ID, Range: r.Range})
			}
		}
		if len(regained) > before {
			j.changed(p)
		}
	}
	if len(regained) == 0 {
		return
	}
	j.log.Reread(c.Base, c.End)
	j.doubt(c.of)
	count, names := describeSpans(regained)
	j.cfg.Logger.Info("records that could not be read are readable again", "event_type", "journal_regained", "file", c.Name(), "count", count, "messages", names)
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

func describeSpans(spans []frontier.Span) (count uint64, names string) {
	var first []string
	for i, span := range spans {
		if count += span.Count(); i < maxLoggedSpans {
			first = append(first, span.String())
		}
	}
	return count, strings.Join(first, " ")
}

// describe names a survey's file for the log.
func (v *survey) describe() []any {
	if v.Unreadable != nil {
		return []any{"file", v.Name(), "error", v.Unreadable}
	}
	return []any{"file", v.Name()}
}

func (j *Journal) reportLost(lost []frontier.Span, details ...any) {
	count, names := describeSpans(lost)
	if j.damagedMessages += count; count > 0 {
		j.logDamage("records of the journal are damaged or gone; peers refill them", append(details, "count", count, "messages", names)...)
	}
}

func (j *Journal) reportIndex(v *survey) {
	j.logDamage("rebuilt a damaged index from its segment", "file", v.IndexName())
}

func (j *Journal) logDamage(message string, details ...any) {
	j.cfg.Logger.Warn(message, append([]any{"event_type", damageEvent}, details...)...)
}
