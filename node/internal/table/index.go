package table

import (
	"encoding/binary"
	"iter"
	"strings"
	"time"

	"github.com/google/btree"
)

const (
	treeDegree = 32
	// rowBytes stands for the memory of a row beside its key and value.
	rowBytes  = 200
	lifeBytes = 4
)

// Usage is the memory that some entries take.
type Usage struct{ Live, WithTombstones int64 }

// index is what the table keeps beside its rows.
type index struct {
	ordered *btree.BTreeG[*row]
	brief   *btree.BTreeG[*row] // by the end of their lives
	usage   map[string]*Usage
}

func newIndex() index {
	return index{
		ordered: btree.NewG(treeDegree, func(a, b *row) bool { return a.Key < b.Key }),
		brief:   btree.NewG(treeDegree, func(a, b *row) bool { return a.end < b.end || (a.end == b.end && a.Key < b.Key) }),
		usage:   map[string]*Usage{},
	}
}

// Brief makes the value of a tombstone that has a life of its own, in place of
// ForgetAfter. It suits keys that come and go fast, and do no harm if they return.
func Brief(life time.Duration, data string) string {
	return string(binary.LittleEndian.AppendUint32(nil, uint32(life/time.Second))) + data
}

// BriefData returns what a brief tombstone carries, and "" for any other entry.
func BriefData(e Entry) string {
	if _, brief := briefLife(&e); brief {
		return e.Value[lifeBytes:]
	}
	return ""
}

func briefLife(e *Entry) (time.Duration, bool) {
	if !e.Deleted || len(e.Value) < lifeBytes {
		return 0, false
	}
	return time.Duration(binary.LittleEndian.Uint32([]byte(e.Value[:lifeBytes]))) * time.Second, true
}

// Usage is that of the keys which start with a name and a slash, given as "name/".
func (t *Table) Usage(prefix string) Usage {
	if u := t.usage[prefix]; u != nil {
		return *u
	}
	return Usage{}
}

func (t *Table) count(r *row, sign int64) {
	prefix := r.Key[:strings.IndexByte(r.Key, '/')+1]
	u := t.usage[prefix]
	if u == nil {
		u = new(Usage)
		t.usage[strings.Clone(prefix)] = u
	}
	bytes := sign * int64(rowBytes+len(r.Key)+len(r.Value))
	if u.WithTombstones += bytes; !r.Deleted {
		u.Live += bytes
	}
}

func (t *Table) store(r *row) {
	if old := t.rows[r.Key]; old != nil {
		t.count(old, -1)
		t.brief.Delete(old)
	}
	t.rows[r.Key] = r
	t.ordered.ReplaceOrInsert(r)
	t.count(r, +1)
	if life, brief := briefLife(&r.Entry); brief {
		r.end = r.stamp + life
		t.brief.ReplaceOrInsert(r)
	}
}

func (t *Table) drop(r *row) {
	delete(t.rows, r.Key)
	t.ordered.Delete(r)
	t.brief.Delete(r)
	t.count(r, -1)
}

// dropBrief leaves the file alone: on loading they have expired again.
func (t *Table) dropBrief() {
	now := t.cfg.Clock.Now()
	for r, ok := t.brief.Min(); ok && r.end <= now; r, ok = t.brief.Min() {
		t.drop(r)
	}
}

func (t *Table) inOrder(from string) iter.Seq[*row] {
	return func(yield func(*row) bool) { t.ordered.AscendGreaterOrEqual(&row{Entry: Entry{Key: from}}, yield) }
}

// Range visits by key the entries under a prefix, tombstones included, from a key on.
// The loop must not change the table.
func (t *Table) Range(prefix, from string) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		now := t.cfg.Clock.Now()
		for r := range t.inOrder(max(prefix, from)) {
			if !strings.HasPrefix(r.Key, prefix) || !yield(r.at(now)) {
				return
			}
		}
	}
}
