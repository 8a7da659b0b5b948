package keeper

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
)

// duty is the work of being a recording's home, for one tenure.
type duty struct {
	k *Keeper
	tenancy
	// trouble is that of compressing or of handing over, and moving is true while the
	// latter gets on.
	trouble trouble
	moving  atomic.Bool

	// switching is held while a recorder starts or stops, so there are never two.
	switching sync.Mutex
	recorder  atomic.Pointer[recorder]
	ended     bool

	followers

	// These are for tend alone.
	compressor, mover *job
	heirSince         time.Duration
	// unpackable segments are damaged, and are not tried again.
	unpackable sync.Map
}

// dutyOf returns nil unless this broker is the recording's home.
func (k *Keeper) dutyOf(r *archive.Recording) *duty {
	if r == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	v := r.View()
	if v.Replica || k.store.Find(v.ID) != r {
		return nil
	}
	key := tenancy{r, v.Tenure}
	d := k.duties[key]
	if d == nil {
		d = &duty{k: k, tenancy: key, followers: followers{senders: map[address]*sender{}}}
		k.duties[key] = d
		d.enlist()
	}
	return d
}

// tenancy is one spell as a recording's home.
type tenancy struct {
	r      *archive.Recording
	tenure uint64
}

// deposed stays true even if the broker leads again. It may be long before the keeper's
// loop ends the duty, which until then must change nothing.
func (t tenancy) deposed() bool { return t.r.View().Tenure != t.tenure }

// tend starts and stops what the manifest and the mesh call for.
func (d *duty) tend(m *mesh) error {
	d.switching.Lock()
	d.switchRecorder()
	d.switching.Unlock()
	manifest := d.r.Manifest()
	if manifest.Compress && d.compressor.over() && manifest.Leads() == nil && len(d.toPack()) > 0 {
		d.compressor = d.k.spawn(d.compress)
	}
	switch {
	case m.Leaving && d.mover.over():
		d.mover = d.k.spawn(d.leave)
	case !m.Leaving && d.mover != nil:
		d.mover.stop()
		d.mover = nil
	}
	return errors.Join(d.tendFollowers(m), d.giveUpHeir(manifest))
}

// switchRecorder needs switching.
func (d *duty) switchRecorder() {
	v := d.r.View()
	wanted := !d.ended && !d.deposed() && v.Broken == nil && v.Require(archive.Active) == nil
	rec := d.recorder.Load()
	if rec != nil && (!wanted || rec.over()) {
		rec.stop()
		rec = nil
	}
	if rec == nil && wanted {
		rec = d.k.startRecorder(d.r, d.tenure)
	}
	d.recorder.Store(rec)
}

// pause makes a change with which the recorder must end, before anything else can happen.
func (d *duty) pause(change func(*archive.Manifest) error) error {
	d.switching.Lock()
	defer d.switching.Unlock()
	defer d.switchRecorder()
	return d.r.Seal(func(m *archive.Manifest) error {
		if d.deposed() {
			return errMoving
		}
		return change(m)
	})
}

func (d *duty) end() {
	d.switching.Lock()
	d.ended = true
	d.switchRecorder()
	d.switching.Unlock()
	d.compressor.stop()
	d.mover.stop()
	d.dismiss()
}

func (d *duty) stop(ctx context.Context, atOnce bool) error {
	state := max(d.r.Manifest().State, archive.Active)
	if state == archive.Active && !atOnce {
		d.switching.Lock()
		d.switchRecorder()
		d.switching.Unlock()
		if rec := d.recorder.Load(); rec != nil {
			if err := rec.catchUp(ctx); err != nil {
				return cmp.Or(d.r.Manifest().Require(state), err)
			}
		}
	}
	err := d.pause(func(m *archive.Manifest) error {
		err := m.Require(state)
		m.State = archive.Stopped
		return err
	})
	if err == nil {
		d.k.endSession(d.r.Manifest().ID)
	}
	return err
}

func (d *duty) extend() error {
	d.switching.Lock()
	defer d.switching.Unlock()
	return d.r.Update(func(m *archive.Manifest) error {
		if m.State != archive.Stopped {
			return wire.Errorf(wire.CodeWrongState, "%s is %s, and only a stopped recording can be extended", m.Name, states[m.State])
		}
		m.State = archive.Active
		return m.Leads()
	})
}

func (d *duty) toPack() []archive.Segment {
	return slices.DeleteFunc(d.r.Manifest().Unpacked(), func(s archive.Segment) bool {
		_, damaged := d.unpackable.Load(s.File)
		return damaged
	})
}

func (d *duty) compress(ctx context.Context) {
	for _, s := range d.toPack() {
		err := d.r.Compress(ctx, []archive.Segment{s}, func(_, _ uint64) {})
		if ctx.Err() != nil || errors.Is(err, wire.ErrUnavailable) {
			return
		}
		if d.trouble.set(err) && err != nil {
			d.k.cfg.Logger.Warn("a segment cannot be compressed", "event_type", "recording_problem", "file", s.File, "error", err)
		}
		if errors.Is(err, wire.ErrBadSegment) {
			d.unpackable.Store(s.File, true)
		} else if err != nil {
			sleep(ctx, 10*retryInterval)
		}
	}
}
