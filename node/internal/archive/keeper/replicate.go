package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
)

const maxTargets = 16

// target reads where a request wants a replica or a copy.
func (d *duty) target(c *call) (t archive.Target, err error) {
	k, m := d.k, d.k.mesh()
	t = archive.Target{As: c.Other, Follow: c.Follow, Fresh: true}
	if t.As != "" {
		if err := archive.CheckName(t.As); err != nil {
			return t, err
		}
	}
	switch p := m.named(c.Broker); {
	case p == nil && !strings.Contains(c.Broker, ":"):
		return t, m.errNoBroker(c.Broker)
	case p == nil:
		t.Address, t.As = c.Broker, cmp.Or(t.As, d.r.Manifest().Name)
		if _, _, err := k.cfg.Outside(c.Broker); err != nil {
			return t, wire.Errorf(wire.CodeBadRequest, "%v", err)
		}
	case p.Incarnation == k.cfg.Self.Incarnation && t.As == "":
		return t, wire.Errorf(wire.CodeBadRequest, "%s is the recording's home (name another broker, or give a copy a name of its own)", p.Name())
	default:
		t.Broker = p.Incarnation
	}
	return t, nil
}

// add returns the new target's sender, and the target that it has replaced, if any.
func (d *duty) add(t archive.Target) (s *sender, replaced *archive.Target, err error) {
	m, label := d.k.mesh(), d.k.label(d.k.mesh(), t)
	defer d.k.nudge()
	d.tending.Lock()
	defer d.tending.Unlock()
	err = d.r.Update(func(next *archive.Manifest) error {
		next.Dismissed = slices.DeleteFunc(next.Dismissed, func(id wire.Incarnation) bool { return id == t.Broker && t.As == "" })
		// The same mesh may be given again with another token.
		i := slices.IndexFunc(next.Targets, func(old archive.Target) bool {
			return old.Broker == t.Broker && old.As == t.As && d.k.label(m, old) == label
		})
		switch {
		case next.Leads() != nil:
		case i >= 0 && next.Targets[i].Follow && !t.Follow:
			return wire.Errorf(wire.CodeWrongState, "%s follows it already (unreplicate that first)", label)
		case i >= 0:
			replaced, t.InSync = new(next.Targets[i]), next.Targets[i].InSync
			next.Targets[i] = t
		case len(next.Targets) >= maxTargets:
			return wire.Errorf(wire.CodeBadRequest, "a recording can have %d replicas and copies", maxTargets)
		default:
			next.Targets = append(next.Targets, t)
		}
		return next.Leads()
	})
	if err != nil {
		return nil, nil, err
	}
	// A sender that was there begins again, and forgets what went wrong before. The target
	// is level only once it has said so anew, since it may first have files to mend.
	d.enlist()
	d.mu.Lock()
	s = d.senders[addressOf(t)]
	d.mu.Unlock()
	if s == nil {
		return nil, nil, errMoving
	}
	s.job.stop()
	s.trouble.set(nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	s.finished, s.revision = false, 0
	return s, replaced, nil
}

// drop takes targets off the manifest, and has the replicas among them deleted.
func drop(m *archive.Manifest, is func(archive.Target) bool) (dropped bool) {
	m.Targets = slices.DeleteFunc(m.Targets, func(t archive.Target) bool {
		if is(t) && t.As == "" {
			m.Dismissed = append(m.Dismissed, t.Broker)
		}
		dropped = dropped || is(t)
		return is(t)
	})
	return dropped
}

// undo takes back an add.
func (d *duty) undo(t archive.Target, replaced *archive.Target) error {
	return d.r.Update(func(m *archive.Manifest) error {
		switch now := find(m, addressOf(t)); {
		case now == nil || d.deposed():
			return archive.ErrUnchanged
		case replaced != nil:
			replaced.InSync = now.InSync
			*now = *replaced
		default:
			drop(m, func(other archive.Target) bool { return addressOf(other) == addressOf(t) })
		}
		return nil
	})
}

func (d *duty) replicate(ctx context.Context, c *call) error {
	t, err := d.target(c)
	if err != nil {
		return err
	}
	s, replaced, err := d.add(t)
	if err != nil {
		return err
	}
	if err = d.awaitTarget(ctx, s, true, c.conn.Report); err != nil && ctx.Err() == nil {
		err = errors.Join(err, d.undo(t, replaced))
	}
	return err
}

// awaitTarget returns once a target has all that there is now. If it is patient, it
// sits out a break that follows the first contact.
func (d *duty) awaitTarget(ctx context.Context, s *sender, patient bool, progress archive.Progress) error {
	goal, a := d.r.View(), s.address
	return poll(ctx, func() (bool, error) {
		v := d.r.View()
		d.mu.Lock()
		at, problem := s.standing, s.trouble.get()
		d.mu.Unlock()
		progress(min(max(at.position, goal.Start()), goal.Stop)-goal.Start(), goal.Stop-goal.Start())
		passing := errors.Is(problem, pipe.ErrBroken) || errors.Is(problem, wire.ErrUnavailable)
		now := find(v.Manifest, a)
		switch {
		case d.deposed() || v.Broken != nil:
			return false, cmp.Or(v.Broken, error(errMoving))
		case at.finished && (now == nil || now.Done):
			return true, at.refusal
		case now == nil:
			return false, wire.Errorf(wire.CodeWrongState, "it was unreplicated meanwhile")
		case problem != nil && (now.Fresh || !passing || !patient):
			return false, problem
		case now.As == "":
			return now.InSync && at.revision >= goal.Revision, nil
		}
		return now.Follow && v.State != archive.Stopped && at.revision >= goal.Revision && at.position >= goal.Stop, nil
	})
}

// unreplicate returns once a replica that is in reach has gone, so that one which is made
// next starts from nothing.
func (d *duty) unreplicate(ctx context.Context, to string) error {
	m := d.k.mesh()
	p := m.named(to)
	if p == nil && strings.Contains(to, ":") {
		to = d.k.label(m, archive.Target{Address: to})
	}
	err := d.r.Update(func(next *archive.Manifest) error {
		if !drop(next, func(t archive.Target) bool { return d.k.label(m, t) == to || p != nil && t.Broker == p.Incarnation }) {
			return wire.Errorf(wire.CodeWrongState, "%s is not replicated to %.80q", next.Name, to)
		}
		return next.Leads()
	})
	if err != nil || p == nil {
		return err
	}
	d.k.announce()
	ctx, cancel := context.WithTimeout(ctx, peerPatience)
	defer cancel()
	_ = poll(ctx, func() (bool, error) { // else it goes later
		m := d.k.mesh()
		return !m.linked(p.Incarnation) || !slices.ContainsFunc(m.listings[d.r.Manifest().ID], func(c claim) bool { return c.holder == p.Incarnation }), nil
	})
	return nil
}
