package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aether/aether/internal/codec"
)

// upkeep is what keepUp remembers between its rounds.
type upkeep struct {
	*Node
	// foreign is what the last look at all peers found.
	foreign  error
	lookedAt time.Time
	// wellAt is when nothing was last amiss.
	wellAt time.Time
	logged string
	away   map[string]bool
}

// trouble is what the last round found amiss.
type trouble struct {
	text string
	// forLackOfLeader makes it void as soon as there is one.
	forLackOfLeader bool
}

// keepUp forms or joins the cluster, keeps this member's place in it true, and
// finds out who is in touch and why there is no leader.
func (n *Node) keepUp() {
	u := upkeep{Node: n, wellAt: time.Now(), away: map[string]bool{}}
	for {
		changed := n.changed.wait()
		n.transport.keepOnly(n.servers())
		ctx, cancel := context.WithTimeout(n.running, 2*n.cfg.LeadershipTimeout)
		u.report(cmp.Or(u.round(ctx), u.foreign))
		cancel()
		wait := n.cfg.silence() / 2
		switch s := n.Status(); {
		case s.Leader == "" && time.Since(u.wellAt) < n.cfg.LeadershipTimeout:
			wait = n.cfg.silence() / 10
		case s.Ready && len(s.Members) == 1 && len(n.cfg.Peers) == 0 && s.Trouble == "":
			wait = forever
		}
		if !pause(n.running, wait, changed) {
			return
		}
	}
}

func (u *upkeep) round(ctx context.Context) error {
	s := u.Status()
	if s.Leader == "" {
		return u.search(ctx, s)
	}
	u.standIn.Store(false)
	if time.Since(u.lookedAt) > 2*u.cfg.LeadershipTimeout {
		strangers := slices.DeleteFunc(slices.Clone(u.cfg.Peers), func(address string) bool {
			return slices.ContainsFunc(s.Members, func(m Member) bool { return m.Address == address && m.InTouch })
		})
		// A peer that is silent must not hold up the rest of the round for long.
		brief, cancel := context.WithTimeout(ctx, u.cfg.silence()/2)
		u.foreign, u.lookedAt = foreign(u.greetAll(brief, nil, strangers)), time.Now()
		cancel()
	}
	if s.Role == Leader {
		u.logAbsences(s)
		return nil
	}
	return u.follow(ctx)
}

// search is the round of a member without a leader.
func (u *upkeep) search(ctx context.Context, s Status) error {
	greetings := u.greetAll(ctx, s.Members, append([]string{*u.inviter.Load()}, u.cfg.Peers...))
	if s.ClusterID == "" {
		if err := u.form(greetings); err != nil {
			return err
		}
		u.report(nil)
	}
	greetings = append(greetings, u.greetAll(ctx, movedMembers(s, greetings), nil)...)
	u.considerStandingIn(greetings)
	if u.foreign = foreign(greetings); u.foreign != nil {
		return u.foreign
	}
	if me, _ := u.recorded(u.self.id); me.id == "" {
		return u.join(ctx, greetings)
	}
	if s = u.Status(); s.Leader == "" {
		return s.noLeader()
	}
	return nil
}

// movedMembers are those that others reach at an address that was not tried:
// they have moved or joined while this member was away.
func movedMembers(own Status, greetings []greeting) (moved []Member) {
	for _, g := range greetings {
		if g.err != nil || g.status.ClusterID != own.ClusterID {
			continue
		}
		for _, m := range g.status.Members {
			tried := slices.ContainsFunc(greetings, func(g greeting) bool {
				return g.asked.address == m.Address && (g.asked.id == "" || g.asked.id == m.ID)
			})
			if m.InTouch && !tried && !slices.ContainsFunc(moved, func(other Member) bool { return other.ID == m.ID }) {
				moved = append(moved, m)
			}
		}
	}
	return moved
}

func (u *upkeep) follow(ctx context.Context) error {
	// Failing to reach the leader is no news: either it passes, or Raft drops it.
	call := func(op operation) (frame, error) {
		answer, err := u.askOnce(ctx, frame{op: op})
		if errors.Is(err, ErrRemoved) {
			u.leave()
		}
		if retriable(err) || ctx.Err() != nil {
			return frame{}, nil
		}
		return answer, err
	}
	me, voter := u.recorded(u.self.id)
	if me != u.self {
		_, err := call(opJoin)
		return err
	}
	if !voter {
		if answer, _ := call(opSync); answer.index > 0 && u.machine.await(ctx, answer.index) == nil {
			if _, err := call(opPromote); err != nil {
				return err
			}
		}
	}
	var leaders codedStatus
	if answer, err := call(opStatus); err == nil && codec.Unmarshal(answer.body, &leaders) == nil {
		for _, m := range leaders.Members {
			if m.InTouch {
				u.contacts.heard(m.ID, m.Address)
			} else {
				u.contacts.lost(m.ID, u.contacts.addressOf(m.peer()))
			}
		}
	}
	return nil
}

// report logs trouble once it has outlasted an election.
func (u *upkeep) report(err error) {
	var text string
	if err == nil {
		u.wellAt, u.logged = time.Now(), ""
	} else if text = err.Error(); text != u.logged && time.Since(u.wellAt) > u.cfg.LeadershipTimeout && u.Err() == nil {
		u.logged = text
		u.cfg.Logger.Warn(text, "event_type", "cluster_trouble")
	}
	u.trouble.Store(&trouble{text, errors.Is(err, ErrNoLeader)})
}

func (u *upkeep) logAbsences(s Status) {
	away := map[string]bool{}
	for _, m := range s.Members {
		switch away[m.ID] = !m.InTouch; {
		case away[m.ID] && !u.away[m.ID]:
			u.cfg.Logger.Warn("a member of the cluster is out of reach", "event_type", "cluster_member_lost", "member", m.Name, "address", m.Address)
		case !away[m.ID] && u.away[m.ID]:
			u.cfg.Logger.Info("a member of the cluster is back in reach", "event_type", "cluster_member_back", "member", m.Name, "address", m.Address)
		}
	}
	u.away = away
}
