package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/klauspost/compress/zstd"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

const (
	chunkBytes = 512 << 10
	// maxUnpackedBytes is above a packed record with the largest batch.
	maxUnpackedBytes = 280 << 20
)

func newUnpacker() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxUnpackedBytes), zstd.WithDecoderLowmem(true)) // only a bad option fails
	return d
}

// scanner reads a segment's entries, a chunk at a time.
type scanner struct {
	store *Store
	// at is the offset of the next record, and intactTo where the last intact one ended.
	at, intactTo int64
	// unreadable is why a sector was passed over, if one was.
	unreadable    error
	buf, unpacked []byte
}

func (s *scanner) seek(offset int64) { s.at, s.intactTo = offset, offset }

// visitor gets an entry that is valid during the call, with the offset of its record
// and whether damage came just before. If it returns false, the scan stops and
// the next step begins with that record again.
type visitor func(offset int64, e entry, afterDamage bool) bool

// step reads one chunk below an offset.
func (s *scanner) step(f disk.File, limit int64, visit visitor) {
	if need := min(chunkBytes, limit-s.at); int64(len(s.buf)) < need {
		s.buf = make([]byte, need)
	}
	stoppedAt := int64(-1)
	next, _, err := record.ReadChunk(f, s.buf, s.at, limit, func(offset int64, r record.Record) {
		if stoppedAt >= 0 {
			return
		}
		switch whole, goOn := s.take(offset, entryOf(r), visit); {
		case !goOn:
			stoppedAt = offset
		case whole:
			s.intactTo = offset + int64(r.Size())
		}
	})
	if s.at = next; stoppedAt >= 0 {
		s.at = stoppedAt
	} else if err != nil {
		s.unreadable = err
	}
}

func (s *scanner) take(offset int64, e entry, visit visitor) (whole, goOn bool) {
	damaged := offset > s.intactTo
	if offset == 0 {
		return string(e.payload) == segmentFormat.Name, true
	}
	if e.kind() != kindPacked {
		return true, visit(offset, e, damaged)
	}
	var err error
	if s.unpacked, err = s.store.unpacker().DecodeAll(e.payload[1:], s.unpacked[:0]); err != nil {
		return false, true
	}
	goOn = true
	record.Walk(s.unpacked, 0, func(_ int64, r record.Record) {
		goOn, damaged = goOn && visit(offset, entryOf(r), damaged), false
	})
	return true, goOn
}

// survey is what reading a segment back has found.
type survey struct {
	tally
	// damageAt is the offset of the first damage, or -1.
	damageAt   int64
	unreadable error
	size       int64
}

// survey reads a file up to a segment's size. each may be nil, and else hears of every chunk.
func (s *Store) survey(ctx context.Context, f disk.File, want Segment, each func(at int64)) (*survey, error) {
	found := &survey{tally: newTally(want, Place{}), damageAt: -1}
	var err error
	if found.size, err = f.Size(); err != nil {
		return nil, err
	}
	if err := checkVersion(f, want.File); err != nil {
		return nil, err
	}
	scan := scanner{store: s}
	for scan.at < want.Bytes {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		scan.step(f, want.Bytes, func(offset int64, e entry, afterDamage bool) bool {
			if afterDamage && found.damageAt < 0 {
				found.damageAt = scan.intactTo
			}
			found.add(offset, e)
			return true
		})
		if each != nil {
			each(scan.at)
		}
	}
	if found.Bytes, found.unreadable = want.Bytes, scan.unreadable; scan.intactTo < want.Bytes && found.damageAt < 0 {
		found.damageAt = scan.intactTo
	}
	return found, nil
}

// problem says how the file differs from the segment that it should be, if it does.
func (found *survey) problem(want Segment) string {
	closed := want.IndexAt > 0
	switch h := found.head; {
	case h == nil && found.bodyAt == 0 && found.size > 0 && found.damageAt == 0:
		return "it is no segment of a recording"
	case h != nil && h.tag != want.Tag:
		return fmt.Sprintf("it is a foreign segment: another one, written for a recording called %.80q", h.recording)
	case found.size < want.Bytes || closed && found.size > want.Bytes:
		return fmt.Sprintf("it is damaged: it has %d bytes, and should have %d", found.size, want.Bytes)
	case found.unreadable != nil:
		return fmt.Sprintf("it is damaged: at offset %d it cannot be read (%v)", found.damageAt, found.unreadable)
	case found.damageAt >= 0:
		return fmt.Sprintf("it is damaged: a checksum fails at offset %d, and %d of its %d messages are lost",
			found.damageAt, want.End-want.First-min(found.messages, want.End-want.First), want.End-want.First)
	case closed && (found.End != want.End || found.messages != want.End-want.First):
		return fmt.Sprintf("it is damaged: it has %d messages, and should have %d", found.messages, want.End-want.First)
	}
	return ""
}

func errBadSegment(file, problem string) error {
	return wire.Errorf(wire.CodeBadSegment, "%s cannot be used, since %s", file, problem)
}

// open makes a missing file a bad segment.
func (s *Store) open(file string) (disk.File, error) {
	f, err := s.cfg.Dir.Open(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w%.0w", errBadSegment(file, "it is missing"), fs.ErrNotExist)
	}
	return f, err
}

// checkVersion refuses a segment that only a later release can read.
func checkVersion(f disk.File, file string) error {
	start, _ := disk.ReadUpTo(f, make([]byte, record.HeaderBytes+len(segmentFormat.Name)), 0) // a scan finds any damage
	if err := segmentFormat.Check(start); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// openToScan is open for a segment whose entries are to be read.
func (s *Store) openToScan(file string) (disk.File, error) {
	f, err := s.open(file)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(f, file); err != nil {
		_ = f.Close() // nothing was written
		return nil, err
	}
	return f, nil
}

// inspect surveys a file by name, and syncs it: somebody else may have written it.
func (s *Store) inspect(ctx context.Context, file string, want Segment, each func(at int64)) (*survey, error) {
	f, err := s.open(file)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	found, err := s.survey(ctx, f, want, each)
	if err == nil {
		err = explain(f.Sync())
	}
	return found, err
}
