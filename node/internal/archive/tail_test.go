package archive

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

func TestRotInTheOpenSegmentIsNotTakenForATornWrite(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	v := r.View()
	h.dir.Rot(v.Tail.File, func(data []byte) []byte {
		data[bytes.Index(data, slices.Repeat([]byte{byte(v.Tail.First)}, 100))]++
		return data
	})
	h.start(h.dir.AfterPowerLoss())
	r = h.Find(specimenID)
	if result := must(r.Verify(ctx, quiet)); r.View().Stop != v.Stop || len(result.Damage) != 1 {
		t.Errorf("it ends at %d in place of %d, and verify found %+v", r.View().Stop, v.Stop, result)
	}
}

func TestAnIndexThatNoManifestTookInIsNotPartOfTheOpenSegment(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	before := r.View().Tail
	check(h.write(r.tail, only(newEntry(kindIndex, before.End, &r.tail.points).appendTo(nil, before.Bytes))))
	h.start(h.dir.AfterPowerLoss())
	if after := h.Find(specimenID).View().Tail; after != before {
		t.Errorf("it was %+v, and is %+v", before, after)
	}
}

func TestAFileOfALaterVersionIsRefusedAndLeftAlone(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	file := r.Manifest().Segments[0].File
	later := h.get(file)
	copy(later, record.Format{Name: segmentFormat.Name, Version: 2}.Header())
	h.put(file, later)
	if err := r.Attach(ctx, quiet); !errors.Is(err, record.ErrNewer) {
		t.Errorf("a later segment: %v", err)
	}
	plain := r.Manifest().Unpacked()[0]
	later = h.get(plain.File)
	copy(later, record.Format{Name: segmentFormat.Name, Version: 2}.Header())
	h.put(plain.File, later)
	check(r.Seal(setState(Active, Stopped)))
	if _, err := replay(r, pipe.Request{Position: new(plain.First + 1)}, nil, nil); !errors.Is(err, record.ErrNewer) {
		t.Errorf("a replay of a later segment: %v", err)
	}
	for i, err := range []error{r.Compress(ctx, []Segment{plain}, quiet), r.Truncate(ctx, plain.First+1)} {
		if !errors.Is(err, record.ErrNewer) || !bytes.Equal(h.get(plain.File), later) {
			t.Errorf("rewrite %d of a later segment: %v", i, err)
		}
	}
	h.put(specimenID+manifestSuffix, record.Format{Name: manifestFormat.Name, Version: 2}.Header())
	if _, err := Open(h.config()); !errors.Is(err, record.ErrNewer) {
		t.Errorf("a later manifest: %v", err)
	}
}

// counted is a directory that adds up what is read from it.
type counted struct {
	disk.Dir
	bytes *int
}

func (c counted) Open(name string) (disk.File, error) {
	f, err := c.Dir.Open(name)
	return countedFile{f, c.bytes}, err
}

type countedFile struct {
	disk.File
	bytes *int
}

func (f countedFile) ReadAt(p []byte, offset int64) (int, error) {
	*f.bytes += len(p)
	return f.File.ReadAt(p, offset)
}

func TestASeekReadsOnlyAboutOneChunkOfALargeSegment(t *testing.T) {
	t.Parallel()
	h, read := newHost(rand.New(rand.NewPCG(1, 1))), 0
	h.cfg.Dir = counted{h.dir, &read}
	r := must(h.Create(Manifest{ID: specimenID, Name: "large", SegmentBytes: DefaultSegmentBytes, State: Active}))
	g, noise := new(Group), make([]byte, 4<<10)
	var items []item
	for position := range uint64(1200) {
		_, _ = rand.NewChaCha8([32]byte{byte(position), byte(position >> 8)}).Read(noise)
		// One message is larger than a chunk.
		items = append(items, item{position, 1, position + 1, position + 1, "a", strings.Repeat(string(noise), map[bool]int{false: 1, true: 150}[position == 100]), int64(position)})
		add(g, items[position:])
	}
	check(r.Append(r.tenure, g))
	for _, next := range []func() error{
		func() error { return r.Seal(setState(Active, Stopped)) },
		func() error { return r.Compress(ctx, r.Manifest().Unpacked(), quiet) },
		func() error { return r.Truncate(ctx, 1190) },
		func() error { return nil },
	} {
		for _, at := range []uint64{0, 100, 101, 640, 1189} {
			for _, request := range []pipe.Request{{Position: &at, Length: 1}, {Time: new(int64(at)), Length: 1}} {
				read = 0
				if got := must(replay(r, request, nil, nil)); !slices.Equal(got, items[at:at+1]) || at > 200 && read > 3*chunkBytes {
					t.Fatalf("a seek to %d read %d bytes and gave %v", at, read, got)
				}
			}
		}
		check(next())
	}
}

func TestRecordingsLeaveTheJournalItsRoom(t *testing.T) {
	t.Parallel()
	h, r := specimen()
	h.cfg.Room = func() int64 { return 0 }
	g := new(Group)
	add(g, []item{{30, 0, 99, 99, "a", "more", 0}})
	if err := r.Append(r.tenure, g); !errors.Is(err, wire.ErrDiskFull) {
		t.Errorf("an append: %v", err)
	}
	// All that makes room still works.
	check(r.Seal(setState(Active, Stopped)))
	check(r.Compress(ctx, r.Manifest().Unpacked(), quiet))
	check(r.Truncate(ctx, 27))
	check(r.Detach(ctx, 27, true))
	check(h.Remove(r))
	if files := must(h.Files()); len(files) > 0 {
		t.Errorf("it has left %v", files)
	}
}
