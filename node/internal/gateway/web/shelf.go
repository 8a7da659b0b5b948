package web

import (
	"cmp"
	"encoding/hex"
	"slices"
	"time"

	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/table"
)

const (
	// A layer is a brief tombstone, so that it goes by itself.
	layerPrefix = "layer/"
	// A stream renews its layers, so that each id is good for a day.
	layerRenewal = time.Hour
	layerLife    = 24*time.Hour + 2*layerRenewal
	// shelfBytes is what all brokers' layers may take of the table, give or take those being written.
	shelfBytes = 32 << 20
	// evictionLife is enough for peers to hear of it. A layer that comes back does no harm.
	evictionLife     = 10 * time.Second
	evictionInterval = time.Second
	// maxLayers is out of any real base's reach, since each is over twice the size of the next.
	maxLayers = 64
)

// shelf keeps bases in the table. It is touched only in steps.
type shelf struct {
	host         *gateway.Host
	nextEviction time.Duration
}

func (n layerName) key() string { return layerPrefix + hex.EncodeToString(n[:]) }

// load returns the base with a name, if the table has all of it.
func (s *shelf) load(name layerName) (b base, found bool) {
	for name != (layerName{}) {
		l := layer{name: name, data: table.BriefData(s.host.Table.Get(name.key()))}
		if !l.wellFormed() || len(b) == maxLayers {
			return nil, false
		}
		b, name = append(b, l), l.beneath()
	}
	slices.Reverse(b)
	return b, true
}

// keep writes the layers that are missing or due for renewal, and reports whether there was room.
func (s *shelf) keep(b base) bool {
	for _, l := range b {
		stored := s.host.Table.Get(l.name.key())
		missing := table.BriefData(stored) == ""
		if missing && !s.makeRoom() {
			return false
		}
		if missing || stored.Age >= layerRenewal {
			s.write(stored, layerLife, l.data)
		}
	}
	return true
}

func (s *shelf) write(stored table.Entry, life time.Duration, data string) {
	s.host.Table.Merge(table.Entry{Key: stored.Key, Generation: s.host.Stamp(stored.Generation), Deleted: true, Value: table.Brief(life, data)})
}

func (s *shelf) makeRoom() bool {
	h := s.host
	full := func() bool { return h.Table.Usage(layerPrefix).WithTombstones >= shelfBytes }
	if full() && h.Now() >= s.nextEviction {
		s.nextEviction = h.Now() + evictionInterval
		for _, e := range surplus(h.Table.List(layerPrefix), shelfBytes/2) {
			s.write(e, evictionLife, "")
		}
	}
	return !full()
}

// surplus returns the layers that are left when the youngest have filled a budget, each
// with those that it rests on.
func surplus(entries []table.Entry, budgetBytes int) []table.Entry {
	const overheadBytes = 256 // of an entry in the table
	entries = slices.DeleteFunc(entries, func(e table.Entry) bool { return table.BriefData(e) == "" })
	slices.SortStableFunc(entries, func(a, b table.Entry) int { return cmp.Compare(a.Age, b.Age) })
	unclaimed := make(map[string]layer, len(entries))
	for _, e := range entries {
		unclaimed[e.Key] = layer{data: table.BriefData(e)}
	}
	for i := 0; i < len(entries) && budgetBytes > 0; i++ {
		key := entries[i].Key
		for l := unclaimed[key]; l.wellFormed(); l = unclaimed[key] {
			delete(unclaimed, key)
			key, budgetBytes = l.beneath().key(), budgetBytes-overheadBytes-len(l.data)
		}
	}
	return slices.DeleteFunc(entries, func(e table.Entry) bool { return unclaimed[e.Key].data == "" })
}
