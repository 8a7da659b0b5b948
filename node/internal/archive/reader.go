package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"math"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

// Reader replays a recording. While it is open, nothing that its client has yet to
// use is detached or truncated. Only Used is safe for concurrent use.
type Reader struct {
	r       *Recording
	request pipe.Request
	// Position is that of the next message, and gaps counts those sent that stand there.
	Position, gaps uint64
	// Until is where it ends, or nil if that is wherever the recording stops.
	Until *uint64
	// Trailing is true while the gaps that stand at Until are still to be sent.
	Trailing bool
	used     atomic.Uint64
	// parting is where a merge leaves the recording, once it has caught up.
	parting *parting

	manifest *Manifest // that index is in
	index    int
	file     string // empty until it has sought
	scan     scanner
	passed   uint64 // gaps at Position that the scan has come by
	picker
}

// Read starts the replay that a request describes. keep selects subjects, unless it is nil.
func (r *Recording) Read(request pipe.Request, keep func(subject string) bool) (*Reader, error) {
	rd := &Reader{r: r, request: request, gaps: request.SkipGaps, Until: request.Until, Trailing: request.Trailing, scan: scanner{store: r.store}, picker: picker{keep: keep}}
	r.work.Lock()
	v := r.View()
	rd.used.Store(v.Start())
	r.mu.Lock()
	r.readers[rd] = true
	r.mu.Unlock()
	r.work.Unlock()
	if err := rd.begin(&v); err != nil {
		rd.Close()
		return nil, err
	}
	rd.Used(rd.Position)
	return rd, nil
}

func (rd *Reader) begin(v *View) (err error) {
	request := &rd.request
	switch rd.Position = v.Start(); {
	case request.Tag != 0 && request.Position != nil && !v.continues(*request.Position, request.Tag):
		return wire.Errorf(wire.CodeDiverged, "what this replay read before position %d is no longer there: %s has been truncated, or taken over by a replica that was behind",
			*request.Position, v.Name)
	case request.Position != nil:
		rd.Position, err = *request.Position, v.checkPosition(*request.Position)
	case request.Time != nil:
		err = rd.retrying(func(v *View) (err error) {
			rd.Position, err = rd.positionAt(v, *request.Time)
			return err
		})
	}
	until := uint64(math.MaxUint64)
	if request.Length > 0 {
		until = rd.Position + min(request.Length, until-rd.Position)
	}
	switch {
	case rd.Until != nil:
	case !request.Follow && v.Stop < until:
		rd.Until, rd.Trailing = new(v.Stop), true
	case until < math.MaxUint64:
		rd.Until = &until
	}
	return err
}

func (rd *Reader) arrived() bool { return rd.Until != nil && rd.Position >= *rd.Until }

// continues reports whether the message before a position is in the segment with a tag.
func (v *View) continues(position, tag uint64) bool {
	s, ok := v.segment(sort.Search(len(v.Segments), func(i int) bool { return v.Segments[i].End >= position }))
	return ok && s.End >= position && (s.Tag == tag || s.First >= position) // below the first that is listed, nothing can tell
}

// Used says that the client needs nothing below a position any more.
func (rd *Reader) Used(position uint64) {
	if position > rd.used.Load() {
		rd.used.Store(position)
	}
}

// Close lets go of the recording.
func (rd *Reader) Close() {
	rd.r.mu.Lock()
	defer rd.r.mu.Unlock()
	delete(rd.r.readers, rd)
}

// retrying runs again what found a file gone that a commit was replacing.
func (rd *Reader) retrying(read func(*View) error) error {
	for v := rd.r.View(); ; {
		err := read(&v)
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		next := rd.r.settled()
		if next.Manifest == v.Manifest {
			return cmp.Or(next.Broken, err)
		}
		v = next
	}
}

// Next passes the frames of one chunk to send, and their memory is valid during that
// call. With nothing to send yet, it returns a channel to wait for. After the last
// frame it returns the End.
func (rd *Reader) Next(send func(pipe.Frame) error) (wait <-chan struct{}, end *pipe.End, err error) {
	err = rd.retrying(func(v *View) (err error) {
		if v.Replica || errors.Is(v.Broken, wire.ErrUnavailable) {
			return cmp.Or(v.Broken, v.Leads())
		}
		if rd.parting == nil {
			wait, end, err = rd.advance(v, send)
			return err
		}
		earlier := rd.parting.View
		earlier.held, earlier.Changed = v.held, v.Changed
		if wait, end, err = rd.advance(&earlier, send); errors.Is(err, fs.ErrNotExist) { // compressed since
			rd.parting, err = nil, nil
		}
		return err
	})
	return wait, end, err
}

