package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"

	"github.com/aether/aether/internal/wire"
)

// ErrReplaying is the cause when a replay is in the way, which may soon pass.
var ErrReplaying = errors.New("a replay is running")

// Replaying makes a refusal with that cause.
func Replaying(format string, args ...any) error {
	return fmt.Errorf("%w%.0w", wire.Errorf(wire.CodeWrongState, format, args...), ErrReplaying)
}

// CheckUnread refuses while any replay is running.
func (r *Recording) CheckUnread() error { return r.checkReaders(math.MaxUint64) }

// change runs a step that replaces or removes closed segments, on a copy of the manifest.
func (r *Recording) change(ctx context.Context, step func(next *Manifest) error) error {
	unlock, err := lock(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cmp.Or(r.broken, r.manifest.Leads()); err != nil {
		return err
	}
	return step(r.manifest.clone())
}

// checkReaders refuses if one has yet to use a position below another. It needs work,
// which keeps new ones out.
func (r *Recording) checkReaders(below uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for rd := range r.readers {
		if used := rd.used.Load(); used < below {
			return Replaying("a replay of %s is running, at position %d (wait for it, or end it)", r.manifest.Name, used)
		}
	}
	return nil
}

// Truncate drops all that follows the message before a position, and takes the
// cursor back with it.
func (r *Recording) Truncate(ctx context.Context, position uint64) error {
	return r.change(ctx, func(next *Manifest) error {
		v := r.View()
		if err := cmp.Or(next.Require(Stopped), v.checkPosition(position), r.CheckUnread()); err != nil {
			return err
		}
		i := next.reaching(position)
		if i == len(next.Segments) || position == v.Stop && position > v.Start() {
			return nil
		}
		kept, err := r.store.rewrite(ctx, next, next.Segments[i], position, next.Segments[i].Packed)
		if err != nil {
			return err
		}
		next.Cuts++
		for _, s := range next.Segments[i:] {
			next.discard(s.File)
		}
		if next.Segments, next.End, next.Place = next.Segments[:i], position, kept.Place; !kept.empty() {
			next.Segments = append(next.Segments, kept.Segment)
			next.promote(kept.Segment)
		}
		err = r.commit(next, nil)
		r.store.dropParts(err, kept.Segment)
		return err
	})
}

// rewrite makes a part of a segment's entries below a position, unless there are none.
func (s *Store) rewrite(ctx context.Context, m *Manifest, from Segment, below uint64, packed bool) (*tally, error) {
	// If the head is lost, the present cursor at least records nothing twice.
	d := s.newDraft(m.Name, Segment{Tag: from.Tag, First: from.First, Packed: packed}, m.Place)
	f, err := s.openToScan(from.File)
	if err != nil && (below > from.First || !errors.Is(err, fs.ErrNotExist)) {
		return nil, err
	}
	scan := scanner{store: s}
	done, headed := err != nil, false
	if err = nil; !done {
		defer f.Close()
	}
	for !done && err == nil && scan.at < from.IndexAt {
		scan.step(f, from.IndexAt, func(_ int64, e entry, afterDamage bool) bool {
			var h head
			switch {
			case e.kind() == kindHead && e.decode(&h) && h.tag == from.Tag:
				d, headed = s.newDraft(m.Name, d.Segment, h.Place), true
				d.frees = true
			case d.End == below || afterDamage || !headed:
				done = true
			default:
				err = cmp.Or(context.Cause(ctx), d.append(shortened(e, below)))
			}
			return !done && err == nil
		})
	}
	switch {
	case err == nil && (d.End < min(below, from.End) || below > from.End && scan.intactTo < from.IndexAt):
		err = errBadSegment(from.File, fmt.Sprintf("it is damaged at position %d", d.End))
	case err == nil && d.empty():
		return &d.tally, nil
	}
	return &d.tally, d.finish(err)
}

// shortened leaves a batch only its messages below a position.
func shortened(e entry, below uint64) entry {
	if e.end() <= below {
		return e
	}
	var builder wire.Builder
	b := e.batch()
	for m, at := b.Messages(), e.position; at < below && m.Next(); at++ {
		builder.Add(&m.Entry)
	}
	if builder.Len() == 0 { // only a forged record has no message
		return e
	}
	return entry{e.position, appendBatch(nil, builder.Finish(b.Publication(), b.Time()))}
}

// Boundary returns the last one at or below a position, or says why none of the
// recording could be detached there.
func (v *View) Boundary(position uint64) (uint64, error) {
	if err := v.checkPosition(position); err != nil {
		return 0, err
	}
	i := v.reaching(position + 1)
	switch {
	case i > v.Detached:
		return v.Segments[i-1].End, nil
	case i < len(v.Segments):
		return 0, wire.Errorf(wire.CodeOutOfRange, "no whole segment lies below position %d: the first of %s ends at %d", position, v.Name, v.Segments[i].End)
	}
	return 0, wire.Errorf(wire.CodeOutOfRange, "no whole segment lies below position %d: %s has no closed one (one closes at %d bytes, or with a stop)",
		position, v.Name, v.SegmentBytes)
}

// Detach moves the start up to the Boundary of a position. With purge, it also
// deletes the files of all that is then detached.
func (r *Recording) Detach(ctx context.Context, position uint64, purge bool) error {
	return r.change(ctx, func(next *Manifest) error {
		v := r.View()
		boundary, err := v.Boundary(position)
		if purge && v.checkPosition(position) == nil && next.Detached > 0 && !next.Segments[next.Detached-1].Deleted {
			err = nil // half of it has been done
		}
		if err = cmp.Or(err, r.checkReaders(boundary)); err != nil {
			return err
		}
		if next.Detached = next.reaching(position + 1); purge {
			if err := r.store.doomDetached(next); err != nil {
				return err
			}
		}
		return r.commit(next, r.tail)
	})
}

// DeleteDetached deletes the detached files that are in the directory.
func (r *Recording) DeleteDetached(ctx context.Context) error {
	return r.change(ctx, func(next *Manifest) error {
		if next.Detached == 0 {
			return errNoneDetached(next)
		}
		if err := r.store.doomDetached(next); err != nil {
			return err
		}
		return r.commit(next, r.tail)
	})
}

func errNoneDetached(m *Manifest) error {
	if m.Forgotten > 0 && m.Forgotten == m.Start() {
		return wire.Errorf(wire.CodeWrongState, "%s has no detached segments: those below position %d were purged, and it no longer lists them", m.Name, m.Forgotten)
	}
	return wire.Errorf(wire.CodeWrongState, "%s has no detached segments", m.Name)
}

// listedPurged is how many segments stay listed of whose files no copy is known.
const listedPurged = 1024

func (s *Store) doomDetached(next *Manifest) error {
	files, err := s.Files()
	for i := range next.Segments[:next.Detached] {
		segment := &next.Segments[i]
		if files[segment.File] {
			next.discard(segment.File)
		} else if !segment.Deleted {
			segment.Elsewhere = true
		}
		segment.Deleted = true
	}
	next.forget(s.listedPurged)
	return err
}

// forget needs every detached segment to be deleted. It keeps the last of those that are
// not Elsewhere, and drops the others with all below, which no attach could reach any more.
func (m *Manifest) forget(keep int) {
	for i, s := range slices.Backward(m.Segments[:m.Detached]) {
		if s.Elsewhere {
			continue
		}
		if keep--; keep < 0 {
			m.Segments, m.Detached, m.Forgotten = m.Segments[i+1:], m.Detached-(i+1), s.End
			return
		}
	}
}

// forgot reports whether a segment that it does not list lies where all were deleted on request.
func (m *Manifest) forgot(s Segment) bool { return m.Forgotten > 0 && s.End <= m.Forgotten }

// Attach moves the start down over the detached files that are in the directory.
func (r *Recording) Attach(ctx context.Context, progress Progress) error {
	unlock, err := r.lockUpkeep(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	m := r.Manifest()
	files, err := r.store.Files()
	first := m.Detached
	for first > 0 && files[m.Segments[first-1].File] {
		first--
	}
	switch {
	case err != nil || m.Leads() != nil:
		return cmp.Or(err, m.Leads())
	case m.Detached == 0:
		return errNoneDetached(m)
	case first == m.Detached:
		return errBadSegment(m.Segments[first-1].File, "it is missing (it comes just before the start: put it back in the archive's directory, under that name)")
	}
	returned, done := m.Segments[first:m.Detached], uint64(0)
	for _, s := range slices.Backward(returned) {
		found, err := r.store.inspect(ctx, s.File, s, func(at int64) { progress(done+uint64(at), totalBytes(returned)) })
		if err != nil {
			return err
		}
		if problem := found.problem(s); problem != "" {
			return errBadSegment(s.File, problem)
		}
		done += uint64(s.Bytes)
	}
	if err := r.store.cfg.Dir.Sync(); err != nil {
		return err
	}
	return r.Update(func(next *Manifest) error {
		next.OutOfSync()
		for next.Detached > first {
			next.Detached--
			s := &next.Segments[next.Detached]
			s.Deleted, s.Elsewhere = false, s.Elsewhere || s.Deleted
		}
		return next.Leads()
	})
}
