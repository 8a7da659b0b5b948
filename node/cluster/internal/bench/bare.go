package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// bareCounter is counter as a raft.BatchingFSM. It takes no snapshot, which is
// to its advantage.
type bareCounter struct{ counter }

func (c *bareCounter) Apply(log *raft.Log) any { return c.OnMessage(nil, 0, log.Data) }

func (c *bareCounter) ApplyBatch(logs []*raft.Log) []any {
	replies := make([]any, len(logs))
	for i, log := range logs {
		replies[i] = c.Apply(log)
	}
	return replies
}

func (*bareCounter) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (*bareCounter) Restore(io.ReadCloser) error         { return errors.ErrUnsupported }

// bare is hashicorp/raft on Bolt and TCP, with its batching, pipelining and
// cache turned on.
type bare struct {
	nodes  []*raft.Raft
	stores []*raftboltdb.BoltStore
	leader *raft.Raft
}

func (b *bare) start(ctx context.Context, dir string) error {
	var voters raft.Configuration
	for i := range members {
		conf := raft.DefaultConfig()
		conf.LocalID, conf.Logger = raft.ServerID(fmt.Sprint("bare", i)), hclog.NewNullLogger()
		conf.BatchApplyCh, conf.NoLegacyTelemetry = true, true
		store, err := raftboltdb.NewBoltStore(filepath.Join(dir, string(conf.LocalID)))
		if err != nil {
			return err
		}
		b.stores = append(b.stores, store)
		cache, err := raft.NewLogCache(1024, store)
		if err != nil {
			return err
		}
		transport, err := raft.NewTCPTransportWithLogger("127.0.0.1:0", nil, 3, patience, conf.Logger)
		if err != nil {
			return err
		}
		node, err := raft.NewRaft(conf, new(bareCounter), cache, store, raft.NewDiscardSnapshotStore(), transport)
		if err != nil {
			return errors.Join(err, transport.Close())
		}
		b.nodes = append(b.nodes, node)
		voters.Servers = append(voters.Servers, raft.Server{ID: conf.LocalID, Address: transport.LocalAddr()})
	}
	if err := b.nodes[0].BootstrapCluster(voters).Error(); err != nil {
		return err
	}
	return await(ctx, "bare Raft has a leader", func() bool {
		i := slices.IndexFunc(b.nodes, func(r *raft.Raft) bool { return r.State() == raft.Leader })
		b.leader = b.nodes[max(i, 0)]
		return i >= 0
	})
}

func (b *bare) request(ctx context.Context, request []byte) ([]byte, error) {
	return nil, errors.Join(b.leader.Apply(request, 0).Error(), ctx.Err())
}

func (b *bare) close() {
	for _, node := range b.nodes {
		_ = node.Shutdown().Error() // it is always nil
	}
	for _, store := range b.stores {
		_ = store.Close() // it is about to be deleted
	}
}
