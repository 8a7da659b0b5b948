package archive

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"sync"

	"github.com/aether/aether/internal/wire"
)

// Recording is one of a store's. Its locks are taken in the order of its fields.
type Recording struct {
	store *Store
	id    string

	// upkeep is held by whoever removes or replaces closed segments, or needs them to
	// stay. That can take long, and does not hold up appends.
	upkeep chan struct{}
	// work is held for each write.
	work sync.Mutex
	// parts are the files that a Puller has begun to fetch.
	parts map[string]bool
	buf   []byte

	// To change the rest takes both work and mu, but for held and readers.
	mu       sync.Mutex
	manifest *Manifest
	tail     *tail // nil unless a segment is open
	broken   error
	tenure   uint64
	held     uint64
	readers  map[*Reader]bool
	changed  chan struct{}
}

func (s *Store) newRecording(m *Manifest) *Recording {
	return &Recording{
		store: s, id: m.ID, upkeep: make(chan struct{}, 1), parts: map[string]bool{},
		manifest: m, held: math.MaxUint64, readers: map[*Reader]bool{}, changed: make(chan struct{}),
	}
}

// View is a recording at one moment. All of it is synced.
type View struct {
	*Manifest
	// Tail is the open segment as far as it goes, or the zero value.
	Tail Segment
	// Stop is the position after the last message.
	Stop    uint64
	Readers int
	// Tenure rises whenever this broker stops being the home. What was learnt of the
	// recording in one tenure does not hold in the next.
	Tenure uint64
	// Broken says why it cannot be changed, if so.
	Broken error
	// Changed is closed once there is a newer view.
	Changed <-chan struct{}

	points []point // of the tail
	held   uint64
}

// View describes the recording.
func (r *Recording) View() View {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.view()
}

// settled waits out any commit, which moves files before a view shows that.
func (r *Recording) settled() View {
	r.work.Lock()
	defer r.work.Unlock()
	return r.View()
}

func (r *Recording) view() View {
	v := View{Manifest: r.manifest, Stop: r.manifest.End, Readers: len(r.readers), Tenure: r.tenure, Broken: r.broken, Changed: r.changed, held: r.held}
	if r.tail != nil {
		v.Tail, v.Stop, v.points = r.tail.Segment, r.tail.End, r.tail.points
	}
	return v
}

// segment counts the open one after the closed ones.
func (v *View) segment(i int) (s Segment, ok bool) {
	if i < len(v.Segments) {
		return v.Segments[i], true
	}
	return v.Tail, i == len(v.Segments) && v.Tail.File != ""
}

// Live lists the attached segments and the open one.
func (v *View) Live() (segments []Segment) {
	for i := v.Detached; ; i++ {
		s, ok := v.segment(i)
		if !ok {
			return segments
		}
		segments = append(segments, s)
	}
}

// Manifest is the present one.
func (r *Recording) Manifest() *Manifest { return r.View().Manifest }

// Place is the cursor after its last message, and the caller's to keep.
func (r *Recording) Place() Place {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.place()
}

func (r *Recording) place() Place {
	if r.tail != nil {
		return r.tail.clone()
	}
	return r.manifest.Place.clone()
}

// Hold keeps readers from going past a position.
func (r *Recording) Hold(position uint64) {
	if r.View().held != position {
		r.update(func() { r.held = position })
	}
}

func (r *Recording) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	close(r.changed)
	r.changed = make(chan struct{})
}

// commit stores the next manifest, with the tail that goes with it. It needs work.
func (r *Recording) commit(next *Manifest, t *tail) error {
	if r.broken != nil {
		return r.broken
	}
	if next.Open = (Segment{}); t != nil {
		next.Open = Segment{File: t.File, Tag: t.Tag, Version: t.Version, First: t.First, End: t.First}
	}
	if !next.Replica {
		next.Revision++
	}
	err := r.store.save(next)
	switch {
	case err == nil:
		r.update(func() {
			if next.Replica && !r.manifest.Replica {
				r.tenure++
			}
			r.manifest, r.tail = next, t
		})
		r.store.changed()
	case errors.Is(err, errUnsure):
		r.update(func() { r.broken = err })
	}
	return err
}

// ErrUnchanged, from a change that was given to Update, saves the write.
var ErrUnchanged = errors.New("there is nothing to change")

// Update changes anything in the manifest but its segments.
func (r *Recording) Update(change func(*Manifest) error) error {
	r.work.Lock()
	defer r.work.Unlock()
	next := r.manifest.clone()
	if err := change(next); errors.Is(err, ErrUnchanged) {
		return nil
	} else if err != nil {
		return err
	}
	return r.commit(next, r.tail)
}

// lockUpkeep waits for its turn while ctx lasts.
func (r *Recording) lockUpkeep(ctx context.Context) (unlock func(), err error) {
	select {
	case r.upkeep <- struct{}{}:
		return func() { <-r.upkeep }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// lock takes both upkeep and work, of recordings in the order of their ids. It takes no
// work before it has every upkeep, since the wait for that can be as long as a backup.
func lock(ctx context.Context, recordings ...*Recording) (unlock func(), err error) {
	var held []func()
	unlock = func() {
		for _, release := range slices.Backward(held) {
			release()
		}
	}
	slices.SortFunc(recordings, func(a, b *Recording) int { return cmp.Compare(a.id, b.id) })
	for _, r := range recordings {
		release, err := r.lockUpkeep(ctx)
		if err != nil {
			unlock()
			return nil, err
		}
		held = append(held, release)
	}
	for _, r := range recordings {
		r.work.Lock()
		held = append(held, r.work.Unlock)
	}
	return unlock, nil
}

var errMoving = wire.Errorf(wire.CodeUnavailable, "it is moving to another broker (try again in a moment)")

// Leads says why this broker may not change the recording now, if so.
func (m *Manifest) Leads() error {
	if m.Replica || m.Heir != 0 {
		return errMoving
	}
	return nil
}

// Require says why the recording is not in a state, or not this broker's to change.
func (m *Manifest) Require(state State) error {
	words := [...]string{Stopped: "stopped", Active: "active", Copying: "being copied"}
	switch {
	case m.Leads() != nil || m.State == state:
		return m.Leads()
	case state == Stopped:
		return wire.Errorf(wire.CodeWrongState, "%s is %s, and must be stopped first", m.Name, words[m.State])
	}
	return wire.Errorf(wire.CodeWrongState, "%s is %s, not %s", m.Name, words[m.State], words[state])
}

func (v *View) checkPosition(position uint64) error {
	if start := v.Start(); position < start || position > v.Stop {
		hint := ""
		if position < start && v.Detached > 0 && position >= v.Segments[0].First {
			hint = " (that part is detached: bring its files back and attach them)"
		}
		return wire.Errorf(wire.CodeOutOfRange, "position %d is out of range: %s runs from %d to %d%s", position, v.Name, start, v.Stop, hint)
	}
	return nil
}

// Progress hears how many bytes of an operation are done.
type Progress func(done, total uint64)

func totalBytes(segments []Segment) (total uint64) {
	for _, s := range segments {
		total += uint64(s.Bytes)
	}
	return total
}
