package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// maxMembers keeps a welcome small. Raft is slow long before.
const maxMembers = 32

// change is a change of the members or of the leader.
type change struct {
	do   func() error
	done chan error
}

// steward makes a reign's changes one at a time, so that each is judged on what
// the last one left.
func (r *reign) steward() {
	for {
		changed := r.n.changed.wait()
		var retry <-chan time.Time
		if r.keepOrder() != nil {
			retry = time.After(r.n.cfg.silence() / 4)
		}
		select {
		case c := <-r.changes:
			c.done <- c.do()
		case <-changed:
		case <-retry:
		case <-r.ctx.Done():
			return
		}
	}
}

// keepOrder records the leader's own name and address, and gives way to an
// appointed one.
func (r *reign) keepOrder() error {
	n := r.n
	if err := r.record(n.self, true); err != nil {
		return err
	}
	current := n.dir.identity().appointment
	if current.leader == "" {
		return nil
	}
	if appointee, _ := n.recorded(current.leader); appointee.id == "" {
		// A rescue has left the appointee behind.
		return n.learn(appointment{current.number + 1, n.self.id})
	}
	return r.transfer(current.leader)
}

func (r *reign) inTurn(ctx context.Context, do func() error) error {
	c := change{do, make(chan error, 1)}
	for queue := r.changes; ; queue = nil {
		select {
		case queue <- c:
		case err := <-c.done:
			return err
		case <-r.ctx.Done():
			return ErrNotLeader
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// await takes any failure of Raft's as a reason to ask the leader again.
func await(future raft.Future) error {
	if err := future.Error(); err != nil {
		return fmt.Errorf("%w: %w", ErrNotLeader, err)
	}
	return nil
}

// record adds a member or brings it up to date. It never takes a vote away.
func (r *reign) record(p peer, voter bool) error {
	known, votes := r.n.recorded(p.id)
	if known == p && (votes || !voter) {
		return nil
	}
	add := r.n.raft.AddNonvoter
	if voter {
		add = r.n.raft.AddVoter
	}
	if err := await(add(raft.ServerID(p.id), p.raftAddress(), 0, r.n.cfg.silence())); err != nil {
		return err
	}
	if voter && !votes {
		r.n.cfg.Logger.Info("a member has joined the cluster", "event_type", "cluster_member_added", "member", p.name, "address", p.address)
	}
	return nil
}

// join takes a member in without a vote, in the place of any that had its address.
func (r *reign) join(ctx context.Context, p peer) error {
	if err := checkAddresses(p.address); err != nil {
		return err
	}
	// An answer also proves that no other member is at that address any more.
	if _, err := r.n.greet(ctx, p, purposeGreet); err != nil {
		return refuse(codeRefused, "the leader, %v, cannot reach this member: %v (advertise an address that the others can dial)", r.n.self, err)
	}
	return r.inTurn(ctx, func() error {
		if r.n.machine.wasRemoved(p.id) {
			return errRemoved
		}
		// A known member may have swapped addresses with another.
		if known, _ := r.n.recorded(p.id); known.id != "" {
			return r.record(p, false)
		}
		for _, m := range r.n.members() {
			if m.Address == p.address {
				if err := r.remove(m.ID); err != nil {
					return err
				}
			}
		}
		if len(r.n.servers()) >= maxMembers {
			return refuse(codeRefused, "the cluster has its limit of %d members (remove one)", maxMembers)
		}
		return r.record(p, false)
	})
}

func (r *reign) promote(p peer) error {
	if known, _ := r.n.recorded(p.id); known.id == "" {
		return refuse(codeRefused, "%v is not a member", p)
	}
	return r.record(p, true)
}

func (r *reign) remove(id string) error {
	s := r.n.Status()
	gone, found := s.member(id)
	rest := slices.DeleteFunc(s.Members, func(m Member) bool { return m.ID == id })
	switch {
	case !found:
		return nil
	case !slices.ContainsFunc(rest, func(m Member) bool { return m.Voter }):
		return refuse(codeRefused, "%s is the only voter (add another member first)", gone.Name)
	case id == s.Appointed:
		return refuse(codeRefused, "%s is the appointed leader (appoint another first)", gone.Name)
	case !majority(r.n.rollCall(r.ctx, rest), inTouch):
		return cmp.Or(r.over(), refuse(codeRefused, "without %s too few voters would be in reach to go on (first start or remove those that are not)", gone.Name))
	case id == s.ID:
		return r.handOver()
	}
	if err := await(r.n.raft.RemoveServer(raft.ServerID(id), 0, r.n.cfg.silence())); err != nil {
		return err
	}
	r.n.cfg.Logger.Info("a member was removed from the cluster", "event_type", "cluster_member_removed", "member", gone.Name, "address", gone.Address)
	return nil
}

// handOver passes the lead to the voter that answered last.
func (r *reign) handOver() error {
	var heir string
	var latest uint64
	for _, m := range r.n.members() {
		if last := r.n.transport.lastAnswered(m.ID); m.Voter && m.ID != r.n.self.id && last.number >= latest {
			heir, latest = m.ID, last.number
		}
	}
	if heir == "" {
		return refuse(codeRefused, "there is no other voter to take over")
	}
	return r.transfer(heir)
}

// transfer succeeds only on the member that is to lead. Any other fails with
// ErrNotLeader, so that the caller asks whoever has won.
func (r *reign) transfer(id string) error {
	to, voter := r.n.recorded(id)
	switch {
	case id == r.n.self.id:
		return nil
	case !voter:
		return errUnfit(to)
	}
	// Raft takes no entry during a transfer, so none is begun to a member that is gone.
	if _, err := r.n.greet(r.ctx, to, purposeGreet); err != nil {
		return cmp.Or(r.over(), errUnfit(to))
	}
	if err := await(r.n.raft.LeadershipTransferToServer(raft.ServerID(id), to.raftAddress())); err != nil {
		return err
	}
	return ErrNotLeader
}

func errUnfit(p peer) error {
	return refuse(codeRefused, "%v is out of reach or still catching up (start it, or choose another member)", p)
}
