package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"slices"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/node/internal/record"
)

// tail is the open segment, as far as it is synced.
type tail struct {
	tally
	// inherited means that another process wrote it. Replicas may have more of it than
	// was found here, so it is never added to, and closes under a new version.
	inherited bool
	// dirty means that the file may go on beyond Bytes.
	dirty bool
}

// recoverTail finds how much of an open segment a crash has left.
func (s *Store) recoverTail(m *Manifest) (*tail, error) {
	t := &tail{tally: newTally(m.Open, m.Place), inherited: true, dirty: true}
	f, err := s.cfg.Dir.Open(t.File)
	if errors.Is(err, fs.ErrNotExist) {
		s.cfg.Logger.Error("a recording's open segment is missing, so it goes on from the one before", "event_type", "archive_damage", "file", t.File)
		return t, nil
	}
	if err == nil {
		defer f.Close()
		err = s.readTail(f, t, m)
	}
	if err != nil {
		s.cfg.Logger.Error("a recording's open segment cannot be read", "event_type", "archive_damage", "file", t.File, "error", err)
		return t, fmt.Errorf("its open segment cannot be read (mend that, and restart the broker): %w", err)
	}
	return t, nil
}

func (s *Store) readTail(f disk.File, t *tail, m *Manifest) error {
	size, err := f.Size()
	if err != nil {
		return err
	}
	scan := scanner{store: s}
	lastWrite, torn, closedAt := int64(0), int64(-1), size
	for scan.at < size {
		scan.step(f, size, func(offset int64, e entry, afterDamage bool) bool {
			if afterDamage && torn < 0 {
				torn = scan.intactTo
			}
			// A mirror's writes are not its source's, and it can fetch again what it cuts.
			if e.payload[0]&flagSettled != 0 && !m.mirrors() {
				lastWrite, torn = offset, -1
			}
			// An index that no manifest took in lies where a mirror's source may have gone on.
			if closedAt = min(closedAt, offset); e.kind() != kindIndex {
				closedAt = size
			}
			return true
		})
	}
	if t.Bytes = scan.intactTo; torn >= 0 {
		t.Bytes = torn
	}
	t.Bytes = min(t.Bytes, closedAt)
	found, err := s.survey(context.Background(), f, t.Segment, nil)
	if err != nil {
		return err
	}
	if found.head == nil {
		found.Cursor.Merge(m.Place.Cursor)
	}
	if t.tally = found.tally; found.damageAt >= 0 {
		s.cfg.Logger.Error("a recording's open segment is damaged", "event_type", "archive_damage", "file", t.File, "offset", found.damageAt)
	}
	return writeBack(f, lastWrite, t.Bytes)
}

// writeBack makes what a killed process wrote survive power loss. A sync alone would
// not: after one has failed, Linux keeps the pages readable and never stores them.
func writeBack(f disk.File, from, to int64) error {
	for buf := make([]byte, max(0, min(chunkBytes, to-from))); from < to; from += chunkBytes {
		data, err := disk.ReadUpTo(f, buf[:min(chunkBytes, to-from)], from)
		if err == nil {
			_, _ = f.WriteAt(data, from) // a full disk must not keep it from being read
		}
	}
	return f.Sync()
}

// write puts bytes after the tail and syncs them. The tail does not count them yet.
func (s *Store) write(t *tail, pieces iter.Seq[[]byte]) (err error) {
	f, err := s.open(t.File)
	if err != nil {
		return err
	}
	defer func() { err = explain(errors.Join(err, f.Close())) }()
	cut := func() error { return errors.Join(f.Truncate(t.Bytes), f.Sync()) }
	if t.dirty { // what a failed write left must not turn up behind this one
		if err := cut(); err != nil {
			return err
		}
	}
	at := t.Bytes
	for data := range pieces {
		if _, err = f.WriteAt(data, at); err != nil {
			break
		}
		at += int64(len(data))
	}
	if err == nil {
		err = f.Sync()
	}
	if t.dirty = true; err != nil {
		_ = cut() // it frees the room, and the next write makes sure
	}
	return err
}

func only(data []byte) iter.Seq[[]byte] { return slices.Values([][]byte{data}) }

// count takes in records from another broker, which write has stored.
func (r *Recording) count(data []byte) {
	t := r.tail
	r.update(func() {
		record.Walk(data, t.Bytes, func(offset int64, rec record.Record) {
			if offset > 0 {
				t.add(offset, entryOf(rec))
			}
		})
		t.Bytes, t.dirty = t.Bytes+int64(len(data)), false
	})
}

