package keeper

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/engine"
)

const (
	// takeoverDelay lets a home restart and stay the home. Each replica after the first
	// waits rankDelay longer.
	takeoverDelay = 3 * time.Second
	rankDelay     = time.Second
	// heirPatience is how long a recording stands still for a handover.
	heirPatience = 10 * time.Second
)

// outnumbered reports whether most of the roster is out of reach.
func (m *mesh) outnumbered() bool { return m.balance(0) < 0 }

func outranks(term uint64, home wire.Incarnation, otherTerm uint64, other wire.Incarnation) bool {
	return term > otherTerm || term == otherTerm && home > other
}

// quorate reports whether this broker reaches most of the roster, not counting a home.
// Of two sides of a split, at most one then takes over.
func (m *mesh) quorate(home wire.Incarnation) bool { return m.balance(home) > 0 }

// balance is how many more of the roster are in reach than not, without one broker.
func (m *mesh) balance(home wire.Incarnation) (balance int) {
	for _, p := range m.Brokers {
		switch {
		case p.Incarnation == home || m.Removed[p.Incarnation]:
		case p.Linked:
			balance++
		default:
			balance--
		}
	}
	return balance
}

// assume gives a recording the role that the table calls for. orphaned has the times
// since which replicas have been without their homes.
func (k *Keeper) assume(m *mesh, r *archive.Recording, orphaned map[string]time.Duration) error {
	manifest, self := r.Manifest(), k.cfg.Self.Incarnation
	home := m.listings[manifest.ID].home()
	since, wasOrphaned := orphaned[manifest.ID]
	delete(orphaned, manifest.ID)
	switch other := home != nil && home.holder != self; {
	case m.buried[manifest.ID]:
		return k.remove(r)
	case !manifest.Replica && other && outranks(home.Term, home.holder, manifest.Term, manifest.Home):
		return k.stepDown(r, home.Term, home.holder)
	case !manifest.Replica && manifest.Home != self: // it was restored, or the broker has lost its identity
		return r.Update(func(next *archive.Manifest) error {
			next.Term, next.Home = next.Term+1, self
			return nil
		})
	case !manifest.Replica || !other || home.Term < manifest.Term:
		return nil
	case slices.Contains(home.Dismissed, self) && (home.Term > manifest.Term || home.Revision >= manifest.Revision), m.Removed[self] && m.linked(home.holder):
		return k.giveUp(r)
	case m.linked(home.holder) || !slices.Contains(home.InSync, self) || home.Term != manifest.Term || !m.quorate(home.holder):
		return nil
	case !k.hasMet(manifest.ID) && !slices.ContainsFunc(m.Brokers, func(p engine.Peer) bool { return p.Linked && p.Incarnation != self }):
		return nil // all that says it is in sync is its own table, from before its start
	}
	if !wasOrphaned {
		since = k.now()
	}
	ahead := slices.DeleteFunc(slices.Clone(home.InSync), func(other wire.Incarnation) bool { return other <= self || !m.linked(other) })
	if orphaned[manifest.ID] = since; k.now()-since < takeoverDelay+time.Duration(len(ahead))*rankDelay {
		return nil
	}
	k.endSession(manifest.ID)
	return k.lead(r, home.Term)
}

// lead makes a replica the home, in a term above one.
func (k *Keeper) lead(r *archive.Recording, term uint64) error {
	self := k.cfg.Self.Incarnation
	err := r.Seal(func(m *archive.Manifest) error {
		if !m.Replica {
			return archive.ErrUnchanged
		}
		m.Targets = slices.DeleteFunc(m.Targets, func(t archive.Target) bool { return t.Broker == self && t.As == "" })
		if m.OutOfSync(); m.Heir == self && m.Leave {
			m.Dismissed = append(m.Dismissed, m.Home)
		} else if m.Home != self && find(m, address{broker: m.Home}) == nil {
			m.Targets = append(m.Targets, archive.Target{Broker: m.Home, Follow: true})
		}
		m.Term, m.Home, m.Heir, m.Leave, m.Replica, m.Deposed = max(term, m.Term)+1, self, 0, false, false, false
		return nil
	})
	if err == nil {
		k.announce()
		k.tell("recording_taken_over", "this broker is now a recording's home", r.Manifest(), "position", r.View().Stop)
	}
	return err
}

// stepDown makes a home the replica of a later one.
func (k *Keeper) stepDown(r *archive.Recording, term uint64, home wire.Incarnation) error {
	if r.Manifest().Replica {
		return nil
	}
	k.endSession(r.Manifest().ID)
	var led bool
	err := r.Update(func(m *archive.Manifest) error {
		if led = !m.Replica; !led {
			return archive.ErrUnchanged
		}
		m.Replica, m.Deposed = true, !m.Trusts(term, home)
		return nil
	})
	if err == nil && led {
		k.tell("recording_handed_over", "another broker is now a recording's home", r.Manifest(), "home", k.mesh().name(home))
	}
	return err
}

// giveUp deletes a replica that is no longer wanted. It does not wait for a backup of that,
// since the loop has other recordings to look after, and comes back.
func (k *Keeper) giveUp(r *archive.Recording) error {
	k.letGo(r)
	fork, err := k.store.GiveUp(r)
	if fork != nil {
		k.tellFork(r, fork)
	}
	return err
}

