package gateway

import (
	"slices"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
)

// A member's window covers both a write to its client and the round trip to the broker that
// runs its group. A larger one would only pile work on a member that has stopped reading.
const (
	// WriteWindow is the Window of a member whose client acknowledges nothing.
	WriteWindow = 8192
	windowBytes = 512 << 10
)

// ledger has the messages of queue groups that count as done once the connection has written them.
type ledger struct {
	sentBytes uint64
	unwritten []unwritten // oldest first
}

type unwritten struct {
	route       *Route
	publication frontier.ID
	seq         uint64
	// end is sentBytes just after it.
	end uint64
}

// Send queues bytes on the connection.
func (g *Guest) Send(head, tail []byte) {
	g.sentBytes += uint64(len(head) + len(tail))
	g.Stream.Send(head, tail)
}

// Settle says that a message which came by a Shared route is done with.
func (g *Guest) Settle(r *Route, publication frontier.ID, seq uint64) {
	g.settlement(r).Add(publication, seq)
}

// SettleOnceWritten is Settle for a message that has just been sent, and that the client will
// not acknowledge. If the guest ends while that is still queued, it goes to another member.
func (g *Guest) SettleOnceWritten(r *Route, publication frontier.ID, seq uint64) {
	if g.Queued() == 0 {
		g.Settle(r, publication, seq)
		return
	}
	r.unwritten++
	g.unwritten = append(g.unwritten, unwritten{r, publication, seq, g.sentBytes})
}

// Unwritten reports whether a queue group waits for the connection to write a message.
func (g *Guest) Unwritten() bool { return len(g.unwritten) > 0 }

func (g *Guest) settleWritten() {
	queued, n := uint64(g.Queued()), 0
	for ; n < len(g.unwritten) && g.unwritten[n].end+queued <= g.sentBytes; n++ {
		u := &g.unwritten[n]
		g.Settle(u.route, u.publication, u.seq)
		if u.route.unwritten--; u.route.unwritten == 0 && u.route.ended {
			g.leave(u.route, false)
		}
	}
	g.unwritten = slices.Delete(g.unwritten, 0, n)
}

// Resize changes the Window of a Shared route.
func (g *Guest) Resize(r *Route, window int) {
	s := g.settlement(r)
	s.Resize, s.Window = true, window
}

// settlement returns what a route's group will be told as the step ends.
func (g *Guest) settlement(r *Route) *wire.Settle {
	if r.settled == nil {
		r.settled = &wire.Settle{Member: r.member}
		g.host.Later(func() { g.sendSettled(r) })
	}
	return r.settled
}

func (g *Guest) sendSettled(r *Route) {
	if r.settled != nil {
		g.worker.Settle(r.settled)
		r.settled = nil
	}
}