func (rd *Reader) advance(v *View, send func(pipe.Frame) error) (wait <-chan struct{}, end *pipe.End, err error) {
	if rd.arrived() && !rd.Trailing {
		return nil, &pipe.End{}, nil
	}
	s, found, err := rd.locate(v)
	if err != nil {
		return nil, nil, err
	}
	if found {
		if held, err := rd.read(v, s, send); !held {
			return nil, nil, err
		}
	}
	switch whole := !found && v.Stop <= v.held; {
	case rd.request.Merge && rd.parting == nil:
		rd.parting = rd.r.part()
		return nil, nil, nil
	case rd.request.Merge && whole:
		return nil, &pipe.End{Cursor: rd.parting.place.Cursor, CursorAge: rd.parting.place.Age()}, nil
	case rd.arrived(), whole && v.State == Stopped:
		return nil, &pipe.End{}, nil
	}
	return v.Changed, nil, nil
}

// parting is a view with its cursor. A merge reads no further than one, since under a
// steady flow a replica may never have all of the newest.
type parting struct {
	View
	place Place
}

func (r *Recording) part() *parting {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &parting{r.view(), r.place()}
}

// limit is where a segment's entries end.
func (s *Segment) limit() int64 { return cmp.Or(s.IndexAt, s.Bytes) }

// locate returns the segment in which there is more to read, if there is one.
func (rd *Reader) locate(v *View) (s Segment, found bool, err error) {
	if rd.manifest != v.Manifest {
		if rd.index = slices.IndexFunc(v.Segments, func(s Segment) bool { return s.File == rd.file }); rd.file == v.Tail.File {
			rd.index = len(v.Segments)
		}
		if rd.manifest = v.Manifest; rd.index < v.Detached {
			rd.file = ""
		}
	}
	if rd.file == "" {
		if err := rd.seek(v); err != nil || rd.file == "" {
			return s, false, err
		}
	}
	for s, _ = v.segment(rd.index); rd.scan.at >= s.limit(); {
		if rd.Position < s.End {
			return s, false, rd.damage(s, s.End)
		}
		next, ok := v.segment(rd.index + 1)
		if !ok {
			return s, false, nil
		}
		s, rd.index, rd.file = next, rd.index+1, next.File
		rd.scan.seek(0)
	}
	return s, true, nil
}

// seek goes to a place before the gaps that stand at the reader's position.
func (rd *Reader) seek(v *View) error {
	if err := v.checkPosition(rd.Position); err != nil {
		return err
	}
	rd.index, rd.passed = v.reaching(rd.Position), 0
	s, ok := v.segment(rd.index)
	if !ok {
		return nil
	}
	err := rd.withFile(s, func(f disk.File) error {
		rd.file = s.File
		rd.scan.seek(startOf(f, v, s, func(p point) bool { return p.position >= rd.Position }))
		return nil
	})
	// One that ends here has none of the messages, so its loss is passed over as damage would be.
	if errors.Is(err, fs.ErrNotExist) && s.IndexAt > 0 && s.End == rd.Position {
		if now := rd.r.settled(); now.Manifest == v.Manifest && now.Broken == nil {
			rd.file = s.File
			rd.scan.seek(s.limit())
			return nil
		}
	}
	return err
}

