package keeper

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/delivery"
	"github.com/aether/aether/node/internal/engine"
)

const (
	// windowBytes may wait for the disk. Beyond that, messages wait in the journal.
	windowBytes = 8 << 20
	// writeInterval spaces out a busy recording's syncs, which would else slow the journal's.
	writeInterval = 20 * time.Millisecond
	retryInterval = 500 * time.Millisecond
	// markInterval is how often progress through messages that did not match is stored.
	// Losing some only means reading that part of the journal again.
	markInterval = 30 * time.Second
)

// trouble is a standing problem, or none.
type trouble struct{ err atomic.Pointer[error] }

func (t *trouble) get() error {
	if err := t.err.Load(); err != nil {
		return *err
	}
	return nil
}

// set reports whether a problem has begun or ended.
func (t *trouble) set(err error) bool {
	before := t.get()
	t.err.Store(&err)
	return (before == nil) != (err == nil)
}

// recorder is the subscription of an active recording. Steps of the engine gather a
// group, while its own goroutine stores the one before.
type recorder struct {
	*job
	k       *Keeper
	r       *archive.Recording
	tenure  uint64
	sub     *delivery.Subscriber // touched only in steps
	signal  chan struct{}
	trouble trouble

	mu        sync.Mutex
	gathering *archive.Group
	cost      int
	unmarked  frontier.Frontier
	// rounds counts the groups that have been taken, and stored those on disk.
	rounds, stored uint64
}

// startRecorder takes up from the recording's own cursor, so nothing is recorded twice.
func (k *Keeper) startRecorder(r *archive.Recording, tenure uint64) *recorder {
	rec := &recorder{k: k, r: r, tenure: tenure, signal: make(chan struct{}, 1), gathering: new(archive.Group), unmarked: frontier.Frontier{}}
	place := r.Place()
	k.cfg.Do(func(e *engine.Engine) {
		rec.sub = e.Tap(rec, &wire.Subscribe{
			Interest: interest(r.Manifest().Filter), Credit: windowBytes, Start: wire.FromCursor, Cursor: place.Cursor, CursorAge: place.Age(),
		})
	})
	rec.job = k.spawn(func(ctx context.Context) { rec.run(ctx, place.Age()) })
	return rec
}

// HasRoom implements wire.Sink. Credit is the only bound.
func (*recorder) HasRoom() bool { return true }

// Send implements wire.Sink.
func (rec *recorder) Send(f wire.Frame) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	switch f := f.(type) {
	case *wire.Deliver:
		rec.gathering.AddBatch(f.Batch)
		rec.cost += f.Cost()
		delete(rec.unmarked, f.Batch.Publication())
	case *wire.Gap:
		rec.gathering.AddGap(*f)
		rec.cost += f.Cost()
		delete(rec.unmarked, f.Publication)
	case *wire.Progress:
		for id, seq := range f.Cursor {
			rec.unmarked[id] = seq
		}
		rec.cost += f.Cost()
	case *wire.Reject:
		rec.trouble.set(&f.Cause)
	}
	rec.wake()
}

func (rec *recorder) wake() {
	select {
	case rec.signal <- struct{}{}:
	default:
	}
}

// mark needs the lock.
func (rec *recorder) mark() {
	rec.gathering.AddMark(archive.Place{Cursor: rec.unmarked, Served: time.Now().UnixNano()})
	clear(rec.unmarked)
}

func (rec *recorder) run(ctx context.Context, age time.Duration) {
	defer rec.k.cfg.Do(func(*engine.Engine) { rec.sub.Close() })
	// It was refused, as after a limit has been lowered. A mark would pass that time off as served.
	if err := rec.trouble.get(); err != nil {
		rec.tellStalled(err)
		<-ctx.Done()
		return
	}
	// A mark also says that the cursor is still served, and so must not grow too old.
	renewal := rec.k.cfg.ForgetAfter / 4
	ticker := time.NewTicker(max(min(markInterval, renewal), pollInterval))
	defer ticker.Stop()
	group, markedAt := new(archive.Group), time.Now().Add(-age)
	for due := age >= renewal; ; due = false {
		if !due {
			select {
			case <-rec.signal:
			case <-ticker.C:
				due = true
			case <-ctx.Done():
				return
			}
		}
		began := time.Now()
		rec.mu.Lock()
		if due && (len(rec.unmarked) > 0 || time.Since(markedAt) >= renewal) {
			rec.mark()
			markedAt = began
		}
		if due && rec.gathering.Len() == 0 { // so that a burst's memory goes
			group, rec.gathering = new(archive.Group), new(archive.Group)
		}
		cost := rec.cost
		group, rec.gathering, rec.cost, rec.rounds = rec.gathering, group, 0, rec.rounds+1
		rec.mu.Unlock()
		if !rec.store(ctx, group) {
			return
		}
		rec.k.cfg.Do(func(*engine.Engine) { rec.sub.Credit(&wire.Credit{Amount: cost}) })
		if group.Reset(); cost < windowBytes/4 {
			sleep(ctx, writeInterval-time.Since(began))
		}
	}
}

// store tries for as long as the recording is active here.
func (rec *recorder) store(ctx context.Context, group *archive.Group) bool {
	for group.Len() > 0 {
		err := rec.r.Append(rec.tenure, group)
		if errors.Is(err, wire.ErrWrongState) || errors.Is(err, wire.ErrUnavailable) {
			return false
		}
		if changed := rec.trouble.set(err); err == nil {
			if changed {
				rec.k.tell("recording_resumed", "a recording goes on", rec.r.Manifest())
			}
			break
		} else if changed {
			rec.tellStalled(err)
		}
		if !sleep(ctx, retryInterval) {
			return false
		}
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	rec.stored = rec.rounds
	return true
}

func (rec *recorder) tellStalled(err error) {
	rec.k.cfg.Logger.Error("a recording cannot go on, and waits", "event_type", "recording_stalled", "recording", rec.r.Manifest().Name, "error", err)
}

func (rec *recorder) lag() (lag uint64) {
	rec.k.cfg.Do(func(*engine.Engine) {
		for _, registration := range rec.sub.Registrations() {
			lag += registration.Lag
		}
	})
	return lag
}

// catchUp returns once all that the broker knows of now is stored.
func (rec *recorder) catchUp(ctx context.Context) error {
	var goal frontier.Frontier
	var round uint64
	rec.k.cfg.Do(func(e *engine.Engine) { goal = e.Tops(filterOf(rec.r.Manifest().Filter)) })
	began := time.Now()
	return poll(ctx, func() (bool, error) {
		if round == 0 {
			rec.k.cfg.Do(func(*engine.Engine) { round = rec.markIfPast(goal) })
		}
		rec.mu.Lock()
		defer rec.mu.Unlock()
		switch err := rec.trouble.get(); {
		case round > 0 && rec.stored >= round:
			return true, nil
		case rec.over():
			return false, errMoving
		case err != nil && time.Since(began) > 2*retryInterval: // room may just have been made
			return false, fmt.Errorf("it cannot record what is left (stop --now does without that): %w", err)
		}
		return false, nil
	})
}

// markIfPast is a step. It returns the round that will store the subscription's
// cursor, or 0 if that has not reached a goal.
func (rec *recorder) markIfPast(goal frontier.Frontier) uint64 {
	cursor, reached := rec.sub.Reached(0, goal)
	if !reached {
		return 0
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for id, seq := range cursor {
		rec.unmarked[id] = seq
	}
	rec.mark()
	rec.wake()
	return rec.rounds + 1
}
