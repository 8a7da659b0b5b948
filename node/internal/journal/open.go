package journal

import (
	"fmt"
	"math"
	"slices"

	"github.com/aether/aether/node/internal/codec"
	"github.com/aether/aether/node/internal/frontier"
	"github.com/aether/aether/node/internal/seglog"
	"github.com/aether/aether/node/internal/wire"
)

// Open loads a journal, and blocks while it does. All that it then holds is
// synced. Damaged records are passed over, and so become missing ranges.
func Open(cfg Config) (*Journal, error) {
	j := &Journal{cfg: cfg, byID: map[frontier.ID]*Publication{}}
	var err error
	j.log, err = seglog.Open(seglog.Config{Dir: cfg.Dir, Exec: cfg.Exec, Clock: cfg.Clock, CacheBytes: cfg.CacheBytes, Progress: j.progress, Recall: func() { cfg.Tap.Recall() }})
	if err == nil {
		err = j.loadFloors()
	}
	if err != nil {
		return nil, fmt.Errorf("open the journal: %w", err)
	}
	for _, stored := range j.log.Segments() {
		s := &segment{base: stored.Base, youngest: math.MinInt64 / 2}
		j.segments = append(j.segments, s)
		if !j.loadIndex(s, stored) {
			if err := j.replay(s, stored); err != nil {
				return nil, fmt.Errorf("open the journal: segment %s: %w", stored.Name(), err)
			}
		}
		cfg.Clock.Reach(s.youngest)
	}
	for p := range j.Publications() {
		for _, r := range p.Held {
			p.Synced.Add(r)
		}
		p.Written = slices.Clone(p.Synced)
	}
	return j, nil
}

func (j *Journal) loadIndex(s *segment, stored *seglog.Segment) bool {
	var x index
	if codec.Unmarshal(j.log.Index(stored), &x) != nil {
		return false
	}
	s.youngest = x.youngest
	for _, e := range x.entries {
		p := j.publication(e.id, e.stamp)
		p.Subjects = p.Subjects.Merge(e.subjects)
		p.carvedAt = stored.End // runs that sealing left apart may have stale copies between them
		for _, r := range e.runs {
			r.start, r.end = r.start+s.base, r.end+s.base
			p.addRun(s, r)
		}
	}
	return true
}

func (j *Journal) replay(s *segment, stored *seglog.Segment) error {
	damagedBytes, err := j.log.Replay(stored, func(e seglog.Entry) {
		if b := wire.Batch(e.Payload); b.Check() == nil {
			j.place(s, j.publication(b.Publication(), e.Stamp), b, e.At, e.End(), e.Stamp)
		}
	})
	if err != nil {
		return err
	}
	if damagedBytes > 0 {
		j.cfg.Logger.Warn("passed over torn or damaged bytes in the journal; peers refill what they held",
			"event_type", "journal_damage", "segment", stored.Name(), "bytes", damagedBytes)
	}
	j.log.SaveIndex(stored, s.compact())
	return nil
}
