package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// greeting is what came of asking at one address. The welcome is nil if no
// member answered.
type greeting struct {
	*welcome
	asked peer
	err   error
}

// greetAll asks the members and the addresses at once, and leaves out this member.
func (n *Node) greetAll(ctx context.Context, members []Member, addresses []string) []greeting {
	var all []greeting
	for _, m := range members {
		if m.ID != n.self.id {
			all = append(all, greeting{asked: m.peer()})
		}
	}
	for _, address := range addresses {
		if address != "" && address != n.self.address && !slices.ContainsFunc(all, func(g greeting) bool { return g.asked.address == address }) {
			all = append(all, greeting{asked: peer{address: address}})
		}
	}
	var asking sync.WaitGroup
	for i := range all {
		asking.Go(func() { all[i].welcome, all[i].err = n.greet(ctx, all[i].asked, purposeGreet) })
	}
	asking.Wait()
	return slices.DeleteFunc(all, func(g greeting) bool { return g.welcome != nil && g.from.id == n.self.id })
}

// rollCall marks those members as in touch that answer now.
func (n *Node) rollCall(ctx context.Context, members []Member) []Member {
	greetings := n.greetAll(ctx, members, nil)
	for i, m := range members {
		members[i].InTouch = m.ID == n.self.id || slices.ContainsFunc(greetings, func(g greeting) bool { return g.err == nil && g.from.id == m.ID })
	}
	return members
}

// settle does the part of forming that Start waits for.
func (n *Node) settle(ctx context.Context) error {
	me := n.dir.identity()
	if me.cluster == "" {
		if n.cfg.WaitToBeAdded || slices.ContainsFunc(n.cfg.Peers, func(address string) bool { return address != n.self.address }) {
			return nil
		}
		return n.form(nil)
	}
	if n.cfg.AppointedLeader != "" && me.appointment.leader == "" {
		n.cfg.Logger.Warn("the cluster was founded with elections and keeps them, whoever is configured as its appointed leader", "event_type", "cluster_trouble")
	}
	switch {
	case n.sole():
		return foreign(n.greetAll(ctx, nil, n.cfg.Peers))
	case n.self.address == "":
		return errors.New("its cluster has other members, and it opens no port for them (give it an address to listen on, or rescue it to go on alone)")
	}
	return nil
}

func foreign(greetings []greeting) error {
	for _, g := range greetings {
		if codeOf(g.err) == codeForeign {
			return fmt.Errorf("this member has a cluster already, and a peer has another: %w (two clusters never merge: empty the data directory of the member that is to join, or correct the peers)", g.err)
		}
	}
	return nil
}

// form takes an empty member a step towards a cluster, and says what it waits for.
func (n *Node) form(greetings []greeting) error {
	var found *welcome
	var silent []string
	var joining *welcome
	for _, g := range greetings {
		switch {
		case g.err != nil:
			silent = append(silent, g.err.Error())
		case g.status.ClusterID == "":
		case len(g.status.Members) == 0:
			joining = g.welcome
		case found != nil && found.status.ClusterID != g.status.ClusterID:
			return fmt.Errorf("the peers %v and %v belong to different clusters (list the members of one)", found.from, g.from)
		default:
			found = g.welcome
		}
	}
	switch {
	case found != nil:
		return n.dir.update(func(i *identity) { i.cluster, i.appointment = found.status.ClusterID, found.appointment })
	case n.cfg.WaitToBeAdded:
		return fmt.Errorf("this member waits to be added (run `aether cluster add %s` at a member)", n.self.address)
	case len(silent) > 0:
		return fmt.Errorf("no peer in reach has a cluster, and a new one is founded only when all of them answer: %s (start them)", strings.Join(silent, "; "))
	case joining != nil:
		return fmt.Errorf("%v is joining a cluster of which no member is among the peers (add one, or restart that peer if the cluster is gone)", joining.from)
	}
	founder, err := n.chooseFounder(greetings)
	if n.founder.Store(&founder.id); err != nil {
		return err
	}
	// Members whose lists of peers differ could each be the first on their own.
	if founder != n.self || slices.ContainsFunc(greetings, func(g greeting) bool { return g.founder != n.self.id }) {
		return fmt.Errorf("%v is to found the cluster once all its peers agree (give each the same peers)", founder)
	}
	return n.found()
}

// chooseFounder gives every member that has the same peers the same answer.
func (n *Node) chooseFounder(greetings []greeting) (peer, error) {
	var fit []peer
	who := n.cfg.AppointedLeader
	for _, g := range append(greetings, greeting{welcome: &welcome{from: n.self}}) {
		if who == "" || who == g.from.name || who == g.from.address {
			fit = append(fit, g.from)
		}
	}
	if len(fit) == 0 {
		return peer{}, fmt.Errorf("the appointed leader %q is neither this member nor one of its peers (give the name or the advertised address of one)", who)
	}
	return slices.MinFunc(fit, func(a, b peer) int { return cmp.Compare(a.id, b.id) }), nil
}

// found makes a cluster of this member alone, which the others then join.
func (n *Node) found() error {
	err := n.dir.update(func(i *identity) {
		if i.cluster = newID(); n.cfg.AppointedLeader != "" {
			i.appointment = appointment{1, i.id}
		}
	})
	if err == nil {
		err = n.raft.BootstrapCluster(alone(n.self)).Error()
	}
	if err != nil {
		n.stop(fmt.Errorf("found a cluster: %w", err))
		return n.Err()
	}
	n.hasten()
	return nil
}

// join asks the leader that any peer knows to take this member in.
func (n *Node) join(ctx context.Context, greetings []greeting) error {
	err := errors.New("no member of the cluster is in reach (start one, or correct the peers)")
	for _, g := range greetings {
		if g.err != nil || g.status.ClusterID != n.dir.identity().cluster {
			continue
		}
		leader, known := g.status.member(g.status.Leader)
		if !known {
			if len(g.status.Members) > 0 {
				err = fmt.Errorf("cannot join, since %v says: %s", g.from, g.status.noLeader().Error())
			}
			continue
		}
		conn, w, err := n.dialMember(ctx, leader.peer(), purposeLeader)
		if err == nil {
			_, err = callOnce(ctx, conn, w, frame{op: opJoin})
		}
		if err != nil {
			return fmt.Errorf("cannot join: %s", err.Error())
		}
		return nil
	}
	return err
}
