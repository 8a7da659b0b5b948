package keeper

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/archive/pipe"
	"github.com/aether/aether/node/internal/codec"
)

// Sink takes a mesh's recordings for a backup.
type Sink interface {
	// Piece takes an encoded archive.Piece, which is valid during the call.
	Piece(data []byte) error
	// Missing names a recording that no broker in reach has.
	Missing(name string) error
	// Idle says that a broker is alive, and has had nothing to send.
	Idle() error
}

// Backup fetches each recording from its home, or else from the replica that has the most.
func (k *Keeper) Backup(ctx context.Context, sink Sink) error {
	k.announce()
	for _, id := range slices.Sorted(maps.Keys(k.mesh().listings)) {
		m := k.mesh()
		l := m.listings[id]
		var best *claim
		for i := range l {
			if c := &l[i]; m.linked(c.holder) && (best == nil || best.Replica && c.Recording.StopPosition > best.Recording.StopPosition) {
				best = c
			}
		}
		var err error
		switch {
		case l == nil: // it has been deleted meanwhile
		case best == nil:
			err = sink.Missing(l[0].Recording.Name)
		default:
			err = k.fetch(ctx, best, sink)
		}
		if err != nil {
			return fmt.Errorf("recording %s: %w", l[0].Recording.Name, err)
		}
	}
	return nil
}

func (k *Keeper) fetch(ctx context.Context, from *claim, sink Sink) error {
	s, err := k.open(ctx, from.holder, pipe.Request{Op: pipe.Dump, Recording: from.Recording.ID, Local: true})
	if err != nil {
		return err
	}
	conn := pipe.New(s, peerPatience)
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	conn.OnBeat = func(pipe.Beat) { _ = sink.Idle() } // the next piece fails too
	for {
		switch f, err := conn.Receive(); f := f.(type) {
		case nil:
			return err
		case *pipe.Chunk:
			if err := sink.Piece(f.Data); err != nil {
				return err
			}
		case *pipe.End:
			return nil
		default:
			return pipe.Unexpected(f)
		}
	}
}

func (k *Keeper) dump(ctx context.Context, c *call) error {
	var buf []byte
	err := c.r.Dump(ctx, func(p *archive.Piece) error {
		head, tail := codec.Append(buf[:0], p)
		buf = append(head, tail...) //nolint:gocritic // head is buf
		return c.conn.Send(&pipe.Chunk{Data: buf})
	})
	if err != nil {
		return err
	}
	return c.conn.Send(&pipe.End{})
}
