package keeper

import (
	"cmp"
	"context"
	"errors"

	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
)

// session is the filling of one replica or copy, over one connection.
type session struct{ job }

// beginSession ends the one before, whose connection may be dead without its knowing.
func (k *Keeper) beginSession(id string, cancel func()) (end func()) {
	s := &session{job{cancel, make(chan struct{})}}
	k.mu.Lock()
	before := k.sessions[id]
	k.sessions[id] = s
	k.mu.Unlock()
	if before != nil {
		before.stop()
	}
	return func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		if close(s.done); k.sessions[id] == s {
			delete(k.sessions, id)
		}
	}
}

func (k *Keeper) endSession(id string) { k.beginSession(id, func() {})() }

// hasMet reports whether a replica has been level with its home since the broker started.
func (k *Keeper) hasMet(id string) bool {
	_, met := k.met.Load(id)
	return met
}

func (k *Keeper) receiving(id string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sessions[id] != nil
}

// source is an archive.Source at the other end of a connection.
type source struct{ conn *pipe.Conn }

func (s source) Ask(ask *pipe.Ask) (*pipe.Outline, error) {
	if err := s.conn.Send(ask); err != nil {
		return nil, err
	}
	return pipe.Expect[*pipe.Outline](s.conn)
}

func (s source) Read(read *pipe.Read) ([]byte, error) {
	if err := s.conn.Send(read); err != nil {
		return nil, err
	}
	chunk, err := pipe.Expect[*pipe.Chunk](s.conn)
	if err != nil {
		return nil, err
	}
	return chunk.Data, nil
}

// receive takes a home's offer.
func (k *Keeper) receive(ctx context.Context, c *call) (err error) {
	var undo func() error
	if c.Replica {
		err = k.admitReplica(c)
	} else {
		undo, err = k.admitCopy(c)
	}
	if err != nil {
		return err
	}
	k.announce()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	end := k.beginSession(c.r.Manifest().ID, func() { cancel(); c.conn.Close() })
	c.conn.Patience = peerPatience
	if err = c.conn.Answer(struct{}{}); err == nil {
		err = k.pull(ctx, c, func() { undo = nil })
	}
	end()
	refusal, refused := errors.AsType[*wire.Error](err)
	if !refused {
		return err
	}
	if undo != nil && !errors.Is(err, wire.ErrUnavailable) {
		err = errors.Join(err, undo())
	}
	return wire.Errorf(refusal.Reason, "at %s: %v", k.cfg.Self.Name(), err)
}

// pull calls level each time that it has caught up.
func (k *Keeper) pull(ctx context.Context, c *call, level func()) error {
	r, puller := c.r, c.r.Pull(source{c.conn})
	puller.Mend = c.Force // a command or a drain has made this offer, and may delete the home's files next
	for {
		err := puller.Step(ctx)
		if puller.Theirs != nil {
			level()
			k.met.Store(puller.Theirs.ID, true)
		}
		if fork := puller.Forked; fork != nil {
			puller.Forked = nil
			k.tellFork(r, fork)
		}
		switch theirs := puller.Theirs; {
		case err != nil:
			return err
		case theirs == nil:
		case c.Replica && theirs.Heir == k.cfg.Self.Incarnation:
			return errors.Join(k.lead(r, theirs.Term), errMoving)
		case !c.Follow || !c.Replica && theirs.State == archive.Stopped:
			if err := r.Seal(endCopy); err != nil {
				return err
			}
			k.announce()
			last := puller.Ask()
			last.Finished = true
			return c.conn.Send(last)
		}
	}
}

func (k *Keeper) admitReplica(c *call) (err error) {
	home, _ := wire.ParseIncarnation(c.Broker)
	switch c.r = k.store.Find(c.Source); {
	case !c.node:
		return wire.Errorf(wire.CodeDenied, "only the mesh's own brokers may offer a replica")
	case k.mesh().buried[c.Source]:
		return wire.Errorf(wire.CodeNoRecording, "%s has been deleted", c.Recording)
	case c.r == nil:
		if err = k.checkRoom(); err == nil {
			c.r, err = k.store.Create(archive.Manifest{
				ID: c.Source, Name: c.Recording, Filter: c.Filter, SegmentBytes: c.SegmentBytes, Replica: true, Term: c.Term, Revision: c.Revision, Home: home,
			})
		}
		return err
	case outranks(c.r.Manifest().Term, c.r.Manifest().Home, c.Term, home):
		return wire.Errorf(wire.CodeUnavailable, "%s knows of a later home", k.cfg.Self.Name())
	}
	return k.stepDown(c.r, c.Term, home)
}

// admitCopy also returns how to take back what it has done, if it has done anything.
func (k *Keeper) admitCopy(c *call) (undo func() error, err error) {
	deleted := wire.Errorf(wire.CodeNoRecording, "the copy %s has been deleted", c.Recording)
	switch {
	case c.listing == nil && !c.Force:
		return nil, deleted
	case c.listing == nil:
		m, err := k.newManifest(c)
		if m.State, m.Source = archive.Copying, c.Source; err == nil {
			c.r, err = k.store.Create(m)
		}
		return func() error { return k.remove(c.r) }, err
	case c.listing[0].Recording.ID == c.Source:
		return nil, wire.Errorf(wire.CodeBadRequest, "that is the recording's own mesh (for a replica name the broker, as in %s, and give a copy a name of its own)", k.cfg.Self.Name())
	case c.r == nil:
		return nil, errMoving
	}
	err = c.r.Update(func(m *archive.Manifest) error {
		switch {
		case m.Source != c.Source && !c.Force:
			return deleted
		case m.Source != c.Source:
			return wire.Errorf(wire.CodeExists, "there is already a recording called %s there, which is no copy of this one (give the copy another name)", m.Name)
		case m.State == archive.Stopped && c.Force:
			m.State, undo = archive.Copying, func() error { return c.r.Seal(endCopy) }
			return m.Leads()
		}
		return cmp.Or(m.Require(archive.Copying), archive.ErrUnchanged)
	})
	return undo, err
}

func endCopy(m *archive.Manifest) error {
	if !m.Replica && m.State == archive.Copying {
		m.State = archive.Stopped
	}
	return nil
}
