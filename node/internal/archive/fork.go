package archive

import (
	"context"
	"fmt"
	"slices"
)

// A replica gives up messages only for a command, or if no reader can have seen them.
// Any others that its home lacks, it keeps as a fork: a recording of its own.

// unmatched returns the index of the first of a replica's segments that must be kept
// from a manifest, or -1.
func (v *View) unmatched(theirs *Manifest) int {
	succeeded := theirs.Term != v.Term
	if !v.Deposed && (theirs.Cuts > v.Cuts || succeeded && v.Trusts(theirs.Term, theirs.Home)) {
		return -1
	}
	// A deposed home may have attached what its successor had deleted before.
	ends, gone := map[uint64]uint64{}, map[uint64]bool{}
	for _, s := range theirs.Segments {
		ends[s.Tag], gone[s.Tag] = max(ends[s.Tag], s.End), s.Deleted && v.Deposed
	}
	for i := 0; ; i++ {
		s, ok := v.segment(i)
		switch attached := i >= v.Detached; {
		case !ok:
			return -1
		case s.End == s.First || !attached && !v.Deposed:
		// After a change of home, the purge may have been of other messages at the same positions.
		case theirs.forgot(s) && (s.Deleted || !succeeded && !v.Deposed):
		case s.Tag == theirs.Open.Tag && !s.Packed && s.limit() <= theirs.Open.Bytes:
		case ends[s.Tag] < s.End || attached && gone[s.Tag]:
			return i
		}
	}
}

// Fork keeps what a replica would lose to a manifest. It returns the fork, or nil if
// there is nothing to keep.
func (r *Recording) Fork(ctx context.Context, theirs *Manifest) (*Manifest, error) {
	v := r.View()
	if i := v.unmatched(theirs); i >= 0 && v.Replica {
		return r.forkFrom(ctx, i)
	}
	return nil, nil
}

// GiveUp removes a replica but for its detached files. A deposed home cannot tell what its
// successor has, and so keeps all as a fork. It does nothing to one that has become the
// home, or while something that can take long, such as a backup, needs the segments to stay.
func (s *Store) GiveUp(r *Recording) (fork *Manifest, err error) {
	select {
	case r.upkeep <- struct{}{}:
		defer func() { <-r.upkeep }()
	default:
		return nil, nil
	}
	r.work.Lock()
	defer r.work.Unlock()
	v := r.View()
	if !v.Replica {
		return nil, nil
	}
	if i := v.unmatched(&Manifest{}); i >= 0 && v.Deposed {
		if fork, err = r.split(i); err != nil {
			return fork, err
		}
	}
	return fork, s.remove(r, true)
}

func (r *Recording) forkFrom(ctx context.Context, first int) (*Manifest, error) {
	unlock, err := lock(ctx, r)
	if err != nil {
		return nil, err
	}
	defer unlock()
	return r.split(first)
}

// split moves the segments from an index on. The replica keeps those before. It needs
// upkeep and work.
func (r *Recording) split(first int) (fork *Manifest, err error) {
	if err := r.seal(r.manifest.clone()); err != nil {
		return nil, err
	}
	files, err := r.store.Files()
	mine := r.manifest.clone()
	if err != nil || first >= len(mine.Segments) {
		return nil, err
	}
	place := r.store.placeBefore(mine, first)
	fork = mine.alone()
	fork.ID, fork.State, fork.Source = r.store.NewID(), Stopped, ""
	fork.Name, fork.Segments, fork.Detached = fmt.Sprintf("%.35s.fork-%.6s", mine.Name, fork.ID), fork.Segments[first:], max(0, mine.Detached-first)
	// Files that are gone have been moved by a fork that a crash then interrupted.
	if attached := fork.Attached(); len(attached) > 0 && !slices.ContainsFunc(attached, func(s Segment) bool { return files[s.File] }) {
		fork = nil
	} else {
		for i := range attached {
			old := attached[i].File
			attached[i].name(fork.Name, attached[i].Version)
			fork.rename(old, attached[i].File)
		}
		if _, err := r.store.Create(*fork); err != nil {
			return nil, err
		}
	}
	mine.End, mine.Segments, mine.Detached, mine.Deposed = mine.Segments[first].First, mine.Segments[:first], min(first, mine.Detached), false
	mine.Place = place
	return fork, r.commit(mine, nil)
}

// placeBefore is the cursor where a segment begins, as far as the files can tell. It is
// never cut short, since a replica that took over with none would record all again.
func (s *Store) placeBefore(m *Manifest, i int) Place {
	headed := func(i int) *survey {
		if found, err := s.inspect(context.Background(), m.Segments[i].File, m.Segments[i], nil); err == nil && found.head != nil {
			return found
		}
		return nil
	}
	if i > m.Detached {
		if found := headed(i - 1); found != nil {
			return found.Place
		}
	}
	if found := headed(i); found != nil {
		return found.head.Place
	}
	for earlier := i - 2; earlier >= 0; earlier-- {
		if found := headed(earlier); found != nil {
			return found.Place
		}
	}
	return Place{}
}
