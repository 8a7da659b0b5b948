package archive

import (
	"encoding/hex"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
)

var writeGolden = flag.String("write-golden", "", "a new directory for the specimen, as this build writes it")

const specimenID = "00000000000000a1"

// specimenItems are 30 messages of two publications, with a gap before every tenth.
func specimenItems() (items []item) {
	var at cursor
	for position := range uint64(30) {
		p := byte(position % 2)
		if position%10 == 5 {
			items, at[p] = append(items, item{position: position, publication: p, first: at[p] + 1, last: at[p] + 3}), at[p]+3
		}
		at[p]++
		items = append(items, item{position, p, at[p], at[p], "a", string(slices.Repeat([]byte{byte(position)}, 500)), int64(position) * 1000})
	}
	return items
}

// specimen has a detached segment, a packed one, a plain one and an open one.
func specimen() (*host, *Recording) {
	h := newHost(rand.New(rand.NewPCG(1, 1)))
	r := must(h.Create(Manifest{
		ID: specimenID, Name: "specimen", Filter: "*", SegmentBytes: MinSegmentBytes, State: Active, Term: 2, Home: 7,
		Targets: []Target{{Broker: 8, Follow: true, InSync: true}, {Address: "far:8000", As: "copy"}},
	}))
	for _, it := range specimenItems() {
		g := new(Group)
		add(g, []item{it})
		g.AddMark(Place{Cursor: frontier.Frontier{unmatched: it.position + 1}, Served: 5})
		check(r.Append(r.tenure, g))
	}
	check(r.Compress(ctx, r.Manifest().Segments[1:2], quiet))
	check(r.Detach(ctx, r.Manifest().Segments[0].End, false))
	return h, r
}

func TestWhatEachFormatVersionWroteStillOpens(t *testing.T) {
	t.Parallel()
	built, want := specimen()
	if *writeGolden != "" {
		check(os.Mkdir(*writeGolden, 0o755))
		for name := range must(built.Files()) {
			check(os.WriteFile(filepath.Join(*writeGolden, name), built.get(name), 0o644))
		}
	}
	for _, version := range must(os.ReadDir("testdata/golden")) {
		h, path := &host{random: built.random}, filepath.Join("testdata/golden", version.Name())
		dir := disk.NewMemory()
		for _, file := range must(os.ReadDir(path)) {
			check(disk.Replace(dir, file.Name(), must(os.ReadFile(filepath.Join(path, file.Name())))))
		}
		h.start(dir)
		r := h.Find(specimenID)
		m := r.Manifest()
		check(r.Attach(ctx, quiet))
		if got := must(replay(r, pipe.Request{}, nil, nil)); !slices.Equal(got, specimenItems()) {
			t.Errorf("%s holds %v", path, got)
		}
		if !reflect.DeepEqual(r.Place(), want.Place()) || !slices.Equal(m.Targets, want.Manifest().Targets) || m.Term != 2 || m.State != Active {
			t.Errorf("%s stands at %v, with %+v", path, r.Place(), m)
		}
	}
}

// The specimen leaves many fields zero, and is no part of a backup.
func TestThePiecesOfVersion1StillMeanTheSame(t *testing.T) {
	t.Parallel()
	const manifest = "0001103030303030303030303030303030613101610162028040010201630304021609642e7365676d656e740506070812140b1a180001011609652e7365676d" +
		"656e740000080e000000000001010004070e1301010000000000000000000000000000000f20011609662e7365676d656e7400000e1100000000000000001213" +
		"14010307160000010100000900016701680100010007000000000000010115010000"
	for frozen, want := range map[string]*Piece{
		manifest: {Manifest: &Manifest{
			ID: specimenID, Name: "a", Filter: "b", Created: 1, SegmentBytes: MinSegmentBytes, Compress: true, State: Copying, Source: "c", Revision: 3, Cuts: 4,
			Segments: []Segment{
				{File: "d.segment", Tag: 5, Version: 6, First: 7, End: 8, Earliest: 9, Latest: 10, Gaps: 11, Bytes: 13, IndexAt: 12, Deleted: true, Elsewhere: true},
				{File: "e.segment", First: 8, End: 14, Packed: true, Deleted: true},
			},
			Detached: 2, Forgotten: 7, End: 14, Place: Place{frontier.Frontier{{1}: 15}, 16}, Open: Segment{File: "f.segment", First: 14, End: 17},
			Term: 18, Home: 19, Heir: 20, Leave: true, Dismissed: []wire.Incarnation{21}, Replica: true,
			Targets: []Target{{Broker: 22, Follow: true, Fresh: true}, {Address: "g", As: "h", Follow: true, Done: true}, {InSync: true}},
		}},
		"09612e7365676d656e74020162": {File: "a.segment", Offset: 1, Data: []byte("b"), Damaged: true},
	} {
		if got, err := DecodePiece(must(hex.DecodeString(frozen))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v and %v for what is now written as %x", got, err, codec.Marshal(want))
		}
	}
}

// FuzzSegment has a file replaced by anything, with or without good checksums.
func FuzzSegment(f *testing.F) {
	built, r := specimen()
	v := r.View()
	for i, s := range v.Live() {
		f.Add(uint8(i), false, built.get(s.File))
		f.Add(uint8(i), true, append([]byte{byte(kindBatch), 200}, make([]byte, 60)...))
	}
	f.Add(uint8(0), true, codec.Marshal(v.Manifest))
	f.Fuzz(func(_ *testing.T, which uint8, framed bool, data []byte) {
		_, _ = DecodePiece(data)
		_ = codec.Unmarshal(data, new(Manifest))
		h := &host{random: rand.New(rand.NewPCG(1, 2))}
		dir, s := built.dir.AfterPowerLoss(), v.Live()[int(which)%len(v.Live())]
		if framed && len(data) > 0 {
			whole := built.get(s.File)
			at := min(len(whole)/2, 200)
			copy(whole[at:], entry{s.First, data}.appendTo(nil, int64(at)))
			data = whole
		}
		check(disk.Replace(dir, s.File, data))
		h.start(dir)
		r := h.Find(specimenID)
		if rd, err := r.Read(pipe.Request{Time: new(int64(12000))}, func(subject string) bool { return subject == "a" }); err == nil {
			_, _ = rd.Drain(ctx, func(pipe.Frame) error { return nil }, func() error { return nil })
			rd.Close()
		}
		_, _ = r.Verify(ctx, quiet)
		_ = r.Seal(setState(Active, Stopped))
		_ = r.Compress(ctx, r.Manifest().Unpacked(), quiet)
		_ = r.Truncate(ctx, s.First+1)
	})
}
