package archive

import (
	"cmp"
	"context"
	"slices"

	"github.com/aether/aether/internal/wire"
)

// Migrate moves a recording's segments onto the start or end of another, and removes it.
func (s *Store) Migrate(ctx context.Context, from, onto *Recording) error {
	if from == onto {
		return wire.Errorf(wire.CodeBadRequest, "a recording cannot be migrated onto itself")
	}
	unlock, err := lock(ctx, from, onto)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cmp.Or(from.broken, onto.broken); err != nil {
		return err
	}
	next, err := s.joined(from.manifest.clone(), onto.manifest.clone())
	if err = cmp.Or(err, from.CheckUnread(), onto.CheckUnread()); err != nil {
		return err
	}
	next.discard(from.id + manifestSuffix + spareSuffix)
	next.discard(from.id + manifestSuffix)
	if err = onto.commit(next, nil); err == nil {
		s.forget(from)
	} else if onto.broken != nil {
		from.update(func() { from.broken = err })
	}
	return err
}

// joined returns the second manifest with the first's segments in it.
func (s *Store) joined(from, onto *Manifest) (*Manifest, error) {
	earlier, later := onto, from
	if from.Start() != onto.End {
		earlier, later = from, onto
	}
	files, err := s.Files()
	switch err = cmp.Or(err, from.Require(Stopped), onto.Require(Stopped)); {
	case err != nil:
		return nil, err
	case from.Filter != onto.Filter:
		return nil, wire.Errorf(wire.CodeBadRequest, "%s records %s and %s records %s, so their segments are foreign to each other", from.Name, from.Filter, onto.Name, onto.Filter)
	case earlier.End != later.Start():
		return nil, wire.Errorf(wire.CodeOutOfRange, "they do not meet: %s runs from %d to %d, and %s from %d to %d", from.Name, from.Start(), from.End, onto.Name, onto.Start(), onto.End)
	case len(from.Targets) > 0:
		return nil, wire.Errorf(wire.CodeWrongState, "%s is replicated (unreplicate it first)", from.Name)
	case slices.ContainsFunc(later.Segments[:later.Detached], func(s Segment) bool { return files[s.File] }):
		return nil, wire.Errorf(wire.CodeWrongState, "%s has detached files where %s would lie (attach or delete them, or move them away)", later.Name, earlier.Name)
	}
	for i := from.Detached; i < len(from.Segments); i++ {
		segment := &from.Segments[i]
		if !files[segment.File] {
			return nil, errBadSegment(segment.File, "it is missing")
		}
		old := segment.File
		segment.name(onto.Name, s.cfg.Random())
		onto.rename(old, segment.File)
	}
	// What the later one had detached below the earlier one can still come back.
	var lower []Segment
	if i := slices.IndexFunc(later.Segments[:later.Detached], func(s Segment) bool { return s.End == earlier.Start() }); i >= 0 && earlier.Detached == 0 {
		lower = later.Segments[:i+1]
	}
	// One that brings no segment says nothing about what has been recorded.
	switch {
	case len(from.Segments) == 0:
		earlier.Place = onto.Place
	case len(onto.Segments) == 0:
		earlier.Place = from.Place
	default:
		earlier.Place.merge(later.Place)
	}
	onto.OutOfSync() // until they have these segments, which exist nowhere else
	onto.Segments, onto.Detached, onto.End, onto.Place = slices.Concat(lower, earlier.Segments, later.Attached()), len(lower)+earlier.Detached, later.End, earlier.Place
	if len(onto.Segments) > 0 {
		onto.Forgotten = min(onto.Forgotten, onto.Segments[0].First)
	}
	return onto, nil
}
