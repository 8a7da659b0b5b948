package cluster

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/aether/aether/internal/codec"
)

// maxOpenRequests bounds how far a sender may get ahead of its oldest
// unanswered request, and so the replies that the cluster keeps for it.
const maxOpenRequests = 1024

// A sender that rests for releaseAfter lets the cluster forget its last replies,
// if they have releaseBytes. Fewer are not worth an entry.
const (
	releaseBytes = 64 << 10
	releaseAfter = time.Second
)

// ticket numbers a request. Its sender waits for none below floor any more.
type ticket struct{ number, floor uint64 }

func (t *ticket) Code(c *codec.Coder) {
	codec.Uint(c, &t.number)
	codec.Uint(c, &t.floor)
}

// tickets is the sender's half of applying a request once.
type tickets struct {
	mu          sync.Mutex
	next, floor uint64
	returned    [maxOpenRequests]bool
	room        signal
	// keptBytes is what the cluster may still keep for the returned tickets, up to
	// releaseBytes. Reaching that fires heavy.
	keptBytes int
	heavy     signal
}

func (t *tickets) take(ctx context.Context) (ticket, error) {
	for {
		t.mu.Lock()
		if taken := (ticket{t.next, t.floor}); taken.number-taken.floor < maxOpenRequests {
			if t.floor == t.next {
				t.keptBytes = 0
			}
			t.next++
			t.mu.Unlock()
			return taken, nil
		}
		room := t.room.wait()
		t.mu.Unlock()
		if !pause(ctx, forever, room) {
			return ticket{}, context.Cause(ctx)
		}
	}
}

func (t *tickets) giveBack(taken ticket, reply []byte, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A request that failed may have left a reply of any size.
	if t.keptBytes += len(reply); t.keptBytes >= releaseBytes || err != nil {
		t.keptBytes = releaseBytes
		t.heavy.fire()
	}
	t.returned[taken.number%maxOpenRequests] = true
	for ; t.returned[t.floor%maxOpenRequests]; t.floor++ {
		t.returned[t.floor%maxOpenRequests] = false
		t.room.fire()
	}
}

// releaseAtRest runs until ctx ends. A ticket that it sends lies below its
// own floor, so the cluster raises the floor and refuses the request.
func (t *tickets) releaseAtRest(ctx context.Context, send func(ticket)) {
	var next uint64
	isHeavy := func() bool {
		t.mu.Lock()
		defer t.mu.Unlock()
		next = t.next
		return t.keptBytes >= releaseBytes
	}
	for t.heavy.until(ctx, isHeavy) == nil && pause(ctx, releaseAfter, nil) {
		t.mu.Lock()
		rested := t.next == next && t.floor == next
		if rested {
			t.keptBytes = 0
		}
		t.mu.Unlock()
		if rested {
			send(ticket{next - 1, next})
		}
	}
}

// window is the cluster's half: the replies that a sender may ask for again.
type window struct {
	floor      uint64
	replies    map[uint64][]byte
	replyBytes int
	// dropped are the requests that were applied, and whose replies had no room.
	dropped map[uint64]struct{}
}

func (w *window) Code(c *codec.Coder) {
	codec.Uint(c, &w.floor)
	codeMap(c, &w.replies, codec.Uint, codec.Text)
	codeMap(c, &w.dropped, codec.Uint, func(*codec.Coder, *struct{}) {})
	if c.Decoding() {
		for _, reply := range w.replies {
			w.replyBytes += len(reply)
		}
	}
}

var errReplyDropped = refuse(codeRefused, "the request was applied, but its reply was lost on the way and was too much to keep: the cluster keeps %d bytes for a sender (have fewer or smaller replies under way)", maxKeptReplyBytes)

// once calls apply unless it has done so for this ticket, or can no longer tell.
func (w *window) once(t ticket, apply func() []byte) ([]byte, error) {
	w.raise(t.floor)
	if t.number < w.floor || t.number-w.floor >= maxOpenRequests {
		return nil, refuse(codeRefused, "request %d is not among the %d from %d on that its sender may have open", t.number, maxOpenRequests, w.floor)
	}
	if _, dropped := w.dropped[t.number]; dropped {
		return nil, errReplyDropped
	}
	reply, applied := w.replies[t.number]
	if !applied {
		reply = bytes.Clone(apply())
		w.keep(t.number, reply)
	}
	return reply, nil
}

// keep makes room by dropping the oldest replies, which are the likeliest to
// have arrived. One that is too large to be sent is never kept.
func (w *window) keep(number uint64, reply []byte) {
	if w.replies == nil {
		w.replies, w.dropped = map[uint64][]byte{}, map[uint64]struct{}{}
	}
	if len(reply) > maxMessageBytes {
		w.dropped[number] = struct{}{}
		return
	}
	for old := w.floor; old-w.floor < maxOpenRequests && w.replyBytes+len(reply) > maxKeptReplyBytes; old++ {
		if len(w.replies[old]) > 0 {
			w.forget(old)
			w.dropped[old] = struct{}{}
		}
	}
	w.replies[number] = reply
	w.replyBytes += len(reply)
}

func (w *window) forget(number uint64) {
	w.replyBytes -= len(w.replies[number])
	delete(w.replies, number)
	delete(w.dropped, number)
}

func (w *window) raise(floor uint64) {
	for old := w.floor; old < floor && old-w.floor < maxOpenRequests; old++ {
		w.forget(old)
	}
	w.floor = max(w.floor, floor)
}
