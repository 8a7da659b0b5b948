// When a follower's address changes, Raft copies its unchanged id over itself
// while another goroutine may read it, which the race detector reports.

//go:build !race

package cluster

import "testing"

func TestMembersThatMoveFindEachOther(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		a, b, c := r.members[0], r.members[1], r.members[2]
		a.submit("one")
		for _, m := range r.members {
			m.kill()
			m.cfg.Peers = nil
		}
		a.cfg.Listen, a.cfg.Name = "127.0.0.1:7100", "a 2"
		r.leader(a.start(), b.start())
		c.cfg.Listen = "127.0.0.1:7001"
		r.whole(a, b, c.start())
		c.has("one")
	})
}
