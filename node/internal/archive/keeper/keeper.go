// Package keeper runs a broker's part of the archive: it records, answers or forwards
// requests, feeds replicas, and takes over or hands over recordings.
//
// The manifests are the truth. The table only says who holds what, so that any broker
// can find a home. It imports archive, engine and what is beneath them.
package keeper

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/env"
)

const (
	// pollInterval paces the operations that wait for something.
	pollInterval = 10 * time.Millisecond
	diskPatience = 10 * time.Second
)

// Config describes a keeper. Only Dir and Room may be left out.
type Config struct {
	Self wire.Member
	// Dir is nil for a broker that can hold no recording. Path is where it lies.
	Dir  disk.Dir
	Path string
	Room func() int64
	// Do runs a step of the broker's engine.
	Do func(step func(*engine.Engine))
	// Peers reaches the mesh's brokers. Outside reads another mesh's connection string.
	Peers       pipe.Access
	Outside     func(text string) (access pipe.Access, addresses []string, err error)
	Limits      wire.Limits
	ForgetAfter time.Duration
	Logger      *slog.Logger
}

// Keeper is safe for concurrent use.
type Keeper struct {
	cfg   Config
	store *archive.Store

	ctx    context.Context
	cancel context.CancelFunc
	wake   chan struct{}
	// clock leaves out spells in which the process was frozen.
	clock atomic.Int64
	// calls counts the operations that maxCalls bounds.
	calls atomic.Int32
	met   sync.Map
	// warnAt is for run alone.
	warnAt time.Duration

	catalog
	claims

	mu       sync.Mutex
	closed   bool
	running  sync.WaitGroup
	duties   map[tenancy]*duty
	sessions map[string]*session
}

// Open reads the recordings. Nothing runs before Start.
func Open(cfg Config) (k *Keeper, err error) {
	k = &Keeper{cfg: cfg, wake: make(chan struct{}, 1), duties: map[tenancy]*duty{}, sessions: map[string]*session{}}
	k.ctx, k.cancel = context.WithCancel(context.Background())
	k.stale.Store(true)
	dir := cfg.Dir
	if dir == nil {
		dir = disk.NewMemory()
	}
	k.store, err = archive.Open(archive.Config{Dir: dir, Logger: cfg.Logger, Random: nonZero, Room: cfg.Room, Changed: k.nudge})
	return k, err
}

func nonZero() uint64 { return rand.Uint64() | 1 }

// Start needs an engine that runs.
func (k *Keeper) Start() { k.spawn(k.run) }

// Close ends all operations, and closes the open segments of those that it is the home of.
func (k *Keeper) Close() error {
	k.mu.Lock()
	k.closed = true
	k.mu.Unlock()
	k.cancel()
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		k.running.Wait()
		k.sealAll()
	}()
	select {
	case <-stopped:
		return nil
	case <-time.After(diskPatience):
		return fmt.Errorf("the disk did not finish the archive's last writes in %v", diskPatience)
	}
}

func (k *Keeper) sealAll() {
	for _, r := range k.store.All() {
		if m := r.Manifest(); !m.Replica && m.State == archive.Active {
			_ = r.Seal(func(*archive.Manifest) error { return archive.ErrUnchanged }) // the next start does it otherwise
		}
	}
}

// enter counts a goroutine that Close must wait for, unless it is too late.
func (k *Keeper) enter() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.closed {
		k.running.Add(1)
	}
	return !k.closed
}

// job is a goroutine that can be stopped. A nil one is over.
type job struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (k *Keeper) spawn(run func(context.Context)) *job {
	if !k.enter() {
		return nil
	}
	ctx, cancel := context.WithCancel(k.ctx)
	j := &job{cancel, make(chan struct{})}
	go func() {
		defer k.running.Done()
		defer close(j.done)
		defer cancel()
		run(ctx)
	}()
	return j
}

func (j *job) over() bool {
	if j == nil {
		return true
	}
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

func (j *job) stop() {
	if j != nil {
		j.cancel()
		<-j.done
	}
}

// MeshChanged implements engine.Archive.
func (k *Keeper) MeshChanged() {
	k.stale.Store(true)
	k.nudge()
}

// Estate implements engine.Archive.
func (k *Keeper) Estate() (left, moving int) {
	for _, r := range k.store.All() {
		if m := r.Manifest(); !m.Replica || k.latest.Load().irreplaceable(m) {
			left++
		}
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, d := range k.duties {
		if d.moving.Load() {
			moving++
		}
	}
	return left, moving
}

// irreplaceable reports whether a replica may have what no home in reach has.
func (m *mesh) irreplaceable(replica *archive.Manifest) bool {
	return replica.Deposed || m == nil || !m.available(m.listings[replica.ID])
}

func (k *Keeper) nudge() {
	select {
	case k.wake <- struct{}{}:
	default:
	}
}

func (k *Keeper) now() time.Duration { return time.Duration(k.clock.Load()) }

// run sleeps for good while the broker holds no recording.
func (k *Keeper) run(ctx context.Context) {
	var watch env.Stopwatch
	orphaned := map[string]time.Duration{}
	for began := time.Now(); ; {
		k.clock.Store(int64(watch.Tick(time.Since(began))))
		var tick <-chan time.Time
		if held := k.store.All(); len(held) > 0 {
			tick = time.After(env.LongestRest)
		}
		if m := k.mesh(); m.Joined {
			k.reconcile(m, orphaned)
		}
		select {
		case <-k.wake:
		case <-tick:
		case <-ctx.Done():
			return
		}
	}
}

func (k *Keeper) reconcile(m *mesh, orphaned map[string]time.Duration) {
	for _, r := range k.store.All() {
		if err := k.assume(m, r, orphaned); err != nil {
			k.warn(r, err)
		}
	}
	k.mu.Lock()
	var ended []*duty
	for key, d := range k.duties {
		if k.store.Find(d.r.Manifest().ID) != d.r || d.deposed() {
			ended = append(ended, d)
			delete(k.duties, key)
		}
	}
	k.mu.Unlock()
	for _, d := range ended {
		d.end()
	}
	for _, r := range k.store.All() {
		if d := k.dutyOf(r); d != nil {
			if err := d.tend(m); err != nil {
				k.warn(r, err)
			}
		}
	}
	k.announce()
}

// warn logs a standing problem now and then.
func (k *Keeper) warn(r *archive.Recording, err error) {
	if now := k.now(); k.ctx.Err() == nil && now >= k.warnAt {
		k.warnAt = now + 10*time.Second
		k.cfg.Logger.Warn("a recording cannot be looked after", "event_type", "recording_problem", "recording", r.Manifest().Name, "error", err)
	}
}

func (k *Keeper) tell(eventType, message string, m *archive.Manifest, attrs ...any) {
	k.cfg.Logger.Info(message, append([]any{"event_type", eventType, "recording", m.Name}, attrs...)...)
}

// poll returns once check says that it is done, or fails.
func poll(ctx context.Context, check func() (done bool, err error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, pollInterval) {
		if done, err := check(); done || err != nil {
			return err
		}
		if !sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