func (rd *Reader) withFile(s Segment, use func(disk.File) error) error {
	f, err := rd.r.store.openToScan(s.File)
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

// startOf returns the offset of the last point before the first that is too far. Without
// an intact index, that is the start.
func startOf(f disk.File, v *View, s Segment, tooFar func(point) bool) int64 {
	points := index(v.points)
	if s.IndexAt > 0 {
		points = nil
		_, _, _ = record.ReadChunk(f, make([]byte, record.HeaderBytes), s.IndexAt, s.Bytes, func(_ int64, r record.Record) {
			if e := entryOf(r); e.kind() != kindIndex || !e.decode(&points) {
				points = nil
			}
		})
	}
	if i := slices.IndexFunc(points, tooFar); i >= 0 {
		points = points[:i]
	}
	if len(points) == 0 {
		return 0
	}
	return points[len(points)-1].offset
}

// positionAt finds the first batch with a time or a later one. It stops at damage,
// which may hide that.
func (rd *Reader) positionAt(v *View, at int64) (position uint64, err error) {
	i := slices.IndexFunc(v.Attached(), func(s Segment) bool { return s.End > s.First && s.Latest >= at })
	s, _ := v.segment(len(v.Segments))
	if i >= 0 {
		s = v.Attached()[i]
	} else if s.End == s.First || s.Latest < at {
		return v.Stop, nil
	}
	err = rd.withFile(s, func(f disk.File) error {
		position = s.First
		rd.scan.seek(startOf(f, v, s, func(p point) bool {
			if p.position > s.First && p.latest >= at {
				return true
			}
			position = p.position
			return false
		}))
		for before := true; before && rd.scan.at < s.limit(); {
			rd.scan.step(f, s.limit(), func(_ int64, e entry, _ bool) bool {
				if before = e.position == position && (e.kind() != kindBatch || e.batch().Time().UnixNano() < at); before {
					position = e.end()
				}
				return before
			})
		}
		return nil
	})
	return position, err
}

func (rd *Reader) damage(s Segment, upTo uint64) error {
	return wire.Errorf(wire.CodeBadSegment, "%s is damaged, and %d messages from position %d cannot be read (replay from %d to pass them, or move the recording to a replica)",
		s.File, upTo-rd.Position, rd.Position, upTo)
}

// read reports whether it came to something that readers may not have yet.
func (rd *Reader) read(v *View, s Segment, send func(pipe.Frame) error) (held bool, err error) {
	rd.start(send, s.Tag, rd.Position)
	failure := rd.withFile(s, func(f disk.File) error {
		rd.scan.step(f, s.limit(), func(_ int64, e entry, afterDamage bool) bool {
			if held = e.end() > max(v.held, rd.Position) && !rd.arrived(); !held && (!rd.arrived() || e.end() <= rd.Position) {
				err = rd.visit(s, e, afterDamage)
			}
			rd.Trailing = rd.Trailing && (!rd.arrived() || e.end() <= rd.Position)
			return !held && err == nil && (!rd.arrived() || rd.Trailing)
		})
		return nil
	})
	if held && s.Packed { // the scan cannot stop inside a packed record
		rd.file = ""
	}
	if err == nil || errors.Is(err, wire.ErrBadSegment) { // and not after a frame has failed
		err = cmp.Or(rd.pass(rd.Position), err)
	}
	return held, cmp.Or(failure, err)
}

func (rd *Reader) visit(s Segment, e entry, afterDamage bool) error {
	var h head
	switch k := e.kind(); {
	case k == kindHead && e.decode(&h) && h.tag != s.Tag:
		return errBadSegment(s.File, (&survey{tally: tally{head: &h}}).problem(s))
	case e.position > rd.Position:
		return rd.damage(s, min(e.position, s.End))
	case afterDamage && e.position == rd.Position:
		if err := rd.gap(wire.Gap{Reason: wire.GapDamaged}); err != nil {
			return err
		}
	}
	var gap wire.Gap
	switch k := e.kind(); {
	case k == kindGap && e.position == rd.Position && e.decode(&gap):
		return rd.gap(gap)
	case k == kindBatch && e.end() > rd.Position:
		from, to := rd.Position, e.end()
		if rd.Until != nil {
			to = min(to, *rd.Until)
		}
		rd.Position, rd.gaps, rd.passed = to, 0, 0
		return rd.pick(e, from, to)
	}
	return nil
}

// gap sends one that stands at the reader's position, unless it has before.
func (rd *Reader) gap(gap wire.Gap) error {
	if rd.passed++; rd.passed <= rd.gaps {
		return nil
	}
	rd.gaps++
	if err := rd.pass(rd.Position); err != nil {
		return err
	}
	return rd.send(&pipe.Gap{Position: rd.Position, Gap: gap})
}

// Drain sends all up to the end. flush is called before each wait.
func (rd *Reader) Drain(ctx context.Context, send func(pipe.Frame) error, flush func() error) (*pipe.End, error) {
	for ctx.Err() == nil {
		wait, end, err := rd.Next(send)
		if err = cmp.Or(err, flush()); err != nil || end != nil {
			return end, err
		}
		if wait != nil {
			select {
			case <-wait:
			case <-ctx.Done():
			}
		}
	}
	return nil, context.Cause(ctx)
}
