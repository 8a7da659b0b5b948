// Package history judges what publishers and subscribers saw of a mesh against
// its promises. The simulation and aether chaos both feed it. It keeps ranges,
// not messages, so its memory grows with the faults and not with the load.
//
// It imports nothing of Aether's, and so shares no mistake with what it judges.
package history

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// Publication is the id of one.
type Publication [16]byte

func (p Publication) String() string { return fmt.Sprintf("%x", p[:4]) }

// Kind is a way to break a promise.
type Kind string

// The kinds.
const (
	Lost                 Kind = "acked but lost"
	Duplicate            Kind = "duplicate"
	OutOfOrder           Kind = "out of order"
	UnreportedGap        Kind = "unreported gap"
	Corrupt              Kind = "corrupt message"
	InconsistentSnapshot Kind = "inconsistent snapshot"
	NoConvergence        Kind = "no convergence"
)

// maxExamples is how many violations of each kind are told in words.
const maxExamples = 3

// Checker takes in one run. It is safe for concurrent use, as are its readers.
type Checker struct {
	mu           sync.Mutex
	publications map[Publication]*publication
	readers      []*Reader
	writers      map[uint32]*writer
	listeners    []*Listener
	acked        uint64
	found        findings
}

type publication struct {
	acked set
	// origin ties its sequences to a writer's numbers, once either end has told.
	origin *origin
}

type origin struct {
	writer uint32
	offset uint64 // the number less the sequence
}

type findings struct {
	counts   map[Kind]uint64
	examples map[Kind][]string
}

func (f *findings) add(kind Kind, count uint64, format string, args ...any) {
	if f.counts == nil {
		f.counts, f.examples = map[Kind]uint64{}, map[Kind][]string{}
	}
	if f.counts[kind] += count; len(f.examples[kind]) < maxExamples {
		f.examples[kind] = append(slices.Clip(f.examples[kind]), fmt.Sprintf(format, args...))
	}
}

// New starts a run.
func New() *Checker {
	return &Checker{publications: map[Publication]*publication{}, writers: map[uint32]*writer{}}
}

func (c *Checker) publication(id Publication) *publication {
	if c.publications[id] == nil {
		c.publications[id] = new(publication)
	}
	return c.publications[id]
}

// identify reports whether a message is the one that its id stands for.
func (c *Checker) identify(id Publication, sequence uint64, m Message) bool {
	if m.Writer >= FirstGatewayWriter {
		return true
	}
	p, claimed := c.publication(id), origin{m.Writer, m.Number - sequence}
	if p.origin == nil {
		p.origin = new(claimed)
	}
	return *p.origin == claimed
}

// Acked records a promise. A writer numbers its messages in the order that it
// publishes them. One whose publish failed needs no call: it may or may not come.
func (c *Checker) Acked(id Publication, sequence uint64, m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.identify(id, sequence, m) {
		c.found.add(Corrupt, 1, "%s:%d was acked for message %d of writer %d, and stands for another", id, sequence, m.Number, m.Writer)
	}
	c.publication(id).acked.add(span{sequence, sequence})
	c.writer(m.Writer).promised.add(span{m.Number, m.Number})
	c.acked++
}

// Snapshot records the check of a finished round.
func (c *Checker) Snapshot(id string, problem error) {
	if problem != nil {
		c.Violation(InconsistentSnapshot, "%s: %v", id, problem)
	}
}

// Violation records one that the caller has found for itself.
func (c *Checker) Violation(kind Kind, format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.found.add(kind, 1, format, args...)
}

func (c *Checker) ids() []Publication {
	return slices.SortedFunc(maps.Keys(c.publications), func(a, b Publication) int { return bytes.Compare(a[:], b[:]) })
}

// Settled reports whether every reader and listener has got past every acked message.
func (c *Checker) Settled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, p := range c.publications {
		for _, r := range c.readers {
			if r.awaited(id, p).count() > 0 {
				return false
			}
		}
	}
	return c.listenersSettled()
}

// Verdict is the judgement of a run.
type Verdict struct {
	Acked uint64
	// Counts has an entry for each kind of violation that was found. Lost counts
	// messages, each once however many readers missed it, and once more if listeners did.
	Counts   map[Kind]uint64
	Examples map[Kind][]string
}

// Err is nil if every promise was kept.
func (v Verdict) Err() error {
	var lines []string
	for _, kind := range slices.Sorted(maps.Keys(v.Counts)) {
		lines = append(lines, fmt.Sprintf("%s (%d): %s", kind, v.Counts[kind], strings.Join(v.Examples[kind], "; ")))
	}
	if len(lines) == 0 {
		return nil
	}
	return fmt.Errorf("%s", strings.Join(lines, "\n"))
}

// Judge is for a mesh that has been healed and given time to settle: whatever a
// reader still awaits counts against it.
func (c *Checker) Judge() Verdict {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := findings{maps.Clone(c.found.counts), maps.Clone(c.found.examples)}
	for _, id := range c.ids() {
		p := c.publications[id]
		var lost, somewhere set
		for _, r := range c.readers {
			if r.rules.Audit {
				somewhere = somewhere.plus(r.progress(id).got)
			}
		}
		for _, r := range c.readers {
			missed, awaited := r.missed(id, p), r.awaited(id, p)
			if r.rules.Audit { // what no broker has is lost, whether or not any knows of it
				missed, awaited = missed.plus(awaited.minus(somewhere)), r.lacks(id, somewhere).minus(missed)
			}
			if news := missed.minus(lost); len(news) > 0 {
				found.add(Lost, news.count(), "%s never got %s:%s%s", r.name, id, news, r.circumstances(id, news, somewhere))
				lost = lost.plus(news)
			}
			if len(awaited) > 0 {
				found.add(NoConvergence, 1, "%s is still without %s:%s", r.name, id, awaited)
			}
		}
	}
	c.judgeListeners(&found)
	return Verdict{Acked: c.acked, Counts: found.counts, Examples: found.examples}
}
