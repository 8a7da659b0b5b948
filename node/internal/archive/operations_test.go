package archive

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
)

// grown returns a model with some more batches and gaps, and the group that has them.
func (w *world) grown(m model) (model, *Group) {
	g := new(Group)
	m.entries = slices.Clip(m.entries)
	for range w.random.IntN(12) {
		p, at := byte(w.random.IntN(len(m.cursor))), int64(m.stop)*10+w.random.Int64N(300)
		gap, subject := w.chance(8), "a"
		var batch []item
		for len(batch) == 0 || !gap && !w.chance(3) {
			it := item{position: m.stop, publication: p, first: m.cursor[p] + 1, last: m.cursor[p] + 1 + uint64(w.random.IntN(2))}
			if w.chance(3) {
				subject = string(rune('a' + w.random.IntN(3)))
			}
			if !gap {
				it.first, it.subject, it.time, it.payload = it.last, subject, at, strings.Repeat(fmt.Sprint(w.random.IntN(1000)), w.random.IntN(150))
				m.stop++
			}
			before := m.cursor
			m.cursor[p] = it.last
			m.entries, batch = append(m.entries, entryModel{it, before, m.cursor}), append(batch, it)
		}
		if add(g, batch); w.chance(6) {
			g.AddMark(Place{Cursor: frontier.Frontier{unmatched: w.random.Uint64N(100)}})
		}
	}
	return m, g
}

func (w *world) manifest(h *host) Manifest {
	id := h.NewID()
	return Manifest{ID: id, Name: "r" + id[:12], Filter: "*", SegmentBytes: MinSegmentBytes}
}

// create imports a recording or starts one, perhaps where another stops or starts.
func (w *world) create() {
	s := &subject{home: w.random.IntN(2)}
	var neighbour *subject
	if len(w.subjects) > 0 && !w.chance(4) {
		neighbour = w.subjects[w.random.IntN(len(w.subjects))]
		s.home, s.start = neighbour.home, neighbour.stop
	}
	h := w.hosts[s.home]
	m := w.manifest(h)
	s.id, s.name, s.stop, m.End = m.ID, m.Name, s.start, s.start
	op, run := "create", func() error { _, err := h.Create(m); return err }
	if w.chance(2) {
		var g *Group
		s.model, g = w.grown(s.model)
		m.Compress = w.chance(2)
		op, run = "import", func() (err error) {
			importer := must(h.Import(m))
			defer importer.Abort()
			if err = importer.Add(g); err == nil {
				_, err = importer.Commit()
			}
			return err
		}
	} else if s.state, m.State = Active, Active; neighbour != nil {
		s.cursor, m.Place = neighbour.cursor, w.recording(neighbour).Place()
	}
	if struck, err := w.attempt(h, op, run); !struck && err != nil {
		w.fail("%s: %v", op, err)
	} else if err == nil || h.Find(s.id) != nil {
		w.subjects = append(w.subjects, s)
	}
}

func refusalUnless(ok bool, refusal error) error {
	if ok {
		return nil
	}
	return refusal
}

// record may be left with any part of its group, and must then take the rest.
func (w *world) record(s *subject) {
	if s.state == Stopped && s.source == nil && !w.chance(4) {
		w.extend(s)
	}
	after, g := w.grown(s.model)
	h, r := w.hosts[s.home], w.recording(s)
	struck, err := w.attempt(h, "record", func() error { return r.Append(r.tenure, g) })
	if struck && w.recording(s) == r && err != nil {
		struck, err = false, r.Append(r.tenure, g)
	}
	switch {
	case s.state != Active:
		if !errors.Is(err, wire.ErrWrongState) {
			w.fail("an append to a recording that is not active: %v", err)
		}
	case err == nil:
		s.model = after
	case !struck:
		w.fail("record: %v", err)
	default:
		if n := s.detached + len(pictureOf(w.recording(s)).items); n > len(s.entries) {
			s.model = after.upTo(min(n, len(after.entries)))
		}
	}
}

func setState(from, to State) func(*Manifest) error {
	return func(m *Manifest) error {
		err := m.Require(from)
		m.State = to
		return err
	}
}

func (w *world) stop(s *subject) {
	from := max(s.state, Active)
	w.apply(s, "stop", refusalUnless(s.state != Stopped, wire.ErrWrongState), func(r *Recording) error { return r.Seal(setState(from, Stopped)) },
		func() model { s.state = Stopped; return s.model })
}

func (w *world) extend(s *subject) {
	if w.apply(s, "extend", refusalUnless(s.state == Stopped, wire.ErrWrongState), func(r *Recording) error { return r.Update(setState(Stopped, Active)) },
		func() model { s.state = Active; return s.model }) {
		s.disturbed = true
	}
}

// position is now and then just out of range.
func (w *world) position(s *subject) (position uint64, refusal error) {
	position = max(s.start, 1) - 1 + w.random.Uint64N(s.stop-s.start+3)
	if v := w.recording(s).View(); w.chance(3) && len(v.Segments) > 0 {
		position = v.Segments[w.random.IntN(len(v.Segments))].End
	}
	return position, refusalUnless(position >= s.start && position <= s.stop, wire.ErrOutOfRange)
}

