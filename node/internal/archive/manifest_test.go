package archive

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/node/internal/record"
)

func TestEachPartOfAManifestCanGainAField(t *testing.T) {
	t.Parallel()
	_, r := specimen()
	want := r.Manifest().clone()
	want.rename("a.segment", "b.segment")
	data := codec.Marshal(want)
	for _, part := range []codec.Value{&want.Segments[1], &want.Place, &want.Open, &want.Targets[0], &want.chores[0]} {
		fields := codec.Marshal(part)
		before := append([]byte{byte(len(fields))}, fields...)
		if !bytes.Contains(data, before) {
			t.Fatalf("a %T has no length", part)
		}
		data = bytes.Replace(data, before, slices.Concat([]byte{byte(len(fields) + 1)}, fields, []byte{7}), 1)
	}
	if got := new(Manifest); codec.Unmarshal(append(data, 7), got) != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// later is a source that runs a later release.
type later struct{ line }

func (l later) Ask(ask *pipe.Ask) (*pipe.Outline, error) {
	outline, err := l.line.Ask(ask)
	outline.Manifest[0]++
	return outline, err
}

func TestAManifestOfALaterVersionIsRefusedWhereverItComesFrom(t *testing.T) {
	t.Parallel()
	h, home := specimen()
	r := mirror(newHost(rand.New(rand.NewPCG(2, 2))), home)
	before := r.Manifest()
	if err := r.Pull(later{direct(home)}).Step(ctx); err == nil || !strings.Contains(err.Error(), "upgrade aether") || r.Manifest() != before {
		t.Errorf("from a home: %v", err)
	}

	piece := codec.Marshal(&Piece{Manifest: home.Manifest()})
	piece[1]++
	if _, err := DecodePiece(piece); !errors.Is(err, record.ErrNewer) {
		t.Errorf("from a backup: %v", err)
	}

	h.put(specimenID+manifestSuffix, manifestFormat.Encode(record.Record{Payload: piece[1:]}))
	if _, err := Open(h.config()); !errors.Is(err, record.ErrNewer) {
		t.Errorf("from a file: %v", err)
	}
}
