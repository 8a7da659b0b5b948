package archive

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
)

func direct(to *Recording) line {
	return line{r: to, replica: true, before: func() error { return nil }}
}

func TestAMissingSegmentIsReplicatedAsDamage(t *testing.T) {
	t.Parallel()
	old, home := specimen()
	lost := home.Manifest().Attached()[1]
	check(old.dir.Remove(lost.File))
	h := newHost(rand.New(rand.NewPCG(2, 2)))
	r := must(h.Create(Manifest{ID: specimenID, Name: "specimen", SegmentBytes: MinSegmentBytes, Replica: true}))
	source := direct(home)
	source.before = func() error {
		if v := r.View(); v.Stop > 0 && len(r.Place().Cursor) == 0 {
			t.Errorf("at %d it has no cursor, so it would record all again if it were promoted", v.Stop)
		}
		return nil
	}
	if err := r.Pull(source).Step(ctx); err != nil {
		t.Fatal(err)
	}
	if damage := must(r.Verify(ctx, quiet)).Damage; len(damage) != 1 || damage[0].File != lost.File {
		t.Errorf("verify found %+v", damage)
	}
	if place := h.placeBefore(r.Manifest(), r.Manifest().Detached+2); len(place.Cursor) == 0 {
		t.Error("a fork after the lost segment would leave no cursor")
	}

	check(r.Seal(func(m *Manifest) error { m.Replica = false; return nil }))
	want := slices.DeleteFunc(specimenItems(), func(it item) bool { return it.position < lost.End })
	if got := must(replay(r, pipe.Request{Position: new(lost.End)}, nil, nil)); !slices.Equal(got, want) {
		t.Errorf("after the lost segment it has %v", got)
	}
	check(home.Update(func(m *Manifest) error { m.Replica = true; return nil }))
	puller := home.Pull(direct(r))
	if err := puller.Step(ctx); err != nil || puller.Theirs == nil || puller.Forked != nil {
		t.Errorf("the old home follows with the error %v and the fork %+v", err, puller.Forked)
	}
}

func TestTheFilesOfARemovedRecordingAreNotServedAsDamage(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	check(h.Remove(r))
	if data, err := r.Chunk(&pipe.Read{File: r.Manifest().Attached()[0].File, Bytes: 100}, nil); !errors.Is(err, wire.ErrUnavailable) {
		t.Errorf("it gives %d bytes and %v", len(data), err)
	}
}

func TestAReplayStartsWhereAMissingSegmentEnds(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	check(r.Seal(setState(Active, Stopped)))
	lost := r.Manifest().Attached()[1]
	check(h.dir.Remove(lost.File))
	want := slices.DeleteFunc(specimenItems(), func(it item) bool { return it.position < lost.End })
	if got, err := replay(r, pipe.Request{Position: new(lost.End)}, nil, nil); err != nil || !slices.Equal(got, want) {
		t.Errorf("from its end: %v and %v", got, err)
	}
	if _, err := replay(r, pipe.Request{Position: new(lost.End - 1)}, nil, nil); !errors.Is(err, wire.ErrBadSegment) {
		t.Errorf("from its last message: %v", err)
	}
}

func TestZerosReplaceNothingThatAReplicaCanRead(t *testing.T) {
	t.Parallel()
	for _, detached := range []bool{false, true} {
		old, home := specimen()
		h := newHost(rand.New(rand.NewPCG(2, 2)))
		r, lost := mirror(h, home), home.Manifest().Attached()[1]
		if detached {
			check(home.Detach(ctx, lost.End, false))
			check(r.Pull(direct(home)).Step(ctx))
			check(home.Attach(ctx, quiet))
		}
		check(old.dir.Remove(lost.File))
		flawed := h.get(lost.File)
		clear(flawed[lost.IndexAt:]) // it still has every message
		h.put(lost.File, flawed)
		puller := r.Pull(direct(home))
		puller.Mend = true
		if check(puller.Step(ctx)); puller.Theirs == nil || puller.Forked != nil || !bytes.Equal(h.get(lost.File), flawed) {
			t.Errorf("detached %v: its file has been replaced, or it has the fork %+v", detached, puller.Forked)
		}
	}
}

func TestAnHeirFetchesAFileThatHasComeBack(t *testing.T) {
	t.Parallel()
	for _, begun := range []bool{false, true} { // whether the zeros go after a part that it has
		old, home := specimen()
		h := newHost(rand.New(rand.NewPCG(2, 2)))
		r := must(h.Create(Manifest{ID: specimenID, Name: "specimen", SegmentBytes: MinSegmentBytes, Replica: true}))
		puller := r.Pull(direct(home))
		if puller.Mend = true; begun {
			check(puller.Step(ctx))
		}
		lost := home.View().Tail.File
		lengthen(home, 1)
		whole := old.get(lost)
		check(old.dir.Remove(lost))
		check(puller.Step(ctx))
		old.put(lost, whole)
		check(home.Seal(func(m *Manifest) error { m.Heir = 8; return nil }))
		if check(puller.Step(ctx)); puller.Theirs == nil || puller.Forked != nil || !bytes.Equal(h.get(lost), whole) {
			t.Errorf("begun %v: it would take over with zeros, or has the fork %+v", begun, puller.Forked)
		}
	}
}

func TestAForkAmongLostSegmentsKeepsACursor(t *testing.T) {
	t.Parallel()
	h, r := forgetful()
	lengthen(r, 3)
	m := r.Manifest()
	check(errors.Join(h.dir.Remove(m.Segments[1].File), h.dir.Remove(m.Segments[2].File)))
	if cursor := h.placeBefore(m, 2).Cursor; cursor[frontier.ID{}] != 1 {
		t.Errorf("after one message that can be read, the cursor is %v", cursor)
	}
}