func (w *world) replay(s *subject) {
	from, refusal := w.position(s)
	request := pipe.Request{Position: new(from), Length: w.random.Uint64N(2) * w.random.Uint64N(40)}
	if w.chance(3) {
		at := int64(from) * 10
		request.Position, request.Time, from, refusal = nil, &at, s.stop, nil
		if i := slices.IndexFunc(s.items(), func(it item) bool { return it.subject != "" && it.time >= at }); i >= 0 {
			from = s.items()[i].position
		}
	}
	var keep func(string) bool
	if w.chance(2) {
		keep = func(subject string) bool { return subject != "b" }
	}
	want := slices.DeleteFunc(s.items(), func(it item) bool {
		return it.position < from || request.Length > 0 && it.position >= from+request.Length ||
			it.subject != "" && keep != nil && !keep(it.subject)
	})
	got, err := replay(w.recording(s), request, keep, func() bool { return w.chance(10) })
	if !errors.Is(err, refusal) || refusal == nil && !slices.Equal(got, want) {
		w.fail("a replay from %d for %d: %v\n got %v\nwant %v", from, request.Length, err, got, want)
	}
}

// withReader now and then has a replay running, and returns where.
func (w *world) withReader(s *subject) (at uint64, running bool, end func()) {
	at, refusal := w.position(s)
	if refusal != nil || !w.chance(4) {
		return 0, false, func() {}
	}
	return at, true, must(w.recording(s).Read(pipe.Request{Position: &at}, nil)).Close
}

func (w *world) disturb(s *subject) {
	for _, other := range w.subjects {
		other.disturbed = other.disturbed || other == s || other.source == s
	}
}

