package archive

import (
	"encoding/binary"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

var segmentFormat = record.Format{Name: "aether archive segment", Version: 1}

// kind is the first byte of each record in a segment. A record's stamp is the
// position that it stands at, so positions survive damage.
type kind byte

const (
	kindHead  kind = iota + 1 // the first
	kindBatch                 // the number of messages in 4 bytes, and a batch
	kindGap
	kindMark   // how far the cursor has moved through messages that did not match
	kindPacked // the zstd of a run of batches, gaps and marks, as records from offset 0
	kindIndex  // the last

	// flagSettled marks the first record of a write: all before it had been synced.
	// Damage before such a record is therefore rot, and not a torn write.
	flagSettled = 0x80

	batchPrefixBytes = 5
)

// head says what a segment is, and the cursor at its start.
type head struct {
	tag       uint64
	recording string // only for messages
	Place
}

func (h *head) Code(c *codec.Coder) {
	codec.Uint(c, &h.tag)
	codec.Text(c, &h.recording)
	h.Place.Code(c)
}

// entry is a record of a segment.
type entry struct {
	position uint64
	payload  []byte
}

func entryOf(r record.Record) entry { return entry{uint64(r.Stamp), r.Payload} }

func newEntry(k kind, position uint64, v codec.Value) entry {
	return entry{position, append([]byte{byte(k)}, codec.Marshal(v)...)}
}

func appendBatch(dst []byte, b wire.Batch) []byte {
	return append(binary.LittleEndian.AppendUint32(append(dst, byte(kindBatch)), uint32(b.Count())), b...)
}

func (e entry) appendTo(dst []byte, offset int64) []byte {
	return record.Append(dst, offset, record.Record{Stamp: time.Duration(e.position), Payload: e.payload})
}

func (e entry) size() int64 { return int64(record.HeaderBytes + len(e.payload)) }

// kind is 0 for a batch that is too short to be one.
func (e entry) kind() kind {
	k := kind(e.payload[0] &^ flagSettled)
	if k == kindBatch && len(e.payload) <= batchPrefixBytes+wire.BatchHeaderBytes {
		return 0
	}
	return k
}

func (e entry) batch() wire.Batch { return e.payload[batchPrefixBytes:] }

func (e entry) decode(v codec.Value) bool { return codec.Unmarshal(e.payload[1:], v) == nil }

// end is the position after it.
func (e entry) end() uint64 {
	if e.kind() == kindBatch {
		return e.position + uint64(binary.LittleEndian.Uint32(e.payload[1:]))
	}
	return e.position
}

// Group is what has gathered for one write. The zero value is empty.
type Group struct {
	buf  []byte
	ends []int
	done int // entries that have been stored
}

// Len counts its bytes.
func (g *Group) Len() int { return len(g.buf) }

// AddBatch copies a batch in.
func (g *Group) AddBatch(b wire.Batch) {
	g.buf = appendBatch(g.buf, b)
	g.ends = append(g.ends, len(g.buf))
}

// AddGap adds a gap.
func (g *Group) AddGap(gap wire.Gap) {
	gap.Subscription = 0
	g.add(kindGap, &gap)
}

// AddMark moves the cursor. A sequence of 0 forgets a publication.
func (g *Group) AddMark(moved Place) { g.add(kindMark, &moved) }

func (g *Group) add(k kind, v codec.Value) {
	g.buf = append(g.buf, newEntry(k, 0, v).payload...)
	g.ends = append(g.ends, len(g.buf))
}

func (g *Group) entry(i int, position uint64) entry {
	start := 0
	if i > 0 {
		start = g.ends[i-1]
	}
	return entry{position, g.buf[start:g.ends[i]]}
}

// Reset empties it, and keeps its memory.
func (g *Group) Reset() { g.buf, g.ends, g.done = g.buf[:0], g.ends[:0], 0 }