// Append stores a group at the end of an active recording, if that is still in the tenure
// whose cursor the group follows. After an error it may be given the same group again,
// and goes on where it failed.
func (r *Recording) Append(tenure uint64, g *Group) error {
	r.work.Lock()
	defer r.work.Unlock()
	if tenure != r.tenure {
		return errMoving
	}
	for {
		err := errors.Join(r.broken, r.manifest.Require(Active))
		switch t := r.tail; {
		case err != nil:
		case t != nil && (t.inherited || t.Bytes-t.bodyAt >= r.manifest.closesAt()):
			err = r.seal(r.manifest.clone())
		case g.done == len(g.ends):
			return nil
		case t == nil:
			err = r.begin(g)
		default:
			err = r.grow(g)
		}
		if err != nil {
			return err
		}
	}
}

// take visits as many of a group's entries as the tail has room for, with their offsets.
func (g *Group) take(t *tail, segmentBytes int64) iter.Seq2[int64, entry] {
	return func(yield func(int64, entry) bool) {
		for i, offset, position := g.done, t.Bytes, t.End; i < len(g.ends) && offset-t.bodyAt < segmentBytes; i++ {
			e := g.entry(i, position)
			if !yield(offset, e) {
				return
			}
			offset, position = offset+e.size(), e.end()
		}
	}
}

// grow encodes a piece at a time, so that its buffer stays small and in the CPU's cache.
func (r *Recording) grow(g *Group) error {
	t := r.tail
	entries := g.take(t, r.manifest.closesAt())
	err := r.store.claimRoom(g.Len())
	if err == nil {
		err = r.store.write(t, func(yield func([]byte) bool) {
			r.buf = r.buf[:0]
			for offset, e := range entries {
				if offset == t.Bytes {
					e.payload[0] |= flagSettled
				}
				r.buf = e.appendTo(r.buf, offset)
				if e.payload[0] &^= flagSettled; len(r.buf) >= pointBytes {
					if !yield(r.buf) {
						return
					}
					r.buf = r.buf[:0]
				}
			}
			yield(r.buf)
		})
	}
	if cap(r.buf) > 4*pointBytes {
		r.buf = nil
	}
	if err == nil {
		r.update(func() {
			for offset, e := range entries {
				t.add(offset, e)
				t.Bytes, t.dirty, g.done = offset+e.size(), false, g.done+1
			}
		})
	}
	return err
}

// begin opens a segment, unless the group only moves the cursor: no file is ever empty.
func (r *Recording) begin(g *Group) error {
	next := r.manifest.clone()
	if g.onlyMarks() {
		for i := g.done; i < len(g.ends); i++ {
			if moved := new(Place); g.entry(i, 0).decode(moved) {
				next.Place.merge(*moved)
			}
		}
		err := r.commit(next, nil)
		if err == nil {
			g.done = len(g.ends)
		}
		return err
	}
	d := r.store.newDraft(next.Name, Segment{Tag: r.store.cfg.Random(), First: next.End}, next.Place)
	done, err := d.fill(g, next.closesAt())
	if err = d.close(err); err == nil {
		next.promote(d.Segment)
		err = r.commit(next, &tail{tally: d.tally})
	}
	if r.store.dropParts(err, d.Segment); err == nil {
		g.done = done
	}
	return err
}

func (g *Group) onlyMarks() bool {
	for i := g.done; i < len(g.ends); i++ {
		if g.entry(i, 0).kind() != kindMark {
			return false
		}
	}
	return true
}

// Seal closes the open segment, if there is one, and in the same step makes a
// change like Update's.
func (r *Recording) Seal(change func(*Manifest) error) error {
	r.work.Lock()
	defer r.work.Unlock()
	next := r.manifest.clone()
	if err := change(next); errors.Is(err, ErrUnchanged) && r.tail == nil {
		return nil
	} else if err != nil && !errors.Is(err, ErrUnchanged) {
		return err
	}
	return r.seal(next)
}

func (r *Recording) seal(next *Manifest) error {
	t := r.tail
	switch {
	case r.broken != nil:
		return r.broken
	case t == nil:
	case t.empty(): // only damage makes one so
		next.discard(t.File)
	default:
		data := newEntry(kindIndex, t.End, &t.points).appendTo(nil, t.Bytes)
		if err := r.store.write(t, only(data)); err != nil {
			return err
		}
		closed := t.Segment
		if closed.IndexAt, closed.Bytes = t.Bytes, t.Bytes+int64(len(data)); t.inherited {
			closed.name(next.Name, r.store.cfg.Random())
			next.rename(t.File, closed.File)
		}
		next.Segments, next.End, next.Place = append(next.Segments, closed), t.End, t.clone()
	}
	return r.commit(next, nil)
}
