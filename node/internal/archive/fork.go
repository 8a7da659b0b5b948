package archive

import (
	"context"
	"errors"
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

// ErrBusy means that something which can take long, such as a backup, needs the segments to stay.
var ErrBusy = errors.New("the recording's segments are in use")

// TryForkAll is Fork for a home that is taken to have nothing. It does not wait its turn.
func (r *Recording) TryForkAll() (*Manifest, error) {
	select {
	case r.upkeep <- struct{}{}:
		defer func() { <-r.upkeep }()
	default:
		return nil, ErrBusy
	}
	r.work.Lock()
	defer r.work.Unlock()
	v := r.View()
	if i := v.unmatched(&Manifest{}); i >= 0 && v.Replica {
		return r.split(i)
	}
	return nil, nil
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
	if i > m.Detached {
		if found, err := s.inspect(context.Background(), m.Segments[i-1].File, m.Segments[i-1], nil); err == nil && found.head != nil {
			return found.Place
		}
	}
	if found, err := s.inspect(context.Background(), m.Segments[i].File, m.Segments[i], nil); err == nil && found.head != nil {
		return found.head.Place
	}
	return Place{}
}
