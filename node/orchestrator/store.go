package orchestrator

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/node/cluster"
	"github.com/aether/aether/node/orchestrator/internal/plan"
)

// stateFormat covers the commands and the snapshots of plan.State.
const stateFormat = 1

type stored[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

func encode[T any](value T) ([]byte, error) {
	return json.Marshal(stored[T]{Format: stateFormat, Value: value})
}

func decode[T any](data []byte) (T, error) {
	var s stored[T]
	if err := json.Unmarshal(data, &s); err != nil {
		return s.Value, err
	}
	if s.Format != stateFormat {
		return s.Value, fmt.Errorf("it has format %d and this build reads %d (use the newer build that wrote it)", s.Format, stateFormat)
	}
	return s.Value, nil
}

// machine is plan.State as a cluster.Service. Each command yields a new
// state, so readers need no lock.
type machine struct {
	cluster.Base
	current atomic.Pointer[plan.State]
	// unreadable is the first command that could not be decoded.
	unreadable error
}

func (m *machine) OnStart(snapshot []byte) error {
	if snapshot == nil {
		m.current.Store(&plan.State{})
		return nil
	}
	return m.Restore(snapshot)
}

func (m *machine) OnMessage(step *cluster.Step, _ cluster.SessionID, command []byte) []byte {
	result := m.Apply(command)
	if m.unreadable != nil {
		step.Halt(m.unreadable)
	}
	return result
}

func (m *machine) OnSnapshot() ([]byte, error) { return m.Snapshot() }

func (m *machine) Apply(command []byte) []byte {
	cmd, err := decode[plan.Command](command)
	if err != nil {
		m.unreadable = err
		return nil
	}
	next := m.current.Load().Clone()
	outcome := next.Apply(cmd)
	m.current.Store(next)
	result, _ := encode(outcome) // commit reports a result that is missing
	return result
}

func (m *machine) Snapshot() ([]byte, error) { return encode(m.current.Load()) }

func (m *machine) Restore(snapshot []byte) error {
	state, err := decode[plan.State](snapshot)
	if err == nil {
		m.current.Store(&state)
	}
	return err
}

// store is the state on its Raft log.
type store struct {
	machine machine
	node    *cluster.Node
	// announce hears of new changes only, never of those that a start replays.
	announce func([]plan.Change)
	// order keeps announcements in the order of the log.
	order sync.Mutex
}

func openStore(ctx context.Context, cfg cluster.Config, announce func([]plan.Change)) (*store, error) {
	s := &store{announce: announce}
	var err error
	if s.node, err = cluster.Start(ctx, cfg, &s.machine); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *store) close() error { return s.node.Close() }

// state must not be changed.
func (s *store) state() *plan.State { return s.machine.current.Load() }

// commit returns a refusal as an error.
func (s *store) commit(ctx context.Context, cmd plan.Command) (plan.Outcome, error) {
	s.order.Lock()
	defer s.order.Unlock()
	if err := ctx.Err(); err != nil {
		return plan.Outcome{}, err
	}
	cmd.At = time.Now().UTC()
	command, err := encode(cmd)
	if err != nil {
		return plan.Outcome{}, err
	}
	// A command that is in the log must be announced, whoever has stopped waiting.
	result, err := s.node.Submit(context.WithoutCancel(ctx), command)
	if err != nil {
		return plan.Outcome{}, err
	}
	outcome, err := decode[plan.Outcome](result)
	if err != nil {
		return outcome, fmt.Errorf("read the outcome of %s: %w", cmd.Op, err)
	}
	if outcome.Refusal != nil {
		return outcome, refusalError(outcome.Refusal)
	}
	s.announce(outcome.Changes)
	return outcome, nil
}
