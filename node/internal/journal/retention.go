package journal

import (
	"slices"
	"time"

	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/seglog"
)

const (
	// Retention works in whole segments, so each is a small share of either limit.
	segmentsPerLimit = 16
	minSegmentBytes  = 4 << 10
	maxSegmentBytes  = 32 << 20

	expireInterval = time.Second
)

type retention struct {
	nextExpiry, nextForgetting time.Duration
}

func (j *Journal) segmentBytes() int64 {
	return min(max(j.cfg.RetentionBytes/segmentsPerLimit, minSegmentBytes), maxSegmentBytes)
}

// horizon is the age at which a publication is forgotten. Counting from its
// youngest message, and not from the drop, lets all brokers agree on it.
func (j *Journal) horizon() time.Duration { return j.cfg.RetentionAge + j.cfg.ForgetAfter }

// trim enforces the size limit. It spares the last segment, so that a message
// larger than the limit can still be read.
func (j *Journal) trim() {
	for j.log.Bytes() > j.cfg.RetentionBytes && len(j.segments) > 1 && j.log.CanDrop() {
		j.dropOldest(false)
	}
}

// expire enforces the age limit.
func (j *Journal) expire() {
	now := j.cfg.Clock.Now()
	if now < j.nextExpiry {
		return
	}
	j.nextExpiry = now + expireInterval
	if j.log.Active() != nil && now-j.segments[len(j.segments)-1].started >= j.cfg.RetentionAge/segmentsPerLimit {
		j.seal()
	}
	for (j.log.CanDrop() || j.log.Stuck()) && now-j.segments[0].youngest >= j.cfg.RetentionAge {
		j.dropOldest(true)
	}
	if now >= j.nextForgetting {
		j.nextForgetting = now + min(time.Hour, j.cfg.ForgetAfter/segmentsPerLimit)
		j.forget()
	}
	j.noteNewSegment()
	j.save()
}

func (j *Journal) dropOldest(expired bool) {
	s, end := j.segments[0], j.log.Segments()[0].End
	j.segments[0] = nil
	j.segments = j.segments[1:]
	j.deletions = append(j.deletions, j.log.Drop())
	for p := range s.publications.All() {
		p.dropBefore(end, expired)
		j.changed(p)
	}
	j.unsaved = true
	j.save()
}

// dropBefore raises the floor over runs that start before end. A broker that
// refilled under load has new messages early in its log and old ones late.
// When size forces the new ones out, they only become missing and are fetched
// again, rather than take a long history with them. That is done only to save
// much more than it fetches: a few late batches would otherwise set off a
// rewrite of the whole log.
func (p *Publication) dropBefore(end seglog.Position, expired bool) {
	var refetch []frontier.Range
	var olderBytes, refetchBytes int64
	for _, r := range p.runs {
		switch {
		case r.start >= end:
			olderBytes += r.bytes
		case expired || olderBytes <= 2*(refetchBytes+r.bytes):
			p.Floor, refetch, olderBytes, refetchBytes = r.Last, nil, 0, 0
		default:
			refetch, refetchBytes = append(refetch, r.Range), refetchBytes+r.bytes
		}
	}
	p.runs = slices.Delete(p.runs, 0, p.runFrom(p.Floor+1))
	for _, r := range refetch {
		p.carve(r, p.carvedAt)
	}
	p.Held.Remove(frontier.Through(p.Floor))
	p.Passed.Remove(frontier.Through(p.Floor))
	for _, vouched := range [...]*frontier.Set{&p.Written, &p.Synced} {
		*vouched = slices.DeleteFunc(*vouched, func(r frontier.Range) bool { return r.Last < p.Floor })
	}
}

func (j *Journal) forget() {
	for p := range j.Publications() {
		if len(p.runs) > 0 || j.Age(p) < j.horizon() {
			continue
		}
		delete(j.byID, p.ID)
		j.ordered.Remove(p)
		for _, s := range j.segments {
			s.publications.Remove(p)
		}
		for _, o := range j.observers {
			o.Forgot(p)
		}
		j.unsaved = true
	}
}
