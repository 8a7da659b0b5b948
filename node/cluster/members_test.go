package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
)

func TestNobodyFoundsUntilAllPeersAnswer(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 3)
		for _, m := range r.members[:2] {
			m.start()
		}
		for _, m := range r.members[:2] {
			m.awaitTrouble("only when all of them answer")
			_, err := m.Submit(r.briefly(), nil)
			r.fails(err, ErrNoLeader, r.members[2].cfg.Listen)
		}
		r.members[2].start()
		r.whole(r.members...)
	})
}

func TestUnequalPeersFoundOneCluster(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 4)
		for _, m := range r.members[1:] {
			m.cfg.Peers = r.addresses()[:1]
		}
		r.start()
	})
}

func TestSingleNodeMovesAndGrows(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, a := soleMember(t)
		a.start().submit("one")
		a.kill()
		a.cfg.Listen = "127.0.0.1:7100"
		a.start()
		b := r.add().start()
		c := r.add()
		c.cfg.Peers, c.cfg.WaitToBeAdded = nil, true
		c.start().awaitTrouble("waits to be added")
		r.must(b.AddMember(r.ctx, c.Addr()))
		r.whole(a, b, c)
		a.kill()
		c.submit("two")
		b.has("one", "two")

		b.kill()
		b.cfg.Listen, b.cfg.Peers = "", nil
		r.fails(b.tryStart(), "opens no port")
	})
}

func TestWipedMemberTakesItsOldPlaceUnderANewID(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old := r.leader(r.members...)
		old.submit("one")
		before := old.Status()
		for _, m := range r.members {
			m.kill()
		}
		old.wipe().start().awaitTrouble("only when all of them answer")

		// With the wiped member's vote, one other would be a majority.
		rest := r.without(old)
		rest[0].start().awaitTrouble("a majority is needed")
		old.awaitTrouble("cannot join")
		time.Sleep(3 * testLeadership)
		if s := rest[0].Status(); s.Term > before.Term {
			t.Fatalf("the wiped member has voted: %+v", s)
		}
		rest[1].start()
		r.whole(r.members...)
		if after := old.Status(); after.ID == before.ID || after.ClusterID != before.ClusterID {
			t.Fatalf("%+v has become %+v", before, after)
		}
		old.has("one")
	})
}

func TestClustersRefuseEachOther(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 2)
		a, b := r.members[0], r.members[1]
		a.cfg.Peers, b.cfg.Peers = nil, nil
		r.fails(a.start().AddMember(r.ctx, b.start().Addr()), "belongs to the cluster "+b.Status().ClusterID)

		torn := r.add().start()
		torn.awaitTrouble("different clusters")
		torn.kill()

		b.kill()
		b.cfg.Peers = []string{a.Addr()}
		r.await("the start is refused", func() bool {
			b.kill()
			err := b.tryStart()
			if err != nil {
				r.fails(err, a.Status().ClusterID, b.Status().ClusterID, "empty the data directory")
			}
			return err != nil
		})
		a.kill()
		b.start()
		a.start()
		b.awaitTrouble("a peer has another")
	})
}

func TestRemovedMembersSaySoAndDisturbNobody(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 4)
		r.fails(r.members[0].RemoveMember(r.ctx, "z"), `"z"`, "the members are")
		leader := r.leader(r.members...)
		r.must(leader.RemoveMember(r.ctx, leader.cfg.Name))
		r.fails(leader.Err(), ErrRemoved)
		leader.kill()
		r.fails(leader.tryStart(), ErrRemoved, "empty data directory")
		r.fails(Rescue(leader.cfg.DataDir), ErrRemoved)

		rest := r.without(leader)
		r.whole(rest...)
		away, kept, last := rest[0], rest[1], rest[2]
		away.kill()
		r.await("it is missed", func() bool {
			m, _ := r.leader(kept, last).Status().member(away.self.id)
			return !m.InTouch
		})
		r.fails(last.RemoveMember(r.ctx, kept.cfg.Name), "too few voters")
		r.must(kept.RemoveMember(r.ctx, away.Addr()))
		away.start()
		r.await("it has learnt of it", func() bool { return errors.Is(away.Err(), ErrRemoved) })
		r.whole(kept, last)

		r.must(Admin{Members: []string{kept.Addr()}, Dial: r.net.Host("operator").Dial}.RemoveMember(r.ctx, kept.self.id))
		r.fails(last.RemoveMember(r.ctx, last.cfg.Name), "the only voter")
		last.submit("one")
	})
}

func TestAppointTransfersAnElectedLead(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		followers := r.without(r.leader(r.members...))
		r.must(followers[0].Appoint(r.ctx, followers[1].cfg.Name))
		if !followers[1].Status().Ready {
			t.Fatalf("the appointee has %+v", followers[1].Status())
		}
		followers[1].kill()
		next := r.leader(r.without(followers[1])...)
		r.fails(next.Appoint(r.ctx, followers[1].cfg.Name), "out of reach")
	})
}

