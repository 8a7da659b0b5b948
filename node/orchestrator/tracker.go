package orchestrator

import (
	"context"
	"sync"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/agent"
	"github.com/aether/aether/node/orchestrator/internal/plan"
)

// tracker is the reconcile loop's short memory: how long each component has
// had its revision, and how its tasks went.
type tracker struct {
	mu sync.Mutex
	// tracks has the zero name for the tasks of the whole mesh.
	tracks             map[agent.Name]*track
	snapshotGeneration uint64
	// managed keeps removed incarnations too, which rosters list for a moment longer.
	managed map[string]bool
}

type track struct {
	revision uint64
	since    time.Time
	// cancel is set while a task is under way.
	cancel  context.CancelFunc
	last    plan.Result
	endedAt time.Time
}

func newTracker() *tracker {
	return &tracker{tracks: map[agent.Name]*track{{}: {}}, managed: map[string]bool{}}
}

// follow catches up with the state. A task whose reason has passed is cancelled.
func (k *tracker) follow(state *plan.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for name, t := range k.tracks {
		if name != (agent.Name{}) && t.cancel == nil && state.Find(name) == nil {
			delete(k.tracks, name)
		}
	}
	for _, c := range state.Components {
		t := k.tracks[c.Name]
		if t == nil {
			t = &track{}
			k.tracks[c.Name] = t
		}
		if t.revision != c.Revision {
			*t = track{revision: c.Revision, since: time.Now(), cancel: t.cancel}
			if t.cancel != nil {
				t.cancel()
			}
		}
		if c.Incarnation != "" {
			k.managed[c.Incarnation] = true
		}
	}
	for _, incarnation := range state.Retired {
		k.managed[incarnation] = true
	}
}

func (k *tracker) wasManaged(incarnation string) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.managed[incarnation]
}

func (k *tracker) world(state *plan.State) plan.World {
	k.mu.Lock()
	defer k.mu.Unlock()
	w := plan.World{
		Components:         make(map[agent.Name]plan.Seen, len(state.Components)),
		Mesh:               k.tracks[agent.Name{}].progress(),
		SnapshotGeneration: k.snapshotGeneration,
	}
	for _, c := range state.Components {
		// One that changed since follow gets no task before the next pass.
		seen := plan.Seen{Progress: plan.Progress{Busy: true}}
		if t := k.tracks[c.Name]; t != nil && t.revision == c.Revision {
			seen = plan.Seen{Progress: t.progress(), Age: time.Since(t.since)}
		}
		w.Components[c.Name] = seen
	}
	return w
}

func (t *track) progress() plan.Progress {
	p := plan.Progress{Busy: t.cancel != nil, Last: t.last}
	p.Last.Age = time.Since(t.endedAt)
	return p
}

// begin marks a task as under way, and returns the function that ends it.
func (k *tracker) begin(ctx context.Context, a plan.Action) (context.Context, func([]admin.Snapshot, error)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	t := k.tracks[a.Name]
	revision := t.revision
	ctx, t.cancel = context.WithCancel(ctx)
	return ctx, func(found []admin.Snapshot, err error) {
		k.mu.Lock()
		defer k.mu.Unlock()
		t.cancel()
		t.cancel = nil
		if t.revision != revision {
			return
		}
		result := plan.Result{Verb: a.Verb, Snapshots: found}
		if err != nil {
			result.Error, result.Failures = err.Error(), 1
			if t.last.Verb == a.Verb {
				result.Failures += t.last.Failures
			}
		}
		t.last, t.endedAt = result, time.Now()
	}
}

func (k *tracker) snapshotTaken(generation uint64) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.snapshotGeneration = generation
}
