package gateway

import (
	"slices"
	"strconv"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/table"
)

// Note is what a message leaves in the table. It travels in the message's headers, and each
// broker makes the entry as it stores the message. So no broker has a message without its
// note, however the two are spread.
type Note struct {
	// Retain makes it its subject's retained message. An empty payload removes that.
	Retain bool
	// Belated is for a message that stands for an earlier moment. It overrides what is
	// retained here, and nothing newer that this broker has yet to hear of.
	Belated bool
	// Receipt, unless empty, is a key by which Recall finds the message for a Life.
	Receipt string
	Life    time.Duration
	// Unawaited is true if nobody will use the ticket.
	Unawaited bool
}

func (n *Note) empty() bool { return !n.Retain && n.Receipt == "" }

// Stamp returns a generation that overrides another. It is a hybrid clock: where brokers'
// clocks agree, the later of two writes wins even if it had not heard of the first, and where
// they do not, it counts.
func (h *Host) Stamp(after uint64) uint64 {
	const latest = 1 << 56 // so that a mad clock leaves room to count
	return max(after+1, uint64(min(max(h.Clock.Wall().UnixMicro(), 0), latest)))
}

// annotate returns a message with its note in its headers, and writes that to the table.
func (h *Host) annotate(publication frontier.ID, e wire.Entry, note Note) (wire.Entry, *wire.Error) {
	headers := slices.Clip(e.Headers)
	if note.Retain {
		stored := h.Table.Get(retainedPrefix + e.Subject)
		if err := h.roomToRetain(&e, &stored); err != nil {
			return e, err
		}
		generation := stored.Generation + 1
		if !note.Belated {
			generation = h.Stamp(stored.Generation)
		}
		headers = wire.AppendHeader(headers, wire.HeaderRetain, strconv.FormatUint(generation, 10))
	}
	if note.Receipt != "" {
		if h.Table.Usage(receiptPrefix).WithTombstones > maxReceiptBytes {
			return e, wire.Errorf(wire.CodeLimit, "the mesh remembers too many recent publishes to tell a repeat (try again in a minute)")
		}
		headers = wire.AppendHeader(headers, wire.HeaderOnce, h.receiptHeader(note))
	}
	e.Headers = headers
	h.enter(publication, &e, 0, h.Table.Merge)
	return e, nil
}

// Stored is told of each batch that is new to the journal, and entered the mesh age ago.
func (h *Host) Stored(b wire.Batch, age time.Duration) {
	if !b.Noted() || h.admitting || age >= h.ForgetAfter {
		return
	}
	for m := b.Messages(); m.Next(); {
		h.enter(b.Publication(), &m.Entry, age, h.Table.Absorb)
	}
}

// enter makes the entries of a message's notes. They depend on nothing but the message.
// Peers are always told of a receipt: one that is not linked to the message's own broker
// must learn of it by an Exchange, or it would take a repeat for a new message.
// An old message makes none, since that may have been released, and the release forgotten.
// If it still stands, it comes with a peer's table.
func (h *Host) enter(publication frontier.ID, e *wire.Entry, age time.Duration, retain func(table.Entry)) {
	if generation, retained := retainedAs(e); retained {
		entry := retainedEntry(publication, e)
		entry.Generation, entry.Age = generation, age
		retain(entry)
	}
	if header, found := wire.Header(e.Headers, wire.HeaderOnce); found && age < releaseLife/2 {
		if entry, ok := receiptEntry(string(header), publication, e); ok {
			entry.Age = age
			h.Table.Merge(entry)
		}
	}
}
