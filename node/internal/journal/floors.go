package journal

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/seglog"
)

const floorsFile = "floors"

var floorsFormat = record.Format{Name: "aether floors", Version: 1}

// ledger keeps the floors file, which says what no segment can: what retention
// has dropped, and what a segment held that is gone together with its index.
type ledger struct {
	floors          *record.File
	deletions       []func() error // wait until the floors are saved
	unsaved, saving bool
	saveFailed      bool
	unchecked       bool            // the scrub wants the file checked
	savedTo         seglog.Position // how far the log was synced at the last save
}

// floor is the stored form of a publication, without its runs.
type floor Publication

func (f *floor) Code(c *codec.Coder) {
	f.ID.Code(c)
	codec.Uint(c, &f.Floor)
	codec.Uint(c, &f.Retired)
	codec.Uint(c, &f.Top)
	codec.Text(c, &f.Subjects)
	codec.Int(c, &f.stamp)
	frontier.CodeSet(c, &f.Synced)
	c.Require(max(f.Floor, f.Synced.Last()) <= f.Top && f.Top <= frontier.MaxSequence)
}

// takeFloors returns the file's records, and counts them as saved.
func (j *Journal) takeFloors() []record.Record {
	j.unsaved, j.savedTo = false, j.log.Synced()
	now := j.cfg.Clock.Now()
	records := []record.Record{{Stamp: now, Payload: []byte{0}}} // holds the time even with no publication
	for p := range j.Publications() {
		f := floor(*p)
		if p.Floor == 0 && p.Retired == 0 && p.Held.Last() == p.Top {
			f.Top = p.Synced.Last() // a crash that takes the rest has lost nothing that was vouched for
		}
		if f.Top > 0 || f.Retired > 0 {
			records = append(records, record.Record{Stamp: now, Payload: codec.Marshal(&f)})
		}
	}
	return records
}

// noteNewSegment asks for one save for each segment, once some of it is synced.
// So the loss of any whole segment shows, the last one included.
func (j *Journal) noteNewSegment() {
	if i := j.segmentAt(j.log.Synced() - 1); i >= 0 && j.savedTo <= j.segments[i].base {
		j.unsaved = true
	}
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
	records, floors, deletions := j.takeFloors(), j.floors, j.deletions
	j.deletions, j.saving = nil, true
	var err error
	j.cfg.Exec.Go(func() {
		data := floorsFormat.Encode(records...)
		err = floors.Replace(data)
		full := isFull(err)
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
		if err != nil && !j.saveFailed {
			j.cfg.Logger.Warn("retention could not update the disk, and will keep trying", "event_type", "journal_retention_failed", "error", err)
		}
		if j.saving, j.saveFailed = false, err != nil; j.saveFailed {
			j.unsaved, j.deletions = true, append(deletions, j.deletions...)
			return
		}
		j.save()
	})
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

func (j *Journal) checkFloors() {
	j.unchecked, j.saving = false, true
	floors, rotten := j.floors, false
	j.cfg.Exec.Go(func() { rotten = floors.Rotten() }, func() {
		j.saving, j.unsaved = false, j.unsaved || rotten
		j.save()
	})
}

// loadFloors returns what adoptFloors does.
func (j *Journal) loadFloors() ([]*claim, error) {
	if j.cfg.Dir == nil {
		return nil, nil
	}
	j.floors = &record.File{Format: floorsFormat, Dir: j.cfg.Dir, Name: floorsFile, Event: damageEvent, Logger: j.cfg.Logger, SetAside: j.cfg.SetAside}
	c, err := j.floors.Load()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", floorsFile, err)
	}
	j.unsaved, j.savedTo = c.Damaged(), j.log.Synced()
	for _, r := range c.Records {
		j.cfg.Clock.Reach(r.Stamp)
	}
	return j.adoptFloors(c.Records), nil
}

// adoptFloors returns what the segments had synced when the records were saved.
func (c *catalog) adoptFloors(records []record.Record) (synced []*claim) {
	for _, r := range records {
		var f floor
		if codec.Unmarshal(r.Payload, &f) == nil {
			synced = append(synced, &claim{id: f.ID, unseen: f.Synced.Above(f.Floor)})
			f.Synced = f.Synced.Intersect(frontier.Set{frontier.Through(f.Floor)})
			*c.publication(f.ID, f.stamp) = Publication(f)
		}
	}
	return synced
}
