// Package journal is a broker's log of batches, in arrival order, with what it
// knows of each publication: which sequences it holds, where they lie, and
// which are gone. It answers whether a batch is a duplicate, reads batches back
// in their publication's order, and applies retention.
//
// It imports seglog, wire and the packages beneath them.
package journal

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/subject"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/env"
	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/seglog"
)

// Config describes a journal. Dir, Tap, SetAside and the scrub's fields may be left out.
type Config struct {
	// Dir is nil for a journal in memory.
	Dir    disk.Dir
	Exec   env.Executor
	Clock  *env.Running
	Logger *slog.Logger

	RetentionBytes int64
	RetentionAge   time.Duration
	ForgetAfter    time.Duration
	// CacheBytes of the written tail stay in memory, for readers just behind.
	CacheBytes int64
	// BacklogBytes may wait to be written before HasRoom is false.
	BacklogBytes int64
	Tap          Tap
	SetAside     record.SetAside

	// ScrubInterval is the time over which the scrub spreads one pass. Zero turns it off.
	ScrubInterval time.Duration
	// ScrubSeed picks where the first pass begins, and must differ from start to start.
	ScrubSeed uint64
	// Scrubbing is called as each pass begins.
	Scrubbing func()
}

// Tap is an observer that may keep batches, and so put off looking into them.
type Tap interface {
	// Stored lends it the journal's copy of a new batch that entered the mesh age ago.
	Stored(b wire.Batch, age time.Duration)
	// Recall ends all loans. It comes about once for each turnover of the cache.
	Recall()
}

// Observer hears of changes, during the call that causes them. It must not
// change the journal from there.
type Observer interface {
	// Appended comes before the Changed of the same batch.
	Appended(p *Publication, b wire.Batch)
	Changed(p *Publication)
	Forgot(p *Publication)
}

// Journal is the journal. It is not safe for concurrent use.
type Journal struct {
	cfg       Config
	log       *seglog.Log
	observers []Observer

	catalog
	segments []*segment // one for each of the log's

	unwritten, unsynced []placed
	appendedMessages    uint64
	farRead             bool
	retention
	carrier
	ledger
	scrubber
}

// catalog is a set of publications.
type catalog struct {
	byID    map[frontier.ID]*Publication
	ordered fifo.Set[*Publication]
}

// placed is a batch on its way to disk.
type placed struct {
	p *Publication
	frontier.Range
	end seglog.Position
}

// Observe adds an observer.
func (j *Journal) Observe(o Observer) { j.observers = append(j.observers, o) }

func (j *Journal) changed(p *Publication) {
	for _, o := range j.observers {
		o.Changed(p)
	}
}

// Find returns a publication, or nil if the journal has not heard of it.
func (j *Journal) Find(id frontier.ID) *Publication { return j.byID[id] }

// Publications visits all publications, in a repeatable order.
func (j *Journal) Publications() iter.Seq[*Publication] { return j.ordered.All() }

func (c *catalog) publication(id frontier.ID, stamp time.Duration) *Publication {
	p := c.byID[id]
	if p == nil {
		p = &Publication{ID: id, stamp: stamp}
		c.byID[id] = p
		c.ordered.Add(p)
	}
	p.stamp = max(p.stamp, stamp)
	return p
}

// Age is the running time since a publication's youngest message entered the mesh.
func (j *Journal) Age(p *Publication) time.Duration { return max(0, j.cfg.Clock.Now()-p.stamp) }

// ErrConflict means that a publisher has encoded the same sequences twice, in
// different batches.
var ErrConflict = errors.New("the batch partly overlaps another of its publication")

// Append stores a checked batch that entered the mesh age ago, and reports
// whether it was new. It takes one even without room: callers ask first.
func (j *Journal) Append(b wire.Batch, age time.Duration) (bool, error) {
	r, stamp := b.Range(), j.cfg.Clock.Now()-age
	if p := j.byID[b.Publication()]; p != nil {
		if r.Last <= p.Floor || p.Held.Covers(r) {
			return false, nil
		}
		if r.First <= p.Floor || p.Held.Overlaps(r) {
			return false, ErrConflict
		}
	}
	p := j.publication(b.Publication(), stamp)
	j.store(p, b, stamp)
	if j.cfg.Tap != nil {
		j.cfg.Tap.Stored(j.log.Lend(len(b)), age)
	}
	j.appendedMessages += r.Count()
	for _, o := range j.observers {
		o.Appended(p, b)
	}
	j.changed(p)
	j.sealIfFull()
	return true, nil
}

// store puts a batch at the log's end and in the index, and tells nobody.
func (j *Journal) store(p *Publication, b wire.Batch, stamp time.Duration) {
	starting := j.log.Active() == nil
	at := j.log.Append(stamp, b)
	if starting {
		j.segments = append(j.segments, &segment{base: j.log.Active().Base, youngest: stamp, started: j.cfg.Clock.Now()})
	}
	j.segments[len(j.segments)-1].place(p, b, at, j.log.End(), stamp)
	if j.cfg.Dir == nil {
		p.Written.Add(b.Range())
	} else {
		j.unwritten = append(j.unwritten, placed{p, b.Range(), j.log.End()})
	}
}

func (j *Journal) sealIfFull() {
	if s := j.log.Active(); int64(s.End-s.Base) >= j.segmentBytes() {
		j.seal()
	}
}

