package archive

import (
	"bytes"
	"errors"
	"reflect"
	"slices"

	"github.com/aether/aether/internal/wire"
)

// pull fills a recording until it is level, over a line that may be cut, from a source
// that may grow or be compressed meanwhile.
func (w *world) pull(op string, h *host, id string, from *subject, replica bool) (level bool, err error) {
	moved := false
	source := line{r: w.recording(from), replica: replica, before: func() error {
		switch r := w.recording(from); {
		case w.chance(40):
			return errCut
		case w.chance(39):
			moved = true
			check(r.Compress(ctx, r.Manifest().Unpacked(), quiet))
		case from.state == Active && w.chance(10):
			var g *Group
			from.model, g = w.grown(from.model)
			moved = true
			check(r.Append(r.tenure, g))
		}
		return nil
	}}
	struck, err := w.attempt(h, op, func() error {
		puller := h.Find(id).Pull(source)
		for moved = true; moved || puller.Theirs == nil; {
			moved = false
			if err := puller.Step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if struck && err != nil || errors.Is(err, errCut) {
		return false, nil
	}
	return err == nil, err
}

func (w *world) wantSameFiles(a, b *host, ours, theirs []Segment) {
	for i, s := range ours {
		if !bytes.Equal(a.get(s.File)[:s.Bytes], b.get(theirs[i].File)[:s.Bytes]) {
			w.fail("%s differs from its source", s.File)
		}
	}
}

func (w *world) replicate(s *subject) {
	h := w.hosts[1-s.home]
	if s.mirror == nil {
		must(h.Create(Manifest{ID: s.id, Name: s.name, SegmentBytes: MinSegmentBytes, Replica: true}))
		s.mirror = &model{name: s.name}
	}
	offered := s.model // it may grow meanwhile
	level, err := w.pull("replicate", h, s.id, s, true)
	got := pictureOf(h.Find(s.id))
	if err != nil {
		w.fail("replicate: %v", err)
	}
	// One that was cut short has its old state, perhaps grown, or else a part of the new.
	for _, whole := range []model{s.model, offered, *s.mirror} {
		part := whole.upTo(min(whole.detached+len(got.items), len(whole.entries)))
		if level || reflect.DeepEqual(got, part.picture()) {
			s.mirror = &part
			break
		}
		if grown := w.grownLike(*s.mirror, s.model, got); grown != nil {
			s.mirror = grown
			break
		}
	}
	if ours, theirs := h.Find(s.id).View(), w.recording(s).View(); level {
		s.mirror = new(s.model)
		w.wantSameFiles(h, w.hosts[s.home], ours.Live(), theirs.Live())
	}
}

// grownLike returns a model with as many of a source's further entries as a picture has,
// if that is the picture.
func (w *world) grownLike(m, source model, got *picture) *model {
	if more := len(got.items) - len(m.items()); more > 0 {
		i := slices.IndexFunc(source.entries, func(e entryModel) bool { return e.item == got.items[len(m.items())] })
		if i < 0 || i+more > len(source.entries) {
			return nil
		}
		m.entries = slices.Concat(m.entries, source.entries[i:i+more])
		m.stop, m.cursor = got.stop, m.entries[len(m.entries)-1].after
	}
	if !reflect.DeepEqual(got, m.picture()) {
		return nil
	}
	return &m
}

// takeOver swaps the roles. What the old home alone had must turn up in a fork.
func (w *world) takeOver(s *subject) {
	if s.mirror == nil {
		return
	}
	old, heir := w.hosts[s.home], w.hosts[1-s.home]
	_, _ = w.attempt(heir, "takeover", func() error {
		return heir.Find(s.id).Seal(func(m *Manifest) error { m.Replica, m.Filter = false, "*"; return nil })
	})
	if heir.Find(s.id).Manifest().Replica {
		return
	}
	check(old.Find(s.id).Update(func(m *Manifest) error { m.Replica, m.Deposed = true, true; return nil }))
	deposed := s.model
	s.home, s.model = 1-s.home, *s.mirror
	w.disturb(s)
	puller := old.Find(s.id).Pull(line{r: w.recording(s), replica: true, before: func() error { return nil }})
	check(puller.Step(ctx))
	kept := s.items()
	if puller.Forked != nil {
		kept = append(kept, pictureOf(old.Find(puller.Forked.ID)).items...)
		check(old.Remove(old.Find(puller.Forked.ID)))
	}
	for _, it := range deposed.items() {
		if it.subject != "" && it.position >= s.start && !slices.Contains(kept, it) {
			w.fail("the takeover lost %v", it)
		}
	}
}

// copy makes one, or brings one up to date. It only ever adds to it.
func (w *world) copy(s *subject) {
	if !slices.Contains(w.subjects, s.source) || s.source.home == s.home {
		if len(w.subjects) > 5 {
			return
		}
		h := w.hosts[1-s.home]
		m := w.manifest(h)
		must(h.Create(m))
		s = &subject{model: model{name: m.Name}, id: m.ID, home: 1 - s.home, source: s}
		w.subjects = append(w.subjects, s)
	}
	if s.state == Active {
		return
	}
	h := w.hosts[s.home]
	check(w.recording(s).Update(func(m *Manifest) error { m.State = Copying; return nil }))
	s.state = Copying
	level, err := w.pull("copy", h, s.id, s.source, false)
	if refusal, _ := errors.AsType[*wire.Error](err); err != nil && (!s.disturbed || refusal == nil || refusal.Reason != wire.CodeDiverged && refusal.Reason != wire.CodeOutOfRange) {
		w.fail("copy: %v", err)
	}
	got, now := pictureOf(w.recording(s)), w.recording(s).View()
	if len(s.entries) == 0 && (level || got.start == s.source.start) {
		s.start, s.stop, s.cursor = s.source.start, s.source.start, s.source.cursor
	}
	// It takes its last segment again if the source has more of that, detached or not.
	if detached := count(now.Segments[:now.Detached]); detached < s.detached {
		s.detached, s.start = detached, s.entries[detached].position
	}
	// Where the source has been migrated, its cursor is not that of the last message.
	if !level && got.stop > s.stop || level || len(got.items) == len(s.items()) {
		s.cursor = got.cursor
	}
	want := *got
	if len(got.items) > len(s.items()) {
		want.cursor = s.source.entries[slices.IndexFunc(s.source.entries, func(e entryModel) bool { return e.item == got.items[len(got.items)-1] })].after
	}
	if grown := w.grownLike(s.model, s.source.model, &want); grown != nil {
		s.model, s.cursor = *grown, got.cursor
	}
	if level && (s.stop != s.source.stop || s.cursor != s.source.cursor) {
		w.fail("the copy ends at %d %v, and its source at %d %v", s.stop, s.cursor, s.source.stop, s.source.cursor)
	}
}
