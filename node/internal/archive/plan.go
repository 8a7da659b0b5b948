package archive

import (
	"slices"

	"github.com/aether/aether/internal/wire"
)

// plan is what a replica or a copy is to consist of.
type plan struct {
	mine, theirs *Manifest
	// wants ends with the open segment, if the source has one.
	wants    []want
	detached int
}

// want is a segment under its name here.
type want struct {
	Segment
	from string // its name at the source
	have bool
	// found is set once it has been fetched, and part until a manifest has taken it in.
	found *survey
	part  bool
}

func newPlan(v *View, theirs *Manifest) (*plan, error) {
	p := &plan{mine: v.Manifest, theirs: theirs, detached: theirs.Detached}
	offered := theirs.Segments
	if theirs.Open.File != "" && theirs.Open.Bytes > 0 {
		offered = append(slices.Clone(offered), theirs.Open)
	}
	if !v.Replica {
		kept, from, err := overlap(v, theirs, offered)
		if err != nil {
			return nil, err
		}
		for _, s := range kept {
			p.wants = append(p.wants, want{Segment: s, have: true})
		}
		p.detached, offered = min(v.Detached, len(kept)), offered[from:]
	}
	for _, s := range offered {
		w := want{Segment: s, from: s.File}
		if !v.Replica {
			w.name(v.Name, s.Version)
		}
		p.wants = append(p.wants, w)
	}
	return p, nil
}

// overlap returns which of its segments a copy keeps, and from which of the source's
// it goes on. It gives one up only for a longer form of the same.
func overlap(v *View, theirs *Manifest, offered []Segment) (kept []Segment, from int, err error) {
	kept, last := v.Segments, v.Tail
	if last.empty() && len(kept) == 0 {
		return nil, theirs.Detached, nil
	}
	closed := last.empty()
	if closed {
		last = kept[len(kept)-1]
	}
	from = slices.IndexFunc(offered, func(s Segment) bool { return s.Tag == last.Tag && s.First == last.First })
	diverged := wire.Errorf(wire.CodeDiverged, "%s no longer goes on from position %d of its copy %s, since one of them has been truncated or extended, or a replica that was behind took over "+
		"(delete the copy, or use another name)",
		theirs.Name, last.End, v.Name)
	if from < 0 && theirs.forgot(last) {
		return nil, 0, wire.Errorf(wire.CodeOutOfRange, "the copy %s ends at position %d, and %s has been purged below %d (use another name)",
			v.Name, last.End, theirs.Name, theirs.Forgotten)
	} else if from < 0 {
		return nil, 0, diverged
	}
	switch s := offered[from]; {
	case s.IndexAt > 0 && (s.End < last.End || s.End == last.End && s.Gaps < last.Gaps):
		return nil, 0, diverged
	case s.IndexAt == 0 && s.Version == last.Version && s.Bytes < last.Bytes: // its home has lost the end in a crash
		return nil, 0, diverged
	case closed && s.IndexAt > 0 && s.End == last.End && s.Gaps == last.Gaps:
		from++
	case closed:
		kept = kept[:len(kept)-1]
	}
	if from < theirs.Detached {
		return nil, 0, wire.Errorf(wire.CodeOutOfRange, "the copy %s ends at position %d, and %s now starts at %d (attach what lies between, or use another name)",
			v.Name, last.End, theirs.Name, theirs.Start())
	}
	return kept, from, nil
}

// manifest describes the first n segments, with the chores that lead there.
func (p *plan) manifest(mine *Manifest, open *tail, n int) (next *Manifest, t *tail) {
	if next = mine.clone(); mine.Replica {
		next = p.theirs.clone()
		next.Replica, next.Deposed = true, false
	}
	next.Filter, next.Segments, next.Detached, next.End, next.Place = p.theirs.Filter, nil, p.detached, p.theirs.End, p.theirs.Place.clone()
	if n < len(p.wants) {
		next.End, next.Place, next.Heir = p.wants[n-1].End, p.wants[n-1].found.clone(), 0
	}
	wanted := map[string]Segment{}
	for i, w := range p.wants[:n] {
		if w.part {
			next.promote(w.Segment)
		}
		switch {
		case w.IndexAt > 0:
			next.Segments = append(next.Segments, w.Segment)
		case w.found != nil:
			t = &tail{tally: w.found.tally, inherited: true}
		default:
			t = open
		}
		if i >= p.detached || w.File != mine.Open.File { // a part of a detached one is of no use
			wanted[w.File] = w.Segment
		}
	}
	for i, s := range slices.Concat(mine.Segments, []Segment{mine.Open}) {
		w, listed := wanted[s.File]
		deleted := listed && w.Deleted || !listed && next.forgot(s)
		if s.File != "" && (deleted && !s.Deleted || !listed && i >= mine.Detached) {
			next.discard(s.File)
		}
	}
	return next, t
}
