package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/internal/orchestrator/plan"
	"github.com/aether/aether/internal/orchestrator/watch"
	"github.com/aether/aether/node/admin"
)

const (
	// callTimeout bounds a call in which a broker waits for its peers.
	callTimeout = 15 * time.Second
	// askPatience is how many poll timeouts a broker gets to answer a question
	// that is asked only once: a slow answer must not cost Path A.
	askPatience = 3
)

// perform carries out a task.
func (o *Orchestrator) perform(ctx context.Context, a plan.Action, p watch.Picture, term uint64) (result plan.Result, err error) {
	switch {
	case a.Verb.ForAgent():
		order := agent.Order{Verb: agent.Verb(a.Verb), Term: term, Spec: a.Spec, KeepData: a.KeepData}
		order.Spec.Name = a.Name
		var reply agent.Reply
		reply, err = o.watcher.Fleet.Order(ctx, a.Host, order)
		result.KeptIn = reply.KeptIn
	case a.Verb == plan.Search:
		result.Snapshots = o.search(ctx, p, a.Subject)
	default:
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		err = o.call(ctx, a, p, term)
	}
	return result, err
}

// call carries out a task that is one request to a broker.
func (o *Orchestrator) call(ctx context.Context, a plan.Action, p watch.Picture, term uint64) error {
	// Where any broker will do, chance keeps one bad one from blocking the task.
	broker := admin.New(p.Outside(a.Brokers[rand.IntN(len(a.Brokers))]), o.brokers)
	switch a.Verb {
	case plan.Recover:
		_, err := broker.Recover(ctx, a.Subject)
		return err
	case plan.Drain:
		return broker.Drain(ctx)
	case plan.Undrain:
		return broker.Undrain(ctx)
	case plan.Move:
		return unlessNotFound(broker.MoveClient(ctx, a.Name.String(), a.Subject))
	case plan.Unlist:
		if err := unlessNotFound(broker.RemoveMember(ctx, a.Subject)); err != nil {
			return err
		}
		return o.store.decide(ctx, term, plan.Command{Op: plan.OpUnlisted, Incarnation: a.Subject})
	case plan.Snapshot:
		round, err := broker.TakeSnapshot(ctx)
		if err == nil {
			err = covers(round, a.Brokers)
		}
		if err == nil {
			err = o.store.decide(ctx, term, plan.Command{Op: plan.OpSnapshotted, Generation: p.State.Generation})
		}
		return err
	}
	return fmt.Errorf("there is no task called %q", a.Verb)
}

func unlessNotFound(err error) error {
	if e, ok := errors.AsType[*admin.Error](err); ok && e.StatusCode == http.StatusNotFound {
		return nil
	}
	return err
}

// covers checks that a round left each of the brokers' parts with a peer.
func covers(round admin.Round, brokers []string) error {
	for _, addr := range brokers {
		if !slices.ContainsFunc(round.Members, func(m admin.RoundMember) bool { return m.Address == addr && len(m.Holders) > 0 }) {
			return fmt.Errorf("round %s left no peer with a snapshot of %s", round.SnapshotID, addr)
		}
	}
	return nil
}

// search collects the snapshots that peers hold of a dead broker. It renews
// their readings too, which the choice of path also rests on.
func (o *Orchestrator) search(ctx context.Context, p watch.Picture, dead string) []admin.Snapshot {
	return askBrokers(ctx, o, p, func(ctx context.Context, t watch.Target) []admin.Snapshot {
		held, err := admin.New(t.Addr, o.brokers).SnapshotOf(ctx, dead)
		o.watcher.Monitor.Poll(ctx, t, askPatience*o.cfg.PollTimeout)
		if err != nil {
			return nil
		}
		return []admin.Snapshot{held}
	})
}

// askBrokers puts a question to every broker that is not known to be silent.
func askBrokers[T any](ctx context.Context, o *Orchestrator, p watch.Picture, ask func(context.Context, watch.Target) []T) []T {
	ctx, cancel := context.WithTimeout(ctx, askPatience*o.cfg.PollTimeout)
	defer cancel()
	var mu sync.Mutex
	var all []T
	var asking sync.WaitGroup
	for t, r := range p.Brokers {
		if r.Failures < o.cfg.FailureThreshold {
			asking.Go(func() {
				answer := ask(ctx, t)
				mu.Lock()
				defer mu.Unlock()
				all = append(all, answer...)
			})
		}
	}
	asking.Wait()
	return all
}

func (o *Orchestrator) taskFailed(a plan.Action, err error) {
	switch a.Verb {
	case plan.Start, plan.Recover:
		// The command that follows from it tells the story.
	case plan.Snapshot, plan.Move, plan.Unlist:
		// These fail whenever a broker comes or goes, and are tried again.
		o.log.Debug("a task failed", "task", a.Verb, "error", err)
	default:
		o.log.Warn(fmt.Sprintf("cannot %s %s", a.Verb, a.Name), append(componentAttrs(a.Name), slog.Any("error", err))...)
	}
}
