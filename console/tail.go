package console

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aether/aether/internal/view"
	"github.com/aether/aether/node/client"
)

const (
	maxTails       = 32
	maxTailEntries = 100
	maxTailPayload = 2 << 10
	maxTailHeaders = 8

	// A tail gets every message up to tailRate a second, and bursts of tailBurst.
	// A large one counts as several, since all of it has to be fetched.
	tailRate, tailBurst = 50, 200
	bytesPerMessage     = 64 << 10
	// floodTurn is the time between samples of floods, all tails together. It is
	// what bounds their cost to the mesh.
	floodTurn = time.Second
	// sampledFor is how long after a sample that was cut short a tail says so.
	sampledFor = 3 * time.Second

	retryInterval = time.Second
	// tailLinger keeps a tail going while its tab is hidden, and so has no stream.
	tailLinger = 15 * time.Minute
)

// tails holds one subscription for each filter that some page follows.
type tails struct {
	subscribe func(ctx context.Context, filter string) (*client.Subscription, error)

	mu       sync.Mutex
	byFilter map[string]*tail
	nextTurn time.Time
	serial   uint64
}

type tail struct {
	state view.Tail
	// cutAt is when it last gave its subscription up to a flood, or zero.
	cutAt     time.Time
	followers map[chan<- struct{}]bool
	// idle ends it, unless a follower comes first.
	idle *time.Timer
	stop context.CancelFunc
}

// follow starts the filter's tail if it can, and signals news of it until leave.
func (ts *tails) follow(filter string, news chan<- struct{}) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byFilter[filter]
	if t == nil {
		if client.ValidateFilter(filter) != nil || !ts.makeRoom() {
			return
		}
		ctx, stop := context.WithCancel(context.Background())
		t = &tail{followers: map[chan<- struct{}]bool{}, stop: stop}
		ts.byFilter[filter] = t
		go ts.run(ctx, filter, t)
	}
	if t.followers[news] = true; t.idle != nil {
		t.idle.Stop()
	}
}

func (ts *tails) leave(filter string, news chan<- struct{}) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byFilter[filter]
	if t == nil || !t.followers[news] {
		return
	}
	if delete(t.followers, news); len(t.followers) == 0 {
		t.idle = time.AfterFunc(tailLinger, func() {
			ts.mu.Lock()
			defer ts.mu.Unlock()
			ts.endIfIdle(filter, t)
		})
	}
}

func (ts *tails) endIfIdle(filter string, t *tail) {
	if len(t.followers) == 0 && ts.byFilter[filter] == t {
		t.stop()
		delete(ts.byFilter, filter)
	}
}

func (ts *tails) makeRoom() bool {
	if ts.byFilter == nil {
		ts.byFilter = map[string]*tail{}
	}
	for filter, t := range ts.byFilter {
		if len(ts.byFilter) >= maxTails {
			ts.endIfIdle(filter, t)
		}
	}
	return len(ts.byFilter) < maxTails
}

func (ts *tails) view(filter string) view.Tail {
	if err := client.ValidateFilter(filter); err != nil {
		return view.Tail{Problem: err.Error()}
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byFilter[filter]
	switch {
	case t == nil && len(ts.byFilter) >= maxTails:
		return view.Tail{Problem: fmt.Sprintf("the console follows its limit of %d filters: close a tail", maxTails)}
	case t == nil:
		return view.Tail{}
	}
	state := t.state
	state.Sampled = !t.cutAt.IsZero() && (!state.Listening || time.Since(t.cutAt) < sampledFor)
	return state
}

// change never alters the entries in place, since a page may be drawing them.
func (ts *tails) change(t *tail, change func(), entries ...view.TailEntry) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	change()
	for _, e := range entries {
		ts.serial++
		e.Number, e.At = ts.serial, time.Now()
		t.state.Entries = slices.Concat([]view.TailEntry{e}, t.state.Entries[:min(len(t.state.Entries), maxTailEntries-1)])
	}
	if t.cutAt.IsZero() || time.Since(t.cutAt) > sampledFor { // a flood can wait for the next second
		for news := range t.followers {
			select {
			case news <- struct{}{}:
			default:
			}
		}
	}
}

// run samples a flood by leaving it. To read it all and show a part would cost
// the mesh as much as any other subscriber.
func (ts *tails) run(ctx context.Context, filter string, t *tail) {
	allowance := allowance{left: tailBurst, at: time.Now()}
	for ctx.Err() == nil {
		subscription, err := ts.subscribe(ctx, filter)
		if err == nil {
			ts.change(t, func() {
				if t.state.Listening, t.state.Problem = true, ""; !t.cutAt.IsZero() && time.Since(t.cutAt) > floodTurn {
					t.cutAt = time.Now().Add(-floodTurn) // it has waited long for its turn, and may be cut again
				}
			})
			err = ts.read(ctx, subscription, t, &allowance)
			_ = subscription.Close() // it cannot fail
		}
		pause := retryInterval
		if err != nil {
			ts.change(t, func() {
				t.state.Listening, t.state.Problem, t.cutAt = false, err.Error(), time.Time{}
				ts.endIfIdle(filter, t)
			})
		} else {
			ts.change(t, func() {
				t.state.Listening, t.cutAt = false, time.Now()
				pause = max(time.Until(ts.nextTurn), 0) + floodTurn
				ts.nextTurn = t.cutAt.Add(pause)
				ts.endIfIdle(filter, t) // a flood is not worth lingering in
			}, view.TailEntry{Break: "Messages were skipped here"})
		}
		sleep(ctx, pause)
	}
}

// read returns nil once the allowance is spent.
func (ts *tails) read(ctx context.Context, subscription *client.Subscription, t *tail, a *allowance) error {
	for {
		m, err := subscription.Next(ctx)
		gap, isGap := errors.AsType[*client.GapError](err)
		switch {
		case err != nil && !isGap:
			return err
		case !a.spend(1+len(m.Payload)/bytesPerMessage, time.Now()):
			return nil
		case isGap:
			ts.change(t, func() {}, view.TailEntry{Break: "A " + gap.Error()})
		default:
			ts.change(t, func() {}, entryOf(m))
		}
	}
}

// entryOf copies what it keeps, which would otherwise hold on to a whole batch.
func entryOf(m client.Message) view.TailEntry {
	e := view.TailEntry{
		Subject: strings.Clone(m.Subject), ID: fmt.Sprintf("%s:%d", m.Publication, m.Sequence),
		Start: bytes.Clone(m.Payload[:min(len(m.Payload), maxTailPayload)]), Size: len(m.Payload),
	}
	for _, h := range m.Headers[:min(len(m.Headers), maxTailHeaders)] {
		e.Headers = append(e.Headers, [2]string{view.Short(h.Key, 40), view.Short(h.Value, 80)})
	}
	return e
}

// allowance is a token bucket that may be overdrawn once, so that a message of
// any size can be shown.
type allowance struct {
	left float64
	at   time.Time
}

func (a *allowance) spend(cost int, now time.Time) bool {
	if a.left, a.at = min(tailBurst, a.left+tailRate*now.Sub(a.at).Seconds()), now; a.left < 1 {
		return false
	}
	a.left -= float64(cost)
	return true
}
