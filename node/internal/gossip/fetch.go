package gossip

import (
	"cmp"
	"slices"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/journal"
)

const (
	// pushGrace is how long the newest messages get to arrive by push, after a
	// peer has advertised them. A hole behind held messages gets none.
	pushGrace = 250 * time.Millisecond
	// A peer whose fetches bring nothing for a time is passed over. That time
	// doubles whenever it runs out, so a link that is only slow gets there.
	minFetchPatience, maxFetchPatience = 2 * time.Second, 2 * time.Minute

	// Fetches are granted their bytes in instalments, and only while the
	// journal has room, so that a slow disk slows the sender.
	fetchBudgetBytes = 2 << 20
	maxFetches       = 8
	// With several to a peer, a fresh hole need not wait behind a long backlog.
	maxFetchesPerPeer = 4
	maxSpansPerFetch  = 4096
)

// fetch is a request that this broker has made.
type fetch struct {
	id       uint64
	from     *peer
	spans    []frontier.Span
	progress time.Duration
	paused   bool // until the journal has room
	brought  bool
}

// reconsider keeps track of whether a publication needs repair.
func (g *Gossip) reconsider(t *topic, p *journal.Publication) {
	switch {
	case p.Settled(0) >= p.Top:
		g.lacking.Remove(t)
		t.doubts = nil
		return
	case !g.lacking.Has(t):
		g.lacking.Add(t)
		t.lackingAt, t.ripening, t.ripeningAt = g.now, p.Top, g.now
	}
	if p.Held.Reach(p.Floor) < p.Held.Last() {
		g.unplanned.Add(t)
	}
}

// Behind counts the messages that are known to exist, and that readers here
// would have to wait for.
func (g *Gossip) Behind() (count uint64) {
	for t := range g.lacking.All() {
		p := g.cfg.Journal.Find(t.id)
		count += p.Missing().Minus(p.Passed).Count()
	}
	return count
}

// due returns the missing sequences that push cannot be expected to bring, and
// those that it is too slow with. The second may be queued behind the pushes,
// so only another peer can help with them.
func (g *Gossip) due(t *topic, p *journal.Publication) (due, overdue frontier.Set) {
	missing := p.Missing().Minus(t.asked)
	if g.now-max(t.pushedAt, t.lackingAt) >= pushGrace {
		return missing, nil
	}
	tail := missing.Above(p.Held.Last())
	return missing.Minus(tail), tail.Minus(tail.Above(t.ripe))
}

func (g *Gossip) fetchesFrom(p *peer) (n int) {
	for _, f := range g.fetches {
		if f.from == p {
			n++
		}
	}
	return n
}

// sources lists the peers that can take another fetch, best first.
func (g *Gossip) sources() []*peer {
	cost := func(p *peer) int {
		if p.late {
			return maxFetches + g.fetchesFrom(p)
		}
		return g.fetchesFrom(p)
	}
	peers := slices.DeleteFunc(slices.Clone(g.peers), func(p *peer) bool { return g.fetchesFrom(p) >= maxFetchesPerPeer })
	slices.SortStableFunc(peers, func(a, b *peer) int { return cmp.Compare(cost(a), cost(b)) })
	return peers
}

func (g *Gossip) planFetches() {
	if (g.unplanned.Len() == 0 && len(g.fetches) == 0) || !g.cfg.Journal.HasRoom() {
		return
	}
	for _, f := range g.fetches {
		if f.paused {
			f.paused, f.progress = false, g.now
			f.from.Send(&wire.Fetch{Fetch: f.id, Budget: fetchBudgetBytes})
		}
	}
	var sources []*peer
	first := len(g.fetches)
	for t := range g.unplanned.Drain() { // what finds no slot now comes up again at the next tick
		p := g.cfg.Journal.Find(t.id)
		if p == nil || first == maxFetches {
			continue
		}
		due, overdue := g.due(t, p)
		if sources == nil && len(due)+len(overdue) > 0 {
			sources = g.sources()
		}
		if g.assign(t, due, sources, first); len(overdue) > 0 {
			g.assign(t, overdue, slices.DeleteFunc(slices.Clone(sources), func(p *peer) bool { return p == t.pusher }), first)
		}
	}
	for _, f := range g.fetches[first:] {
		f.from.Send(&wire.Fetch{Fetch: f.id, Budget: fetchBudgetBytes, Spans: f.spans})
	}
}

// assign adds due sequences to the unsent fetches, which start at index first.
func (g *Gossip) assign(t *topic, due frontier.Set, sources []*peer, first int) {
	for _, p := range sources {
		h := t.holdings[p]
		if h == nil || len(due) == 0 {
			continue
		}
		share := due.Intersect(offered(h))
		i := slices.IndexFunc(g.fetches[first:], func(f *fetch) bool { return f.from == p })
		if len(share) == 0 || (i < 0 && len(g.fetches) == maxFetches) {
			continue
		}
		if i < 0 {
			g.lastFetch++
			i, g.fetches = len(g.fetches)-first, append(g.fetches, &fetch{id: g.lastFetch, from: p, progress: g.now})
		}
		f := g.fetches[first+i]
		for _, r := range share[:min(len(share), maxSpansPerFetch-len(f.spans))] {
			f.spans = append(f.spans, frontier.Span{Publication: t.id, Range: r})
			t.asked.Add(r)
		}
		due = due.Minus(share)
	}
}

func (g *Gossip) findFetch(p *peer, id uint64) *fetch {
	for _, f := range g.fetches {
		if f.id == id && f.from == p {
			return f
		}
	}
	return nil
}

func (g *Gossip) repaired(p *peer, r *wire.Repair) {
	g.Repaired++
	for _, f := range g.fetches {
		if f.from == p { // the others are queued behind this one
			f.progress = g.now
		}
	}
	if f := g.findFetch(p, r.Fetch); f != nil {
		f.brought = g.store(r.Batch, r.Age) || f.brought
	} else if g.cfg.Journal.HasRoom() {
		g.store(r.Batch, r.Age)
	}
}

func (g *Gossip) fetched(p *peer, done *wire.Fetched) {
	switch f := g.findFetch(p, done.Fetch); {
	case f == nil:
	case done.More:
		f.paused = true
	default:
		p.patience = max(minFetchPatience, p.patience*3/4)
		g.endFetch(f)
	}
}

// endFetch asks again at once only after a fetch that brought something, so
// that a peer whose advertisement is out of date, or whose batches conflict
// with those held here, is not asked in a tight loop.
func (g *Gossip) endFetch(f *fetch) {
	g.fetches = slices.DeleteFunc(g.fetches, func(other *fetch) bool { return other == f })
	for _, span := range f.spans {
		if t := g.topics[span.Publication]; t != nil {
			if t.asked.Remove(span.Range); f.brought {
				g.unplanned.Add(t)
			}
		}
	}
}

func (g *Gossip) expireFetches() {
	for _, f := range slices.Clone(g.fetches) {
		if p := f.from; !f.paused && g.now-f.progress >= p.patience && g.offeredElsewhere(f) {
			p.Send(&wire.Fetch{Fetch: f.id})
			p.patience = min(2*p.patience, maxFetchPatience)
			g.markLate(p)
			g.endFetch(f)
		}
	}
}

func (g *Gossip) offeredElsewhere(f *fetch) bool {
	for _, span := range f.spans {
		for l, h := range g.Holdings(span.Publication) {
			if l != f.from.Link && offered(h).Overlaps(span.Range) {
				return true
			}
		}
	}
	return false
}
