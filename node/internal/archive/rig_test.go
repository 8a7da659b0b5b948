package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
)

var ctx = context.Background()

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func quiet(_, _ uint64) {}

var errKilled = errors.New("the process is dead")

// fuse is a directory whose process dies, or whose disk fails once, at a given change.
type fuse struct {
	*disk.Memory
	left       int // negative while it is not lit
	once, dead bool
	blown      bool
}

func (f *fuse) burn() error {
	if f.left--; f.left == -1 {
		f.blown, f.dead = true, !f.once
		return errKilled
	}
	if f.dead {
		return errKilled
	}
	return nil
}

func (f *fuse) then(change func() error) error {
	if err := f.burn(); err != nil {
		return err
	}
	return change()
}

func (f *fuse) Open(name string) (disk.File, error) {
	file, err := f.Memory.Open(name)
	return fusedFile{file, f}, err
}

func (f *fuse) Create(name string) (disk.File, error) {
	if err := f.burn(); err != nil {
		return nil, err
	}
	file, err := f.Memory.Create(name)
	return fusedFile{file, f}, err
}

func (f *fuse) Remove(name string) error {
	return f.then(func() error { return f.Memory.Remove(name) })
}
func (f *fuse) Sync() error { return f.then(f.Memory.Sync) }
func (f *fuse) Rename(from, to string) error {
	return f.then(func() error { return f.Memory.Rename(from, to) })
}

type fusedFile struct {
	disk.File
	fuse *fuse
}

func (f fusedFile) WriteAt(p []byte, at int64) (int, error) {
	if err := f.fuse.burn(); err != nil {
		if f.fuse.left == -1 {
			_, _ = f.File.WriteAt(p[:len(p)/2], at)
		}
		return 0, err
	}
	return f.File.WriteAt(p, at)
}

func (f fusedFile) Truncate(size int64) error {
	return f.fuse.then(func() error { return f.File.Truncate(size) })
}

func (f fusedFile) Sync() error {
	if err := f.fuse.burn(); err != nil {
		if f.fuse.once { // as on Linux, no later sync stores what this one should have
			f.fuse.Fail(nil, err)
			_ = f.File.Sync()
			f.fuse.Fail(nil, nil)
		}
		return err
	}
	return f.File.Sync()
}

// host is a store on a disk of its own.
type host struct {
	*Store
	dir    *fuse
	random *rand.Rand
	// forgetful hosts list only two purged segments.
	forgetful bool
}

func newHost(random *rand.Rand) *host {
	h := &host{random: random}
	h.start(disk.NewMemory())
	return h
}

func (h *host) start(dir *disk.Memory) {
	h.dir = &fuse{Memory: dir, left: -2}
	if h.Store = must(Open(h.config())); h.forgetful {
		h.listedPurged = 2
	}
}

func newForgetfulHost(random *rand.Rand) *host {
	h := &host{random: random, forgetful: true}
	h.start(disk.NewMemory())
	return h
}

func (h *host) config() Config {
	return Config{Dir: h.dir, Logger: slog.New(slog.DiscardHandler), Random: h.random.Uint64}
}

// crash is a kill or a power loss, and may strike again during the recovery.
func (h *host) crash() {
	dir := h.dir.Memory
	for dir.LeaveRoom(-1); ; {
		if h.random.IntN(3) > 0 {
			dir = dir.AfterCrash(h.random)
		}
		if h.random.IntN(3) > 0 {
			break
		}
		h.dir = &fuse{Memory: dir, left: h.random.IntN(8)}
		_, _ = Open(h.config())
	}
	h.start(dir)
}

func (h *host) put(name string, data []byte) { check(disk.Replace(h.dir.Memory, name, data)) }
func (h *host) get(name string) []byte       { return must(disk.ReadFile(h.dir.Memory, name)) }

// item is a message or a gap, as a reader sees it.
type item struct {
	position         uint64
	publication      byte
	first, last      uint64
	subject, payload string // empty in a gap
	time             int64
}

func (it item) String() string {
	return fmt.Sprintf("%d:%d/%d-%d %s", it.position, it.publication, it.first, it.last, it.subject)
}

func add(g *Group, batch []item) {
	id := frontier.ID{batch[0].publication}
	if batch[0].subject == "" {
		g.AddGap(wire.Gap{Publication: id, First: batch[0].first, Last: batch[0].last, Reason: wire.GapRetention})
		return
	}
	var b wire.Builder
	for _, it := range batch {
		b.Add(&wire.Entry{Sequence: it.last, Subject: it.subject, Payload: []byte(it.payload)})
	}
	g.AddBatch(b.Finish(id, time.Unix(0, batch[0].time)))
}

var errCut = errors.New("the link is cut")

// replay reads as a client does, and resumes whenever cut says that the link breaks.
func replay(r *Recording, request pipe.Request, keep func(string) bool, cut func() bool) (items []item, err error) {
	for {
		rd, err := r.Read(request, keep)
		if err != nil {
			return items, err
		}
		request.Position, request.Until, request.Time, request.Length = new(rd.Position), rd.Until, nil, 0
		request.Trailing = rd.Trailing
		_, err = rd.Drain(ctx, func(f pipe.Frame) error {
			if cut != nil && cut() {
				return errCut
			}
			switch f := f.(type) {
			case *pipe.Gap:
				request.SkipGaps++
				items = append(items, item{position: f.Position, publication: f.Publication[0], first: f.First, last: f.Last})
			case *pipe.Messages:
				request.Position, request.Tag, request.SkipGaps = new(f.End), f.Tag, 0
				items = append(items, itemsOf(f)...)
			}
			return nil
		}, func() error { return nil })
		if rd.Close(); !errors.Is(err, errCut) {
			return items, err
		}
	}
}

func itemsOf(f *pipe.Messages) (items []item) {
	for b, rest := f.Batch.Cut(); len(b) > 0; b, rest = rest.Cut() {
		check(b.Check())
		for m := b.Messages(); m.Next(); {
			position := f.First + uint64(len(items))
			if len(f.Picks) > 0 {
				position = f.First + uint64(f.Picks[len(items)])
			}
			items = append(items, item{position, b.Publication()[0], m.Sequence, m.Sequence, string([]byte(m.Subject)), string(m.Payload), b.Time().UnixNano()})
		}
	}
	return items
}

// line is a Source with no network. Its before runs ahead of each call, and may fail it.
type line struct {
	r       *Recording
	replica bool
	before  func() error
}

func (l line) Ask(ask *pipe.Ask) (*pipe.Outline, error) {
	err := l.before()
	v := l.r.View()
	outline, _ := v.Outline(ask, l.replica)
	return outline, err
}

func (l line) Read(read *pipe.Read) ([]byte, error) {
	if err := l.before(); err != nil {
		return nil, err
	}
	read.Bytes = min(read.Bytes, 3000)
	return l.r.Chunk(read, nil)
}

// restore returns a host that has been filled from a recording's dump.
func restore(r *Recording, random *rand.Rand) *host {
	dir := disk.NewMemory()
	var inventory Inventory
	restorer := Restorer{Dir: dir}
	check(r.Dump(ctx, func(p *Piece) error {
		copied := new(Piece)
		check(codec.Unmarshal(codec.Marshal(p), copied))
		inventory.Add(copied)
		return restorer.Write(copied)
	}))
	check(restorer.Finish(&inventory))
	h := &host{random: random}
	h.start(dir.AfterPowerLoss())
	return h
}