func (k *Keeper) tellFork(r *archive.Recording, fork *archive.Manifest) {
	k.announce()
	k.cfg.Logger.Warn("this broker has messages that a recording's home lacks, and keeps them as a recording of its own",
		"event_type", "recording_forked", "recording", r.Manifest().Name, "fork", fork.Name)
}

// promote is a takeover on an operator's word.
func (k *Keeper) promote(c *call) error {
	if c.r == nil {
		return wire.Errorf(wire.CodeWrongState, "%s has no replica of it", k.cfg.Self.Name())
	}
	k.endSession(c.r.Manifest().ID)
	var term uint64
	for _, claim := range c.listing {
		term = max(term, claim.Term)
	}
	return k.lead(c.r, term)
}

func (k *Keeper) move(ctx context.Context, c *call) (admin.Recording, error) {
	p, err := k.mesh().reachable(c.Broker)
	switch d := k.dutyOf(c.r); {
	case err != nil:
	case d == nil:
		err = errMoving
	case p.Incarnation == k.cfg.Self.Incarnation:
		return k.report(c, c.r)
	case !p.Fit:
		err = wire.Errorf(wire.CodeWrongState, "%s is draining, or its disk has a fault", p.Name())
	default:
		if err = d.checkRival(); err == nil {
			err = d.handOver(ctx, p.Incarnation, c.conn.Report)
		}
	}
	if err != nil {
		return admin.Recording{}, err
	}
	return ask[admin.Recording](ctx, k, p.Incarnation, pipe.Request{Op: pipe.Get, Recording: c.r.Manifest().ID})
}

// handOver brings a replica into sync, stands still, and names that its heir. It takes
// over once it has that manifest, and so all before it.
func (d *duty) handOver(ctx context.Context, heir wire.Incarnation, progress archive.Progress) (err error) {
	t := archive.Target{Broker: heir, Follow: true, Fresh: true}
	if err := d.checkDetached(heir); err != nil {
		return err
	}
	s, replaced, err := d.add(t)
	if err != nil {
		return err
	}
	if err = d.awaitTarget(ctx, s, false, progress); err == nil {
		err = d.pause(func(m *archive.Manifest) error {
			err := m.Leads()
			m.Heir, m.Leave = heir, replaced == nil || !replaced.Follow
			return err
		})
	}
	if err != nil {
		return errors.Join(err, d.undo(t, replaced))
	}
	return poll(ctx, func() (bool, error) {
		if d.r.Manifest().Heir == 0 && !d.deposed() {
			return false, wire.Errorf(wire.CodeUnavailable, "%s did not take over in %v", d.k.mesh().name(heir), heirPatience)
		}
		return d.deposed(), nil
	})
}

// checkDetached keeps a handover from leaving files behind that nothing then knows of.
func (d *duty) checkDetached(heir wire.Incarnation) error {
	m := d.r.Manifest()
	if t := find(m, address{broker: heir}); m.Detached == 0 || t != nil && t.Follow && !d.k.mesh().Leaving {
		return nil
	}
	files, err := d.k.store.Files()
	if holdsDetached(m, files) {
		return wire.Errorf(wire.CodeWrongState, "%s has detached files on %s, which would be left behind (move them away, or attach or delete them)", m.Name, d.k.cfg.Self.Name())
	}
	return err
}

func holdsDetached(m *archive.Manifest, files map[string]bool) bool {
	return slices.ContainsFunc(m.Segments[:m.Detached], func(s archive.Segment) bool { return files[s.File] })
}

func (d *duty) giveUpHeir(m *archive.Manifest) error {
	switch now := d.k.now(); {
	case m.Heir == 0:
		d.heirSince = 0
	case d.heirSince == 0:
		d.heirSince = now + 1
	case now-d.heirSince > heirPatience:
		return d.r.Update(func(m *archive.Manifest) error {
			m.Heir, m.Leave = 0, false
			return nil
		})
	}
	return nil
}

// leave moves the recording off a draining broker: to a following replica if there is one.
func (d *duty) leave(ctx context.Context) {
	defer d.trouble.set(nil)
	for refused := map[wire.Incarnation]bool{}; !d.deposed(); {
		err := error(wire.Errorf(wire.CodeUnavailable, "no broker with a disk is fit to take it"))
		if heir := d.heir(refused); heir != 0 {
			d.moving.Store(true)
			err = d.handOver(ctx, heir, func(_, _ uint64) {})
			d.moving.Store(false)
			refused[heir] = true
		} else {
			clear(refused)
		}
		if err == nil || ctx.Err() != nil {
			return
		}
		if len(refused) > 0 || d.trouble.get() == nil {
			d.trouble.set(wire.Errorf(wire.CodeUnavailable, "it cannot be moved off its draining home: %v", err))
		}
		sleep(ctx, retryInterval)
	}
}

func (d *duty) heir(refused map[wire.Incarnation]bool) wire.Incarnation {
	m, manifest := d.k.mesh(), *d.r.Manifest()
	for _, t := range manifest.Targets {
		if p := m.broker(t.Broker); t.As == "" && p != nil && p.Fit && !refused[t.Broker] {
			return t.Broker
		}
	}
	manifest.Targets = slices.Clone(manifest.Targets)
	for id := range refused {
		manifest.Targets = append(manifest.Targets, archive.Target{Broker: id})
	}
	if p := d.k.candidate(m, &manifest); p != nil {
		return p.Incarnation
	}
	return 0
}
