package gateway

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/table"
)

const (
	// A receipt is a brief tombstone, so that it goes by itself.
	receiptPrefix   = "receipt/"
	maxReceiptBytes = 128 << 20
	releaseLife     = time.Minute
	// recallPatience is how long a repeat waits for the copies of its first message.
	recallPatience = 10 * time.Second
	// StrayPatience is how long a message may lag behind its receipt before it counts as lost.
	StrayPatience = 2 * time.Second
)

// receipt says which message was published under a key.
type receipt struct {
	publication frontier.ID
	seq         uint64
	checksum    uint32
}

func (r *receipt) Code(c *codec.Coder) {
	r.publication.Code(c)
	codec.Uint(c, &r.seq)
	codec.Uint(c, &r.checksum)
}

func checksum(e *wire.Entry) uint32 {
	return crc32.Update(crc32.ChecksumIEEE([]byte(e.Subject+" ")), crc32.IEEETable, e.Payload)
}

// receiptHeader is the generation, the life in seconds and the key.
func (h *Host) receiptHeader(note Note) string {
	return fmt.Sprintf("%d %d %s", h.Stamp(h.Table.Get(receiptPrefix+note.Receipt).Generation), note.Life/time.Second, note.Receipt)
}

func receiptEntry(header string, publication frontier.ID, e *wire.Entry) (_ table.Entry, ok bool) {
	fields := strings.SplitN(header, " ", 3)
	if len(fields) < 3 {
		return table.Entry{}, false
	}
	generation, badGeneration := strconv.ParseUint(fields[0], 10, 62)
	seconds, badLife := strconv.ParseUint(fields[1], 10, 32)
	value := table.Brief(time.Duration(seconds)*time.Second, string(codec.Marshal(&receipt{publication, e.Sequence, checksum(e)})))
	return table.Entry{Key: receiptPrefix + fields[2], Generation: generation, Deleted: true, Value: value}, badGeneration == nil && badLife == nil
}

// Recalled is what Recall finds.
type Recalled int

// The outcomes of Recall.
const (
	Unknown   Recalled = iota // no message has the key, or the one that had it is lost
	Repeated                  // this very message has it
	Different                 // another subject or payload has it
)

// Recall looks for a message that was published with a Receipt, on any broker. For one
// that is Repeated, the ticket stands for the first one's copies.
func (h *Host) Recall(key string, level wire.Level, e *wire.Entry) (Ticket, Recalled) {
	var r receipt
	if codec.Unmarshal([]byte(table.BriefData(h.Table.Get(receiptPrefix+key))), &r) != nil {
		return Ticket{}, Unknown
	}
	if r.checksum != checksum(e) {
		return Ticket{}, Different
	}
	if level == wire.LevelDefault {
		level = h.DefaultAck
	}
	h.Seal()
	p := h.Journal.Find(r.publication)
	if p == nil || p.Top < r.seq || p.Passed.Reach(r.seq-1) >= r.seq {
		return Ticket{}, Unknown
	}
	t := Ticket{host: h, level: level, seq: r.seq}
	if r.seq <= p.Floor { // retention has dropped it, and nothing is left to count
		t.lane = &lane{host: h, id: r.publication, acked: r.seq}
		return t, Repeated
	}
	for t.lane = range h.recalls.All() {
		if t.lane.id == r.publication && t.lane.level == level && t.lane.last < r.seq && h.now-t.lane.usedAt < recallPatience/2 {
			return t, Repeated
		}
	}
	t.lane = h.openLane(r.publication, level, r.seq-1)
	h.recalls.Add(t.lane)
	return t, Repeated
}

// Remembers reports whether a key has a receipt. Where Recall finds no message for it,
// that is still on its way here, or is lost.
func (h *Host) Remembers(key string) bool {
	return table.BriefData(h.Table.Get(receiptPrefix+key)) != ""
}

// Release ends a receipt before its time, and reports whether there was one.
func (h *Host) Release(key string) bool {
	stored := h.Table.Get(receiptPrefix + key)
	if table.BriefData(stored) == "" {
		return false
	}
	h.Table.Merge(table.Entry{Key: stored.Key, Generation: stored.Generation + 1, Deleted: true, Value: table.Brief(releaseLife, "")})
	return true
}

func (h *Host) expireRecalls() {
	for l := range h.recalls.All() {
		if h.now-l.usedAt >= recallPatience {
			h.recalls.Remove(l)
			l.fail(wire.Errorf(wire.CodeUnavailable, "the message was published before, and has yet to get its copies"))
		}
	}
}
