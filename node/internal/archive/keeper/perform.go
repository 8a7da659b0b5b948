package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/engine"
)

// replayGrace is how long an operation waits for word that a replay has moved on or ended.
const replayGrace = time.Second

var errMoving = wire.Errorf(wire.CodeUnavailable, "it is moving to another broker (try again in a moment)")

// perform returns the result of any operation but a replay, or nil if it has none.
func (k *Keeper) perform(ctx context.Context, c *call) (any, error) {
	var err error
	switch homed := c.r != nil && k.dutyOf(c.r) != nil; {
	case c.Op == pipe.List && c.Local && c.node:
		return k.Homed(), nil
	case c.Op == pipe.List:
		return k.List(ctx, c.user, c.Filter)
	case c.Op == pipe.Receive:
		return nil, k.receive(ctx, c)
	case c.Op == pipe.Dump && c.r != nil:
		return nil, k.dump(ctx, c)
	case c.Op == pipe.Verify && c.Local && c.r != nil:
		return c.r.Verify(ctx, c.conn.Report)
	case c.Op == pipe.Delete:
		return c.listing[0].Recording, k.delete(ctx, c, homed)
	case c.Op == pipe.Get && !homed:
		return k.mesh().hearsay(c.listing), nil
	case c.Op == pipe.Record:
		c.r, err = k.record(ctx, c)
	case c.Op == pipe.Import:
		c.r, err = k.load(c)
	case c.Op == pipe.Move && c.Force:
		err = k.promote(c)
	case !homed:
		return nil, errMoving
	case c.Op == pipe.Get:
		return k.report(c, c.r)
	case c.Op == pipe.Verify:
		return k.verify(ctx, c)
	case c.Op == pipe.Move:
		return k.move(ctx, c)
	default:
		err = k.change(ctx, c)
	}
	if d := k.dutyOf(c.r); err == nil && d != nil {
		err = d.settle(ctx)
	}
	if err != nil {
		return nil, err
	}
	k.announce()
	k.tell("recording_changed", "archive "+string(c.Op), c.r.Manifest())
	return k.report(c, c.r)
}

func (k *Keeper) change(ctx context.Context, c *call) error {
	r, d := c.r, k.dutyOf(c.r)
	if needs := c.Op == pipe.Truncate || c.Op == pipe.Detach || c.Op == pipe.Purge; needs && c.Position == nil {
		return wire.Errorf(wire.CodeBadRequest, "%s needs a position", c.Op)
	} else if d == nil {
		return errMoving
	}
	if err := d.checkRival(); err != nil && c.Op != pipe.Unreplicate {
		return err
	}
	switch c.Op {
	case pipe.Stop:
		return d.stop(ctx, c.Force)
	case pipe.Extend:
		return d.extend()
	case pipe.Truncate:
		return afterReplays(ctx, func() error { return r.Truncate(ctx, *c.Position) })
	case pipe.Detach, pipe.Purge:
		return afterReplays(ctx, func() error {
			if err := d.checkCopies(*c.Position); err != nil {
				return err
			}
			return r.Detach(ctx, *c.Position, c.Op == pipe.Purge)
		})
	case pipe.DeleteDetached:
		return r.DeleteDetached(ctx)
	case pipe.Attach:
		return r.Attach(ctx, c.conn.Report)
	case pipe.Compress:
		return r.Compress(ctx, r.Manifest().Unpacked(), c.conn.Report)
	case pipe.Migrate:
		return k.migrate(ctx, c)
	case pipe.Replicate:
		return d.replicate(ctx, c)
	case pipe.Unreplicate:
		return d.unreplicate(ctx, c.Broker)
	default:
		return wire.Errorf(wire.CodeBadRequest, "the archive has no operation %.40q", c.Op)
	}
}

func afterReplays(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(replayGrace)
	return poll(ctx, func() (bool, error) {
		err := try()
		if errors.Is(err, archive.ErrReplaying) && time.Now().Before(deadline) {
			return false, nil
		}
		return true, err
	})
}

// neighbour finds the other recording of an operation that needs both on this broker.
func (k *Keeper) neighbour(ctx context.Context, name string) (*archive.Recording, error) {
	if err := archive.CheckName(name); err != nil {
		return nil, err
	}
	l, err := k.lookUp(ctx, name)
	if err != nil {
		return nil, err
	}
	r := k.store.Find(l[0].Recording.ID)
	if r == nil || r.Manifest().Replica {
		return nil, wire.Errorf(wire.CodeWrongState, "%s is on %s, and both must have one home (move it to %s first)", name, l[0].Recording.Home, k.cfg.Self.Name())
	}
	return r, nil
}

func (k *Keeper) migrate(ctx context.Context, c *call) error {
	onto, err := k.neighbour(ctx, c.Other)
	if d := k.dutyOf(onto); d != nil {
		err = d.checkRival()
	}
	if err == nil {
		err = afterReplays(ctx, func() error { return k.store.Migrate(ctx, c.r, onto) })
	}
	if err == nil {
		c.r = onto
	}
	return err
}

// delete leaves a tombstone, by which every broker that holds the recording removes it.
func (k *Keeper) delete(ctx context.Context, c *call, homed bool) error {
	if !homed && k.mesh().available(c.listing) {
		return errMoving
	}
	if m := k.mesh(); m.outnumbered() { // the tombstone would outlast whatever the other side has done
		if i := slices.IndexFunc(c.listing, func(other claim) bool { return !m.linked(other.holder) && !m.Removed[other.holder] }); i >= 0 {
			return wire.Errorf(wire.CodeUnavailable, "%s is cut off from most of the mesh, where %s may still be recording it (mend the network, or remove the brokers that are gone)",
				k.cfg.Self.Name(), m.name(c.listing[i].holder))
		}
	}
	if homed {
		if err := afterReplays(ctx, func() error { return cmp.Or(c.r.Manifest().Require(archive.Stopped), c.r.CheckUnread()) }); err != nil {
			return err
		}
	}
	saved := make(chan error, 1)
	k.cfg.Do(func(e *engine.Engine) {
		e.Bury(c.listing[0].Recording.ID)
		e.WhenSaved(func(err error) { saved <- err })
	})
	var err error
	select {
	case err = <-saved:
	case <-ctx.Done():
	}
	if c.r != nil { // even if the table found no room, since this makes some
		err = k.remove(c.r)
	}
	return err
}

func (k *Keeper) remove(r *archive.Recording) error {
	k.letGo(r)
	return k.store.Remove(r)
}

// letGo ends its contact with a source.
func (k *Keeper) letGo(r *archive.Recording) {
	k.endSession(r.Manifest().ID)
	k.met.Delete(r.Manifest().ID)
}
