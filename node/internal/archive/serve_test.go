package archive

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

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
	want := slices.DeleteFunc(specimenItems(), func(it item) bool { return it.position <= lost.End })
	if got := must(replay(r, pipe.Request{Position: new(lost.End + 1)}, nil, nil)); !slices.Equal(got, want) {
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
	check(h.Remove(r, false))
	if data, err := r.Chunk(&pipe.Read{File: r.Manifest().Attached()[0].File, Bytes: 100}, nil); !errors.Is(err, wire.ErrUnavailable) {
		t.Errorf("it gives %d bytes and %v", len(data), err)
	}
}