// progress moves batches from held to written to synced.
func (j *Journal) progress() {
	n := 0
	for ; n < len(j.unwritten) && j.unwritten[n].end <= j.log.Written(); n++ {
		j.confirm(j.unwritten[n], &j.unwritten[n].p.Written)
	}
	j.unsynced = append(j.unsynced, j.unwritten[:n]...)
	j.unwritten = j.unwritten[n:]
	for n = 0; n < len(j.unsynced) && j.unsynced[n].end <= j.log.Synced(); n++ {
		j.confirm(j.unsynced[n], &j.unsynced[n].p.Synced)
	}
	j.unsynced = j.unsynced[n:]
	if j.stopped && n > 0 { // Stop saved the floors without these
		j.unsaved = true
		j.save()
	}
}

func (j *Journal) confirm(b placed, set *frontier.Set) {
	// On the way it may have been dropped, or found damaged and stored again.
	if r, held := b.p.runOf(b.First); held && r.start < b.end {
		set.Add(b.Range)
		j.changed(b.p)
	}
}

// Learn takes in what a peer knows of a publication. It returns nil for one so
// old that this journal would already have forgotten it.
func (j *Journal) Learn(h *wire.Holding) *Publication {
	p := j.byID[h.Publication]
	if p == nil && h.Age >= j.horizon() {
		return nil
	}
	if p == nil || h.Top > p.Top {
		p = j.publication(h.Publication, j.cfg.Clock.Now()-h.Age)
	}
	if subjects := p.Subjects.Merge(h.Subjects); h.Top > p.Top || h.Retired > p.Retired || subjects != p.Subjects {
		// Once that peer has gone, only the floors can tell its retention from a loss.
		j.unsaved = j.unsaved || h.Retired > max(p.Retired, p.Held.Reach(p.Floor))
		p.Top, p.Retired, p.Subjects = max(p.Top, h.Top), max(p.Retired, h.Retired), subjects
		j.changed(p)
	}
	return p
}

// Pass lets readers move past missing sequences, as a gap. Unless a peer's
// retention explains it, nobody can say what subjects those messages had, so
// the gap is then every subscription's business.
func (j *Journal) Pass(p *Publication, r frontier.Range) {
	p.Passed.Add(r)
	if r.First = max(r.First, p.Retired+1); !r.Empty() {
		p.Subjects = subject.Everything
		j.cfg.Logger.Warn("no broker in reach has these messages, so readers get a gap",
			"event_type", "gap", "messages", frontier.Span{Publication: p.ID, Range: r}.String())
	}
	j.changed(p)
}

// Await undoes Pass for sequences that have turned up at a peer after all.
func (j *Journal) Await(p *Publication, r frontier.Range) { p.Passed.Remove(r) }

// HasRoom is false while the disk is faulty or too far behind, or retention is.
func (j *Journal) HasRoom() bool {
	return int64(j.log.End()-j.log.Written()) < j.cfg.BacklogBytes && j.log.Fault() == nil && !j.outrunsCarry()
}

// Bytes is the room that it takes.
func (j *Journal) Bytes() int64 { return j.log.Bytes() }

// Fault says why the disk takes nothing now, if so.
func (j *Journal) Fault() error { return j.log.Fault() }

// WantSync asks for everything held to be synced without delay.
func (j *Journal) WantSync() { j.log.WantSync() }

// Flush ends a step: it starts disk work and enforces the size limit.
func (j *Journal) Flush() {
	j.trim()
	j.log.Flush()
}

// Tick does what time alone brings about.
func (j *Journal) Tick() {
	j.expire() // first, since it cannot drop a segment whose write is being retried
	j.log.Tick()
	j.tickScrub()
}

// Settled reports whether nothing waits for a write, a sync, a carry or the next step of the scrub.
func (j *Journal) Settled() bool {
	return len(j.unwritten)+len(j.unsynced)+len(j.unproven) == 0 && j.current == nil && j.reading == nil
}

// Stop starts the disk work of a clean shutdown. Close follows once Idle.
func (j *Journal) Stop() {
	j.stopped = true
	if j.log.Active() != nil {
		j.seal()
	}
	j.log.Flush()
	j.unsaved = true
	j.save()
}

// Idle reports whether no write is under way.
func (j *Journal) Idle() bool { return j.log.Idle() && !j.saving && !j.busy }

// Close releases the files.
func (j *Journal) Close() error {
	if err := j.log.Close(); err != nil {
		return fmt.Errorf("close the journal: %w", err)
	}
	return nil
}

// Stats describes the journal as a whole.
type Stats struct {
	Bytes, RetentionBytes  int64
	Segments, Publications int
	Held                   uint64 // messages now in the journal
	Appended               uint64 // messages taken in since it was opened
	Published              uint64 // the sum of all tops
	ScrubPasses            uint64 // finished since it was opened
	Damaged                uint64 // messages found damaged since then
}

// Stats takes time in proportion to the number of publications.
func (j *Journal) Stats() Stats {
	s := Stats{
		Bytes: j.log.Bytes(), RetentionBytes: j.cfg.RetentionBytes,
		Segments: len(j.segments), Publications: len(j.byID), Appended: j.appendedMessages,
		ScrubPasses: j.scrubPasses, Damaged: j.damagedMessages,
	}
	for _, p := range j.byID {
		s.Held += p.Held.Count()
		s.Published += p.Top
	}
	return s
}