func firstOf(errs ...error) error {
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

func (w *world) truncate(s *subject) {
	if s.state != Stopped && w.chance(2) {
		w.stop(s)
	}
	position, refusal := w.position(s)
	_, running, end := w.withReader(s)
	defer end()
	refusal = firstOf(refusalUnless(s.state == Stopped, wire.ErrWrongState), refusal, refusalUnless(!running, ErrReplaying))
	if w.apply(s, fmt.Sprint("truncate ", position), refusal, func(r *Recording) error { return r.Truncate(ctx, position) }, func() model {
		i := slices.IndexFunc(s.items(), func(it item) bool { return it.position >= position })
		if i < 0 || position == s.stop && position > s.start {
			return s.model
		}
		return s.upTo(s.detached + i)
	}) {
		w.disturb(s)
	}
}

// count is how many messages and gaps lie in segments. Where those end is the store's choice.
func count(segments []Segment) (n int) {
	for _, s := range segments {
		n += int(s.End - s.First + s.Gaps)
	}
	return n
}

func (w *world) detach(s *subject) {
	position, refusal := w.position(s)
	at, running, end := w.withReader(s)
	defer end()
	m, purge := w.recording(s).Manifest(), w.chance(3)
	n, boundary := m.Detached, uint64(0)
	for ; n < len(m.Segments) && m.Segments[n].End <= position; n++ {
		boundary = m.Segments[n].End
	}
	useful := n > m.Detached || purge && n > 0 && !m.Segments[n-1].Deleted
	refusal = firstOf(refusal, refusalUnless(useful, wire.ErrOutOfRange), refusalUnless(!running || at >= boundary, ErrReplaying))
	if w.apply(s, fmt.Sprint(map[bool]string{false: "detach ", true: "purge "}[purge], position), refusal, func(r *Recording) error { return r.Detach(ctx, position, purge) },
		func() model { s.detached, s.start = count(m.Segments[:n]), max(s.start, boundary); return w.listed(s) }) {
		w.disturb(s)
		w.wantFiles(s, m.Segments[m.Detached:n], !purge)
	}
}

// listed leaves out the entries of segments that a forgetful host no longer lists.
func (w *world) listed(s *subject) model {
	if m := w.recording(s).Manifest(); w.hosts[s.home].forgetful {
		n := count(m.Segments[:m.Detached])
		s.entries, s.detached = s.entries[s.detached-n:], n
	}
	return s.model
}

func (w *world) wantFiles(s *subject, segments []Segment, there bool) {
	files := must(w.hosts[s.home].Files())
	for _, segment := range segments {
		if files[segment.File] != there {
			w.fail("is %s there? %v", segment.File, !there)
		}
	}
}

func (w *world) deleteDetached(s *subject) {
	m := w.recording(s).Manifest()
	if w.apply(s, "delete-detached", refusalUnless(m.Detached > 0, wire.ErrWrongState), func(r *Recording) error { return r.DeleteDetached(ctx) }, func() model { return w.listed(s) }) {
		w.wantFiles(s, m.Segments[:m.Detached], false)
	}
}

func (w *world) moveAway(s *subject) {
	h, m := w.hosts[s.home], w.recording(s).Manifest()
	for _, segment := range m.Segments[:m.Detached] {
		if data := h.get(segment.File); data != nil {
			w.away[segment.File] = data
			check(errors.Join(h.dir.Remove(segment.File), h.dir.Sync()))
		}
	}
}

// attach brings most files back, and now and then spoils one.
func (w *world) attach(s *subject) {
	h, m := w.hosts[s.home], w.recording(s).Manifest()
	first := m.Detached
	for ; first > 0; first-- {
		file := m.Segments[first-1].File
		if w.away[file] != nil && !w.chance(8) {
			h.put(file, w.away[file])
		} else if h.get(file) == nil {
			break
		}
	}
	refusal := firstOf(refusalUnless(m.Detached > 0, wire.ErrWrongState), refusalUnless(first < m.Detached, wire.ErrBadSegment))
	if refusal == nil && w.chance(3) {
		i := first + w.random.IntN(m.Detached-first)
		file := m.Segments[i].File
		good := h.get(file)
		bad := slices.Clone(good)
		switch other := m.Segments[w.random.IntN(len(m.Segments))]; {
		case other.Tag != m.Segments[i].Tag && h.get(other.File) != nil:
			bad = h.get(other.File)
		case w.chance(2):
			bad[w.random.IntN(len(bad))] ^= 1 << w.random.IntN(8)
		default:
			bad = bad[:w.random.IntN(len(bad))]
		}
		h.put(file, bad)
		defer h.put(file, good)
		refusal = wire.ErrBadSegment
	}
	w.apply(s, "attach", refusal, func(r *Recording) error { return r.Attach(ctx, quiet) }, func() model {
		s.detached, s.start = count(m.Segments[:first]), m.Segments[first].First
		return s.model
	})
}

func (w *world) migrate(onto *subject) {
	others := slices.DeleteFunc(slices.Clone(w.subjects), func(s *subject) bool { return s == onto || s.home != onto.home || s.mirror != nil })
	if len(others) == 0 {
		return
	}
	from, h := others[w.random.IntN(len(others))], w.hosts[onto.home]
	earlier, later := onto, from
	if from.start != onto.stop {
		earlier, later = from, onto
	}
	for _, s := range []*subject{from, onto} {
		if earlier.stop == later.start && s.state != Stopped && !w.chance(4) {
			w.stop(s)
		}
	}
	m, below := w.recording(later).Manifest(), w.recording(earlier).Manifest().Detached
	refusal := firstOf(
		refusalUnless(from.state == Stopped && onto.state == Stopped, wire.ErrWrongState), refusalUnless(earlier.stop == later.start, wire.ErrOutOfRange),
		refusalUnless(!slices.ContainsFunc(m.Segments[:m.Detached], func(s Segment) bool { return h.get(s.File) != nil }), wire.ErrWrongState))
	if w.apply(onto, "migrate", refusal, func(r *Recording) error { return h.Migrate(ctx, w.recording(from), r) }, func() model {
		joined, now := earlier.model, w.recording(onto).Manifest()
		lower := count(now.Segments[:now.Detached-below])
		joined.name, joined.stop, joined.detached = onto.name, later.stop, lower+earlier.detached
		joined.entries = slices.Concat(later.entries[:lower], earlier.entries, later.entries[later.detached:])
		for i := range joined.cursor {
			joined.cursor[i] = max(earlier.cursor[i], later.cursor[i])
		}
		if len(from.entries) == 0 {
			joined.cursor = onto.cursor
		} else if len(onto.entries) == 0 {
			joined.cursor = from.cursor
		}
		return joined
	}) {
		w.disturb(onto)
		w.drop(from)
	}
}

func (w *world) drop(s *subject) {
	w.subjects = slices.DeleteFunc(w.subjects, func(other *subject) bool { return other == s })
}

func (w *world) compress(s *subject) {
	struck, err := w.attempt(w.hosts[s.home], "compress", func() error { return w.recording(s).Compress(ctx, w.recording(s).Manifest().Unpacked(), quiet) })
	if left := w.recording(s).Manifest().Unpacked(); !struck && (err != nil || len(left) > 0) {
		w.fail("compress left %d segments: %v", len(left), err)
	}
}

func (w *world) verify(s *subject) {
	if result := must(w.recording(s).Verify(ctx, quiet)); len(result.Damage) > 0 || result.Messages != s.stop-s.start {
		w.fail("verify: %+v", result)
	}
}

func (w *world) backUp(s *subject) {
	if got := pictureOf(restore(w.recording(s), w.random).Find(s.id)); !reflect.DeepEqual(got, s.picture()) {
		w.fail("restored:\n got %+v\nwant %+v", got, s.picture())
	}
}

func (w *world) remove(s *subject) {
	if !w.chance(3) {
		return
	}
	if other := w.hosts[1-s.home]; s.mirror != nil {
		must(other.GiveUp(other.Find(s.id)))
		s.mirror = nil
	}
	if struck, err := w.attempt(w.hosts[s.home], "remove", func() error { return w.hosts[s.home].Remove(w.recording(s)) }); !struck && err != nil {
		w.fail("remove: %v", err)
	} else if err == nil || w.recording(s) == nil {
		w.drop(s)
	}
}

func (w *world) restart(s *subject) { w.hosts[s.home].crash() }
