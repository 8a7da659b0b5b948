package journal

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/aether/aether/node/internal/codec"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/seglog"
)

const (
	// Retention works in whole segments, so each is a small share of either limit.
	segmentsPerLimit = 16
	minSegmentBytes  = 4 << 10
	maxSegmentBytes  = 32 << 20

	expireInterval = time.Second
	floorsFile     = "floors"
)

var floorsFormat = record.Format{Name: "aether floors", Version: 1}

type retention struct {
	nextExpiry, nextForgetting time.Duration
	deletions                  []func() error // wait until the floors are saved
	unsaved, saving            bool
	floors                     *record.File
	unchecked                  bool // the scrub wants the file checked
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

// floor is the stored form of what the segments no longer say of a publication.
type floor Publication

func (f *floor) Code(c *codec.Coder) {
	f.ID.Code(c)
	codec.Uint(c, &f.Floor)
	codec.Uint(c, &f.Retired)
	codec.Uint(c, &f.Top)
	codec.Text(c, &f.Subjects)
	codec.Int(c, &f.stamp)
	vouched := f.Synced.Intersect(frontier.Set{frontier.Through(f.Floor)})
	frontier.CodeSet(c, &vouched)
	if c.Decoding() {
		f.Synced = vouched
	}
	c.Require(f.Floor <= f.Top && f.Top <= frontier.MaxSequence && vouched.Last() <= f.Floor)
}

// save stores the floors and the running time, and then deletes dropped
// segments. Without the floors, what they held would pass for lost. So only a
// full disk, on which nothing else may make room, has them deleted first.
func (j *Journal) save() {
	if j.cfg.Dir == nil {
		j.deletions, j.unsaved = nil, false
	}
	if j.unchecked && !j.unsaved && !j.saving {
		j.checkFloors()
	}
	if !j.unsaved || j.saving {
		return
	}
	now := j.cfg.Clock.Now()
	records := []record.Record{{Stamp: now, Payload: []byte{0}}} // holds the time even with no publication
	for p := range j.Publications() {
		if p.Floor > 0 || p.Retired > 0 || p.Held.Last() < p.Top {
			records = append(records, record.Record{Stamp: now, Payload: codec.Marshal((*floor)(p))})
		}
	}
	floors, deletions := j.floors, j.deletions
	j.deletions, j.unsaved, j.saving = nil, false, true
	var err error
	j.cfg.Exec.Go(func() {
		data := floorsFormat.Encode(records...)
		err = floors.Replace(data)
		full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
		if err != nil && !full {
			return
		}
		var failures error
		deletions = slices.DeleteFunc(deletions, func(deleteFiles func() error) bool {
			failure := deleteFiles()
			failures = errors.Join(failures, failure)
			return failure == nil
		})
		if full {
			err = floors.Replace(data)
		}
		err = errors.Join(err, failures)
	}, func() {
		j.saving = false
		if err != nil {
			j.unsaved, j.deletions = true, append(deletions, j.deletions...)
			j.cfg.Logger.Warn("retention could not update the disk, and will try again", "error", err)
			return
		}
		j.save()
	})
}

func (j *Journal) checkFloors() {
	j.unchecked, j.saving = false, true
	floors, rotten := j.floors, false
	j.cfg.Exec.Go(func() { rotten = floors.Rotten() }, func() {
		j.saving, j.unsaved = false, j.unsaved || rotten
		j.save()
	})
}

func (j *Journal) loadFloors() error {
	if j.cfg.Dir == nil {
		return nil
	}
	j.floors = &record.File{Format: floorsFormat, Dir: j.cfg.Dir, Name: floorsFile, Event: damageEvent, Logger: j.cfg.Logger, SetAside: j.cfg.SetAside}
	c, err := j.floors.Load()
	if err != nil {
		return fmt.Errorf("%s: %w", floorsFile, err)
	}
	j.unsaved = c.Damaged()
	for _, r := range c.Records {
		j.cfg.Clock.Reach(r.Stamp)
	}
	j.adoptFloors(c.Records)
	return nil
}

func (c *catalog) adoptFloors(records []record.Record) {
	for _, r := range records {
		var f floor
		if codec.Unmarshal(r.Payload, &f) == nil {
			*c.publication(f.ID, f.stamp) = Publication(f)
		}
	}
}
