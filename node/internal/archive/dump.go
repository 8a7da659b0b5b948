package archive

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/wire"
)

// Piece is a part of a recording in a backup: its manifest, or bytes of a segment.
// The manifest comes before those and again after them.
type Piece struct {
	// Manifest is nil in a piece of a segment. Its Open has that one's full description.
	Manifest *Manifest
	File     string
	Offset   int64
	Data     []byte
	// Damaged marks a piece that follows a segment whose checksums failed.
	Damaged bool
}

func (p *Piece) Code(c *codec.Coder) {
	if codec.Text(c, &p.File); p.File == "" {
		p.Manifest = cmp.Or(p.Manifest, new(Manifest))
		p.Manifest.Code(c)
		c.Require(len(p.Manifest.chores) == 0)
		return
	}
	codec.Int(c, &p.Offset)
	codec.Bool(c, &p.Damaged)
	codec.Tail(c, &p.Data)
	c.Require(isFileName(p.File, segmentSuffix) && p.Offset >= 0 && p.Offset <= 4*MaxSegmentBytes)
}

// DecodePiece gives record.ErrNewer as the cause for a manifest of a later version.
func DecodePiece(data []byte) (*Piece, error) {
	p := new(Piece)
	err := codec.Unmarshal(data, p)
	if err != nil && len(data) > 0 && data[0] == 0 { // no file, so a manifest follows
		_, cause := decodeManifest(data[1:])
		err = cmp.Or(cause, err)
	}
	return p, err
}

// alone returns the manifest as it would be on a broker with no peers. That also
// leaves out the tokens of other meshes.
func (m *Manifest) alone() *Manifest {
	next := m.clone()
	next.Term, next.Home, next.Heir, next.Leave, next.Targets, next.Replica, next.Deposed = 0, 0, 0, false, nil, false, false
	next.Dismissed = nil
	return next
}

// Dump emits the recording as it is now. Each piece is valid during the call.
func (r *Recording) Dump(ctx context.Context, emit func(*Piece) error) error {
	return r.frozen(ctx, func(v *View, open func(Segment) (disk.File, error)) error {
		m := v.alone()
		m.Open = v.Tail
		err := emit(&Piece{Manifest: m})
		for _, s := range v.Live() {
			if err == nil {
				err = r.dumpSegment(ctx, s, open, emit)
			}
		}
		if err != nil {
			return err
		}
		return emit(&Piece{Manifest: m})
	})
}

// dumpSegment leaves out what it cannot read, which the backup's reader then finds missing.
// What it can read it sends even if that is damaged, since most of it may still be of use.
func (r *Recording) dumpSegment(ctx context.Context, s Segment, open func(Segment) (disk.File, error), emit func(*Piece) error) error {
	f, err := open(s)
	if errors.Is(err, wire.ErrBadSegment) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	buf := make([]byte, min(chunkBytes, s.Bytes))
	for offset := int64(0); offset < s.Bytes && err == nil; offset += chunkBytes {
		data, _ := disk.ReadUpTo(f, buf[:min(chunkBytes, s.Bytes-offset)], offset)
		err = emit(&Piece{File: s.File, Offset: offset, Data: data})
	}
	if err != nil {
		return err
	}
	if found, err := r.store.survey(ctx, f, s, nil); ctx.Err() == nil && (err != nil || found.problem(s) != "") {
		return emit(&Piece{File: s.File, Damaged: true})
	}
	return context.Cause(ctx)
}

// Inventory adds up the pieces of a backup. The zero value is empty.
type Inventory struct {
	manifests map[string]*Manifest
	bytes     map[string]int64 // by file
	damaged   map[string]bool
}

// Add counts a piece.
func (inv *Inventory) Add(p *Piece) {
	if inv.manifests == nil {
		inv.manifests, inv.bytes, inv.damaged = map[string]*Manifest{}, map[string]int64{}, map[string]bool{}
	}
	if p.Manifest != nil {
		inv.manifests[p.Manifest.ID] = p.Manifest
	}
	inv.bytes[p.File] += int64(len(p.Data))
	if p.Damaged {
		inv.damaged[p.File] = true
	}
}

// Damaged counts a recording's segments that were so on its broker.
func (inv *Inventory) Damaged(m *Manifest) (n int) {
	for _, s := range slices.Concat(m.Attached(), []Segment{m.Open}) {
		if inv.damaged[s.File] {
			n++
		}
	}
	return n
}

// Manifests lists them by name.
func (inv *Inventory) Manifests() []*Manifest {
	return slices.SortedFunc(maps.Values(inv.manifests), func(a, b *Manifest) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
}

// Bytes returns how many a recording has, and how many of those no piece brought.
func (inv *Inventory) Bytes(m *Manifest) (total, missing int64) {
	for _, s := range slices.Concat(m.Attached(), []Segment{m.Open}) {
		total, missing = total+s.Bytes, missing+max(0, s.Bytes-inv.bytes[s.File])
	}
	return total, missing
}

// Restorer fills an empty directory from pieces.
type Restorer struct {
	Dir   disk.Dir
	file  disk.File
	name  string
	begun map[string]bool
}

// Write stores a piece of a segment, and passes over the others.
func (rs *Restorer) Write(p *Piece) (err error) {
	if p.Manifest != nil || p.Damaged {
		return nil
	}
	if p.File != rs.name {
		if err = rs.Close(); err != nil {
			return err
		}
		open := rs.Dir.Create
		if rs.begun[p.File] {
			open = rs.Dir.Open
		} else if rs.begun == nil {
			rs.begun = map[string]bool{}
		}
		if rs.file, err = open(p.File); err != nil {
			return err
		}
		rs.name, rs.begun[p.File] = p.File, true
	}
	_, err = rs.file.WriteAt(p.Data, p.Offset)
	return err
}

// Close syncs the file that is being written.
func (rs *Restorer) Close() (err error) {
	if rs.file != nil {
		err = errors.Join(rs.file.Sync(), rs.file.Close())
	}
	rs.file, rs.name = nil, ""
	return err
}

// Finish stores the manifests.
func (rs *Restorer) Finish(inv *Inventory) error {
	err := rs.Close()
	for _, m := range inv.Manifests() {
		if err == nil {
			err = disk.Replace(rs.Dir, m.ID+manifestSuffix, m.alone().encode())
		}
	}
	return err
}
