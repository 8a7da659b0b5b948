package seglog

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aether/aether/node/internal/disk"
	"github.com/aether/aether/node/internal/record"
)

var (
	segmentFormat = record.Format{Name: "aether segment", Version: 1}
	indexFormat   = record.Format{Name: "aether index", Version: 1}
)

func segmentName(base Position) string { return fmt.Sprintf("%020d.log", base) }
func indexName(base Position) string   { return fmt.Sprintf("%020d.index", base) }

// Name is the segment's file name.
func (s *Segment) Name() string { return segmentName(s.Base) }

// Open finds a log's segments, and blocks while it does. All of them count as
// sealed, so a torn tail is never cut off or written over. The caller must then
// read each one through Index or else Replay.
func Open(cfg Config) (*Log, error) {
	l := &Log{cfg: cfg}
	if cfg.Dir == nil {
		return l, nil
	}
	names, err := cfg.Dir.List()
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		digits, _, _ := strings.Cut(name, ".")
		number, err := strconv.ParseUint(digits, 10, 63)
		if err != nil {
			continue
		}
		base := Position(number)
		switch _, hasSegment := slices.BinarySearch(names, segmentName(base)); {
		case name == segmentName(base):
			err = l.adopt(base)
		case name == indexName(base) && !hasSegment:
			err = cfg.Dir.Remove(name) // it could pass for the index of a new segment
		}
		if err != nil {
			return nil, fmt.Errorf("segment %s: %w", name, err)
		}
	}
	l.written, l.synced = l.end, l.end
	return l, cfg.Dir.Sync()
}

func (l *Log) adopt(base Position) (err error) {
	f, err := l.cfg.Dir.Open(segmentName(base))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return err
	}
	start, _ := disk.ReadUpTo(f, make([]byte, headerBytes), 0) // an unreadable header is only damage
	if err := segmentFormat.Check(start); err != nil {
		return err
	}
	if base < l.end { // the segment before has grown, which no write of ours does
		l.bytes -= int64(l.end - base)
		l.segments[len(l.segments)-1].End = base
	}
	size = max(size, 1) // an empty file must not share its name with the next
	l.end = base + Position(size)
	l.bytes += size
	l.segments = append(l.segments, &Segment{Base: base, End: l.end, sealed: true})
	return nil
}

var headerBytes = len(segmentFormat.Header())

// Index returns what a segment was sealed with, or nil if that is missing,
// damaged, or does not fit the segment any more. It blocks.
func (l *Log) Index(s *Segment) []byte {
	data, err := disk.ReadFile(l.cfg.Dir, indexName(s.Base))
	if err != nil {
		return nil
	}
	records, _, err := indexFormat.Decode(data)
	if err != nil || len(records) != 1 || records[0].Stamp != time.Duration(s.End-s.Base) {
		return nil
	}
	return records[0].Payload
}

// Replay syncs a segment and visits its intact records. It blocks, and returns
// the number of bytes that were in none.
func (l *Log) Replay(s *Segment, visit func(Entry)) (damagedBytes int64, err error) {
	f, err := l.cfg.Dir.Open(s.Name())
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	if err := f.Sync(); err != nil {
		return 0, err
	}
	damagedBytes = max(0, int64(s.End-s.Base)-int64(headerBytes))
	for at := s.Base; at < s.End; {
		c := readChunk(f, s.Base, at, s.End)
		for _, e := range c.entries {
			damagedBytes -= int64(e.Size())
			visit(e)
		}
		at = c.to
	}
	return damagedBytes, nil
}

// SaveIndex stores the index of a segment that was replayed. It blocks.
func (l *Log) SaveIndex(s *Segment, index []byte) { writeIndex(l.cfg.Dir, s.Base, s.End, index) }

// writeIndex neither syncs nor reports failure: an index is checksummed, and
// one that did not make it is built again from its segment.
func writeIndex(dir disk.Dir, base, end Position, index []byte) {
	f, err := dir.Create(indexName(base))
	if err != nil {
		return
	}
	_, _ = f.WriteAt(indexFormat.Encode(record.Record{Stamp: time.Duration(end - base), Payload: index}), 0)
	_ = f.Close()
}

func deleteSegment(dir disk.Dir, base Position) error {
	if dir == nil {
		return nil
	}
	for _, name := range [...]string{indexName(base), segmentName(base)} {
		if err := dir.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
