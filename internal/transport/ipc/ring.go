package ipc

import (
	"errors"
	"sync/atomic"
	"unsafe"
)

const (
	ringBytes = 1 << 20
	// controlBytes is the page that holds the counters of both rings.
	controlBytes = 4 << 10
	regionBytes  = controlBytes + 2*ringBytes
)

var errCorrupt = errors.New("the other side has put an impossible position in the shared ring")

// post is what one end of a ring tells the other. Each field has cache lines of its own.
//
// An end sets a field with Swap where its next look at the other's post must come after.
// Under the race detector, a Store to mapped memory has no fence, and a bell would be missed.
type post struct {
	position atomic.Uint64 // bytes written, or read, so far
	_        [120]byte
	asleep   atomic.Uint32 // it waits for its bell
	_        [124]byte
}

// ring is one end of a queue of bytes with one writer and one reader. The other
// end may scribble on all of the memory at any time. So this end keeps its own
// position apart, checks the other's at each look, and only ever copies data.
type ring struct {
	data       []byte
	own, other *post
	position   uint64
}

// rings lays both ends of one side over a region. The first ring leads to the broker.
func rings(region []byte, broker bool) (in, out ring) {
	posts := (*[2][2]post)(unsafe.Pointer(unsafe.SliceData(region)))
	from, to := 1, 0
	if broker {
		from, to = 0, 1
	}
	data := func(i int) []byte { return region[controlBytes+i*ringBytes:][:ringBytes] }
	return ring{data: data(from), own: &posts[from][1], other: &posts[from][0]}, ring{data: data(to), own: &posts[to][0], other: &posts[to][1]}
}

// unread counts the bytes that the reading end can take.
func (r *ring) unread() (int, error) {
	n := r.other.position.Load() - r.position
	if n > ringBytes {
		return 0, errCorrupt
	}
	return int(n), nil
}

// room counts the bytes that the writing end can put.
func (r *ring) room() (int, error) {
	n := r.position - r.other.position.Load()
	if n > ringBytes {
		return 0, errCorrupt
	}
	return ringBytes - int(n), nil
}

// take fills p, which must be no longer than unread.
func (r *ring) take(p []byte) {
	copy(p[copy(p, r.data[r.position%ringBytes:]):], r.data)
	r.advance(len(p))
}

// put adds p, which must be no longer than room. The position moves last, so the
// reader sees nothing of a write in the middle of which the writer dies.
func (r *ring) put(p []byte) {
	copy(r.data, p[copy(r.data[r.position%ringBytes:], p):])
	r.advance(len(p))
}

func (r *ring) advance(bytes int) {
	r.position += uint64(bytes)
	r.own.position.Swap(r.position)
}

// doze asks the other end for a bell when it next moves.
func (r *ring) doze() { r.own.asleep.Swap(1) }

// rouse reports whether the other end needs its bell, once for each sleep.
func (r *ring) rouse() bool { return r.other.asleep.Load() != 0 && r.other.asleep.Swap(0) != 0 }
