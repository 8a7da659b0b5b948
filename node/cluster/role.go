package cluster

import (
	"math/rand/v2"
	"time"

	"github.com/hashicorp/raft"
)

// followRole starts and ends this member's reigns, and tells the service and
// the log of each change.
func (n *Node) followRole() {
	var told, logged Status
	tell := func(role Role, term uint64) {
		if role != told.Role || term != told.Term {
			told.Role, told.Term = role, term
			n.machine.look(func(*state) { n.machine.service.OnRoleChange(role, term) })
		}
	}
	for {
		changed := n.changed.wait()
		if n.machine.wasRemoved(n.self.id) {
			n.leave()
		}
		s := n.Status()
		n.uplink.keepOnlyTo(s.Leader)
		if leader, known := s.member(s.Leader); known && len(s.Members) > 1 && (s.Leader != logged.Leader || s.Term != logged.Term) {
			logged = s
			n.cfg.Logger.Info("the cluster has a leader", "event_type", "cluster_leader", "leader", leader.Name, "term", s.Term)
		}
		if s.Role == Leader {
			n.lead(s.Term, func() { tell(Leader, s.Term) })
		} else {
			tell(s.Role, s.Term)
		}
		if !pause(n.running, forever, changed) {
			if told.Role != Follower {
				tell(Follower, n.raft.CurrentTerm())
			}
			return
		}
	}
}

// watchLeader starts an election soon after the leader has been silent for too
// long. Raft looks so seldom that it can take three times as long.
func (n *Node) watchLeader() {
	silence := n.cfg.silence()
	for {
		changed, wait := n.changed.wait(), forever
		if n.raft.State() == raft.Follower && n.leader().id != "" {
			if wait = time.Until(n.raft.LastContact().Add(silence)); wait <= 0 {
				n.hasten()
			}
			// Members that campaigned at the same moment would split the vote.
			wait = max(wait, silence/50) + rand.N(silence/4)
		}
		if !pause(n.running, wait, changed) {
			return
		}
	}
}

const hastenBy = time.Millisecond

// hasten has a follower check on its leader at once, as Raft does whenever its
// timeout is lowered.
func (n *Node) hasten() {
	conf := n.raft.ReloadableConfig()
	for _, timeout := range []time.Duration{n.cfg.silence() + hastenBy, n.cfg.silence()} {
		conf.HeartbeatTimeout = timeout
		_ = n.raft.ReloadConfig(conf) // both values are valid
	}
}