func appointedRig(t *testing.T) (r *rig, a, b, c *member) {
	r = newRig(t, 3)
	for _, m := range r.members {
		m.cfg.AppointedLeader = "b"
	}
	if leader := r.start().leader(r.members...); leader.cfg.Name != "b" {
		t.Fatalf("%s leads", leader.cfg.Name)
	}
	return r, r.members[0], r.members[1], r.members[2]
}

func TestAppointedLeaderIsReplacedOnlyByCommand(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, a, b, c := appointedRig(t)
		a.submit("one")
		r.fails(a.RemoveMember(r.ctx, "b"), "appoint another first")
		b.kill()
		ctx, cancel := context.WithTimeout(r.ctx, 3*testLeadership)
		defer cancel()
		r.fails(a.Sync(ctx), ErrNoLeader)
		a.awaitTrouble("the appointed one, b at")
		r.fails(a.Appoint(r.ctx, "b"), "out of reach")

		r.must(Admin{Members: []string{b.Addr(), a.Addr()}, Dial: r.net.Host("operator").Dial}.Appoint(r.ctx, "c"))
		a.submit("two")
		// The old appointee has yet to hear of it, and all are still configured for it.
		a.kill()
		c.kill()
		b.start()
		c.start()
		r.await("c leads", func() bool { return r.leader(b, c) == c })
		a.start().has("one", "two")
		if _, roles, _ := b.diary.read(); slices.Contains(roles, Leader) || b.Status().Appointed != c.self.id {
			t.Fatalf("the old appointee has been %v, and has %+v", roles, b.Status())
		}
		r.must(c.Appoint(r.ctx, "a"))
		r.await("a leads", func() bool { return r.leader(a, b, c) == a })
	})
}

func TestAppointeeWithAStaleLogCatchesUpAndLeads(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, a, b, c := appointedRig(t)
		c.kill()
		b.submit("one")
		b.kill()
		r.must(c.start().Appoint(r.ctx, "c"))
		r.await("c leads", func() bool { return r.leader(a, c) == c })
		c.has("one")
	})
}

func TestRescueLetsOneOfTwoGoOn(t *testing.T) {
	t.Parallel()
	for _, appointed := range []string{"", "b"} {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t, 2)
			a, b := r.members[0], r.members[1]
			a.cfg.AppointedLeader, b.cfg.AppointedLeader = appointed, appointed
			r.start()
			a.submit("one")
			r.must(a.raft.Snapshot().Error())
			a.submit("two")
			b.kill()
			a.awaitTrouble("aether cluster rescue")
			r.fails(Rescue(a.cfg.DataDir), ErrLocked, "stop the member first")
			r.fails(Rescue(t.TempDir()), "give the data directory")
			a.kill()
			r.must(Rescue(a.cfg.DataDir))
			a.start().submit("three")

			b.start()
			r.await("the lost member is turned away", func() bool { return errors.Is(b.Err(), ErrRemoved) })
			r.whole(a, b.wipe().start())
			b.has("one", "two", "three")
		})
	}
}

// exitsAtOnce lets no bytes out of a member that has stopped.
type exitsAtOnce struct {
	network.Network
	member *member
}

func (e exitsAtOnce) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := e.Network.Dial(ctx, address)
	if err == nil && address == e.member.Addr() {
		conn = mortalConn{conn, e.member}
	}
	return conn, err
}

type mortalConn struct {
	net.Conn
	member *member
}

func (c mortalConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.member.Err() != nil {
		return 0, io.EOF
	}
	return n, err
}

func TestMemberThatExitsWhenRemovedCanBeAskedToRemoveItself(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		leader := r.leader(r.members...)
		for _, m := range []*member{r.without(leader)[0], leader} {
			r.must(Admin{Members: []string{m.Addr()}, Dial: exitsAtOnce{r.net.Host("operator"), m}.Dial}.RemoveMember(r.ctx, m.cfg.Name))
			r.await("it has stopped", func() bool { return errors.Is(m.Err(), ErrRemoved) })
		}
	})
}

func TestOfTwoAppointmentsAtOnceOneHolds(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, a, b, c := appointedRig(t)
		overtaken, err := a.spreadAppointment(r.ctx, Member{ID: a.self.id})
		r.must(err)
		r.must(c.Appoint(r.ctx, "c"))
		term := r.leader(a, b, c).Status().Term
		_, err = a.ask(r.ctx, frame{op: opAppoint, index: overtaken.number, body: []byte(a.self.id)})
		r.fails(err, "c at", "appointed since")
		if s := c.Status(); !s.Ready || s.Term != term {
			t.Fatalf("after term %d the appointee has %+v", term, s)
		}
	})
}

func TestSyncReturnsWhenTheVoterItWaitsForIsRemoved(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 2)
		leader := r.leader(r.members...)
		other := r.without(leader)[0]
		other.kill()
		synced := make(chan error, 1)
		go func() { synced <- leader.Sync(r.ctx) }()
		synctest.Wait()
		_, err := leader.ask(r.ctx, frame{op: opRemove, body: []byte(other.self.id)})
		r.must(err)
		r.must(<-synced)
	})
}
