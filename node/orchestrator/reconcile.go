package orchestrator

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/aether/aether/node/orchestrator/internal/plan"
)

const (
	// passInterval is how late a back-off or a timeout may be noticed. Exits,
	// polls and commands wake the loop at once.
	passInterval = 250 * time.Millisecond
	// commitPause keeps a full disk from turning the loop into a spin.
	commitPause = time.Second
)

// reconcile is the one loop that acts. Commands are committed in it, in order.
// Tasks, which wait for other processes, run beside it.
func (o *Orchestrator) reconcile() {
	ticker := time.NewTicker(passInterval)
	defer ticker.Stop()
	for {
		wake := o.wake
		if err := o.pass(); err != nil && o.life.Err() == nil {
			o.log.Error("cannot record a decision, so it waits", "error", err, "error_kind", "unexpected_error")
			wake = nil
			ticker.Reset(commitPause)
		} else {
			ticker.Reset(passInterval)
		}
		o.passed.flash()
		select {
		case <-o.life.Done():
			return
		case <-wake:
		case <-ticker.C:
		}
	}
}

func (o *Orchestrator) pass() error {
	o.tracker.follow(o.store.state())
	p := o.look()
	o.monitor.watch(o.targets(p))
	o.metrics.observe(p)
	o.closeAudits(p)
	var errs []error
	for _, action := range plan.Decide(o.policy, p.state, p.world) {
		if action.Command == nil {
			o.dispatch(action, p)
		} else if _, err := o.store.commit(o.life, *action.Command); !errors.Is(err, ErrConflict) {
			// A conflict is a decision that a caller's command has overtaken.
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (o *Orchestrator) dispatch(action plan.Action, p picture) {
	ctx, finish := o.tracker.begin(o.life, action)
	o.workers.Go(func() {
		found, err := o.perform(ctx, action, p)
		if err != nil && ctx.Err() == nil {
			o.taskFailed(action, err)
		}
		if o.life.Err() == nil { // a task cut short by a stop has not failed
			finish(found, err)
			o.poke()
		}
	})
}

func (o *Orchestrator) poke() { signal(o.wake) }

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// await returns the first picture for which done is true.
func (o *Orchestrator) await(ctx context.Context, done func(picture) bool) (picture, error) {
	for {
		passed := o.passed.next()
		p := o.look()
		if done(p) {
			return p, nil
		}
		select {
		case <-passed:
		case <-ctx.Done():
			return p, ctx.Err()
		case <-o.life.Done():
			return p, fail(ErrUnavailable, "the orchestrator is stopping, and will go on with this when it starts again")
		}
	}
}

// beacon wakes any number of waiters. Its zero value is ready.
type beacon struct {
	mu sync.Mutex
	c  chan struct{}
}

// next is closed by the next flash.
func (b *beacon) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.c == nil {
		b.c = make(chan struct{})
	}
	return b.c
}

func (b *beacon) flash() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.c != nil {
		close(b.c)
		b.c = nil
	}
}
