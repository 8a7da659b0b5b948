package seglog

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/node/internal/record"
)

// Sweep reads the synced part of a segment from its file, whatever the log has
// in memory. Its methods block and touch nothing of the log's, so they may run
// on the Executor, one at a time.
type Sweep struct {
	Base, End Position
	// Finished means that the log will write neither the segment nor its index.
	Finished bool

	// At is how far it has come, and IntactTo where its last intact record ended.
	At, IntactTo Position
	// DamagedBytes before At were in no intact record.
	// Once it is Done, they leave out the PadBytes at the end.
	DamagedBytes, PadBytes int64
	// Unreadable is why some of them could not be read, if so.
	Unreadable error

	dir disk.Dir
}

// Sweep starts at a segment's first record.
func (l *Log) Sweep(s *Segment) *Sweep {
	end := max(s.Base, min(s.End, l.synced))
	first := min(end, s.Base+Position(headerBytes))
	return &Sweep{Base: s.Base, End: end, Finished: s.sealed && s.file == nil && end == s.End, At: first, IntactTo: first, dir: l.cfg.Dir}
}

// Name is the segment's file name.
func (w *Sweep) Name() string { return segmentName(w.Base) }

// IndexName is the file name of its index.
func (w *Sweep) IndexName() string { return indexName(w.Base) }

// Delete removes whatever files are left of a segment that the log has dropped.
func (w *Sweep) Delete() error { return deleteSegment(w.dir, w.Base) }

// Done reports whether all has been read.
func (w *Sweep) Done() bool { return w.At >= w.End }

// Step visits the intact records of one more chunk, read past the kernel's
// cache. Like Rest, it fails only for a cause that is record.Transient.
func (w *Sweep) Step(visit func(Entry)) error {
	return w.withFile(func(f disk.File) error {
		w.next(record.Uncached(f), visit)
		return nil
	})
}

// Rest visits all the intact records that are left.
func (w *Sweep) Rest(visit func(Entry)) error {
	return w.withFile(func(f disk.File) error {
		for !w.Done() {
			w.next(f, visit)
		}
		return nil
	})
}

// WriteBack is Rest for a segment that may never have been synced, and makes
// what it visits survive power loss. A sync alone would not: after one has
// failed, Linux keeps the pages readable and never stores them. It reads to the
// end even when it cannot write.
func (w *Sweep) WriteBack(visit func(Entry)) error {
	return w.withFile(func(f disk.File) (err error) {
		if header, _ := disk.ReadUpTo(f, make([]byte, w.At-w.Base), 0); bytes.Equal(header, segmentFormat.Header()) {
			_, err = f.WriteAt(header, 0)
		}
		for !w.Done() {
			if c := w.next(f, visit); err == nil {
				err = w.rewrite(f, c)
			}
		}
		if err != nil {
			return err
		}
		return errors.Join(f.Sync(), w.dir.Sync())
	})
}

// rewrite spares what lies between the intact records: it may only have been read wrongly.
func (w *Sweep) rewrite(f disk.File, c chunk) error {
	for rest := c.entries; len(rest) > 0; {
		from, to := rest[0].At, rest[0].At
		for ; len(rest) > 0 && rest[0].At == to; rest = rest[1:] {
			to = rest[0].End()
		}
		if _, err := f.WriteAt(c.data[from-c.from:to-c.from], int64(from-w.Base)); err != nil {
			return err
		}
	}
	return nil
}

func (w *Sweep) withFile(use func(disk.File) error) error {
	f, err := w.dir.Open(w.Name())
	switch {
	case err == nil:
		defer func() { _ = f.Close() }() // what was written has been synced, or has failed already
		return use(f)
	case record.Transient(err):
		return err
	case !errors.Is(err, fs.ErrNotExist):
		w.Unreadable = err
	}
	w.DamagedBytes += int64(w.End - w.At)
	w.At, w.PadBytes = w.End, 0
	return nil
}

func (w *Sweep) next(f disk.File, visit func(Entry)) chunk {
	c := readChunk(f, w.Base, w.At, w.End)
	w.DamagedBytes += int64(c.to - w.At)
	for _, e := range c.entries {
		w.DamagedBytes -= int64(e.Size())
		w.IntactTo = e.End()
		visit(e)
	}
	if w.At = c.to; c.err != nil {
		w.Unreadable = c.err
	}
	w.notePadding(c)
	return c
}
