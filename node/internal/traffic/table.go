package traffic

import (
	"container/list"
	"hash/maphash"
)

const (
	maxSubjects     = 2000
	maxSubjectBytes = 32 << 10
	// maxTableBytes bounds the subjects' names together.
	maxTableBytes = 512 << 10
	// inlineBytes of a name need no memory beside their row.
	inlineBytes = 128
)

// table holds the subjects that were heard most lately. It knows them by a
// 64-bit hash with a secret seed, and reuses rows, so that a flood in which
// every message has a new subject allocates nothing.
type table struct {
	seed      maphash.Seed
	rows      map[uint64]*row
	order     list.List // of *row, the longest silent first
	nameBytes int
	truncated bool
}

type row struct {
	hash   uint64
	name   []byte
	inline [inlineBytes]byte
	place  *list.Element
	// queued is true while the row is in Meter.unread, which may outlast its subject.
	queued bool
	tally
}

// hear returns a subject's row, or nil for a name that is too long to keep.
func (t *table) hear(subject string) *row {
	hash := maphash.String(t.seed, subject)
	r := t.rows[hash]
	if r == nil {
		if len(subject) > maxSubjectBytes {
			t.truncated = true
			return nil
		}
		r = t.makeRoom(len(subject))
		r.hash, r.name, r.tally = hash, append(r.inline[:0], subject...), tally{}
		t.rows[hash] = r
		t.nameBytes += len(subject)
	}
	t.order.MoveToBack(r.place)
	return r
}

// makeRoom returns a row for a new name: the last that it evicts, if any.
func (t *table) makeRoom(nameBytes int) (r *row) {
	for len(t.rows) >= maxSubjects || t.nameBytes+nameBytes > maxTableBytes {
		if r != nil {
			t.order.Remove(r.place)
		}
		r, _ = t.order.Front().Value.(*row)
		delete(t.rows, r.hash)
		t.nameBytes -= len(r.name)
		t.truncated = true
	}
	if r == nil {
		r = new(row)
		r.place = t.order.PushBack(r)
	}
	return r
}
