package keeper

import (
	"context"
	"errors"

	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/archive/pipe"
	"github.com/aether/aether/node/internal/wire"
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
	created := false
	if c.Replica {
		err = k.admitReplica(c)
	} else {
		created, err = k.admitCopy(c)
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
		err = k.pull(ctx, c)
	}
	if end(); created && errors.Is(err, wire.ErrDiskFull) {
		err = errors.Join(err, k.remove(c.r, false))
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return wire.Errorf(refusal.Reason, "at %s: %v", k.cfg.Self.Name(), err)
	}
	return err
}

func (k *Keeper) pull(ctx context.Context, c *call) error {
	r, puller := c.r, c.r.Pull(source{c.conn})
	for {
		err := puller.Step(ctx)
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
			err := r.Seal(func(m *archive.Manifest) error {
				if !c.Replica && m.State == archive.Copying {
					m.State = archive.Stopped
				}
				return nil
			})
			if err != nil {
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

func (k *Keeper) admitCopy(c *call) (created bool, err error) {
	if c.listing == nil {
		m, err := k.newManifest(c)
		if m.State, m.Source = archive.Copying, c.Source; !c.Force {
			return false, wire.Errorf(wire.CodeNoRecording, "the copy %s has been deleted", c.Recording)
		}
		if err == nil {
			c.r, err = k.store.Create(m)
		}
		return err == nil, err
	}
	switch {
	case c.listing[0].Recording.ID == c.Source:
		return false, wire.Errorf(wire.CodeBadRequest, "that is the recording's own mesh (for a replica name the broker, as in %s, and give a copy a name of its own)", k.cfg.Self.Name())
	case c.r == nil:
		return false, errMoving
	}
	return false, c.r.Update(func(m *archive.Manifest) error {
		switch {
		case m.Source != c.Source && !c.Force:
			return wire.Errorf(wire.CodeNoRecording, "the copy %s has been deleted", m.Name)
		case m.Source != c.Source:
			return wire.Errorf(wire.CodeExists, "there is already a recording called %s there, which is no copy of this one (give the copy another name)", m.Name)
		case m.State == archive.Stopped && c.Force:
			m.State = archive.Copying
			return m.Leads()
		case m.Require(archive.Copying) != nil:
			return m.Require(archive.Copying)
		}
		return archive.ErrUnchanged
	})
}
