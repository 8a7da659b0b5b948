package archive

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

// Source is the home of the recording that a Puller copies.
type Source interface {
	Ask(*pipe.Ask) (*pipe.Outline, error)
	Read(*pipe.Read) ([]byte, error)
}

// errStale means that the source has replaced a file since its last outline.
var errStale = errors.New("the outline is stale")

// Puller brings a replica or a copy level with its source. Since no file ever changes
// but by growing, that is only fetching the bytes which it lacks. A recording may have
// one at a time.
type Puller struct {
	r      *Recording
	source Source
	// Mend has a replica fetch again the files that it got zeros for, if its source now has
	// them. It opens every file for that, so it looks only at first and before a handover.
	Mend bool
	// Theirs is the source's manifest as last taken in, or nil.
	Theirs *Manifest
	// Forked is what a replica has set aside, if anything.
	Forked    *Manifest
	openBytes int64
}

// Pull makes a Puller.
func (r *Recording) Pull(source Source) *Puller { return &Puller{r: r, source: source} }

// Ask says what it has.
func (p *Puller) Ask() *pipe.Ask {
	ask := &pipe.Ask{OpenBytes: p.openBytes, Position: p.r.View().Stop}
	if p.Theirs != nil {
		ask.Revision = p.Theirs.Revision
	}
	return ask
}

// Step asks for one outline, and takes in all of it. If that went stale meanwhile,
// Theirs is nil afterwards.
func (p *Puller) Step(ctx context.Context) error {
	outline, err := p.source.Ask(p.Ask())
	switch {
	case err != nil:
		return err
	case len(outline.Manifest) > 0:
		theirs, failure := decodeManifest(outline.Manifest)
		if errors.Is(failure, record.ErrNewer) {
			return wire.Errorf(wire.CodeVersion, "the source's manifest cannot be taken in: %v", failure)
		} else if failure != nil || len(theirs.chores) > 0 {
			return wire.Errorf(wire.CodeMalformed, "the source's manifest is malformed")
		}
		theirs.Open.Bytes = outline.OpenBytes
		p.Theirs, err = theirs, p.adopt(ctx, theirs)
	case p.Theirs != nil && p.Theirs.Open.File != "":
		err = p.grow(p.Theirs.Open.File, outline.OpenBytes)
	}
	if p.openBytes = outline.OpenBytes; err != nil {
		p.Theirs = nil
	}
	if errors.Is(err, errStale) {
		return nil
	}
	return err
}

func (p *Puller) read(file string, offset, limit int64) ([]byte, error) {
	data, err := p.source.Read(&pipe.Read{File: file, Offset: offset, Bytes: limit - offset})
	if err == nil && (len(data) == 0 || int64(len(data)) > limit-offset) {
		err = errStale
	}
	return data, cmp.Or(err, p.r.store.claimRoom(len(data)))
}

// mirroring needs work.
func (r *Recording) mirroring() error {
	if r.broken == nil && (!r.manifest.mirrors() || !r.manifest.Replica && r.manifest.Heir != 0) {
		return wire.Errorf(wire.CodeUnavailable, "%s takes no more from its source", r.manifest.Name)
	}
	return r.broken
}

// grow appends to the open segment, whole records at a time.
func (p *Puller) grow(file string, limit int64) error {
	var pending []byte
	for r, at := p.r, p.r.View().Tail.Bytes; at < limit; {
		data, err := p.read(file, at+int64(len(pending)), limit)
		if err != nil {
			return err
		}
		if pending = append(pending, data...); at+int64(len(pending)) < limit {
			if data = pending[:record.Walk(pending, at, func(int64, record.Record) {})-at]; len(data) == 0 {
				continue
			}
		} else {
			data = pending
		}
		r.work.Lock()
		if err = r.mirroring(); err == nil && (r.tail == nil || r.tail.Bytes != at) {
			err = errStale
		}
		if err == nil {
			err = r.store.write(r.tail, only(data))
		}
		if err == nil {
			r.count(data)
		}
		if r.work.Unlock(); err != nil {
			return err
		}
		at, pending = at+int64(len(data)), pending[len(data):]
	}
	return nil
}

// adopt fetches what a manifest needs, and commits that. On the way it commits each
// segment that takes it further, so that a break costs one at most.
func (p *Puller) adopt(ctx context.Context, theirs *Manifest) error {
	fork, err := p.r.Fork(ctx, theirs)
	if p.Forked = cmp.Or(fork, p.Forked); err != nil {
		return err
	}
	v := p.r.View()
	plan, err := newPlan(&v, theirs)
	if err != nil {
		return err
	}
	files, err := p.r.store.Files()
	if err != nil {
		return err
	}
	lastHeld, held := -1, v.sizes(files)
	mend := p.Mend && v.Replica && (p.Theirs == nil || theirs.Heir != 0)
	for i := plan.detached; i < len(plan.wants); i++ {
		w := &plan.wants[i]
		if held[w.File] != w.Bytes {
			continue
		}
		if w.have, lastHeld = true, i; mend {
			back, err := p.cameBack(w)
			if w.have = !back; err != nil {
				return err
			}
		}
	}
	for i := plan.detached; i < len(plan.wants); i++ {
		w := &plan.wants[i]
		switch {
		case w.have:
		case w.File == v.Tail.File && files[w.File] && v.Tail.Bytes <= w.Bytes:
			err = p.grow(w.from, w.Bytes)
		default:
			// One that has lost its head does not tell the cursor.
			if err = p.fetch(ctx, w, files); err == nil && i > lastHeld && i < len(plan.wants)-1 && w.End > v.Stop && w.found.head != nil {
				err = p.install(ctx, plan, i+1)
				v = p.r.View()
			}
		}
		if err != nil {
			return err
		}
	}
	return p.install(ctx, plan, len(plan.wants))
}

// sizes maps the attached files that are there to their sizes.
func (v *View) sizes(files map[string]bool) map[string]int64 {
	held := map[string]int64{}
	for _, s := range v.Attached() {
		if files[s.File] {
			held[s.File] = s.Bytes
		}
	}
	return held
}

// cameBack reports whether a closed segment here begins or ends with zeros, and the source's does not.
func (p *Puller) cameBack(w *want) (bool, error) {
	f, err := p.r.store.open(w.File)
	if err != nil {
		return false, err
	}
	defer f.Close()
	for _, at := range []int64{0, w.IndexAt} {
		if mine, _ := disk.ReadUpTo(f, make([]byte, record.HeaderBytes), at); !blank(mine) { // what cannot be read is no better
			continue
		}
		if theirs, err := p.read(w.from, at, at+record.HeaderBytes); err != nil || !blank(theirs) {
			return err == nil, err
		}
	}
	return false, nil
}

func blank(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

// fetch makes a part of a segment, going on with any that an earlier try has left. A file
// that is here under its name saves that if it is whole, and stays if the source's is no better.
func (p *Puller) fetch(ctx context.Context, w *want, files map[string]bool) error {
	s := p.r.store
	var own *survey
	var unread error
	if files[w.File] && w.IndexAt > 0 {
		if own, unread = s.inspect(ctx, w.File, w.Segment, nil); unread == nil && own.problem(w.Segment) == "" {
			w.found = own
			return nil
		}
	}
	p.r.work.Lock()
	resumed := p.r.parts[w.File]
	p.r.parts[w.File] = true
	p.r.work.Unlock()
	for try := 0; ; try++ {
		if err := p.download(w, resumed && try == 0); err != nil {
			return explain(err)
		}
		found, err := s.inspect(ctx, w.File+partSuffix, w.Segment, nil)
		if s.dropParts(err, w.Segment); err != nil { // after a failed sync, no later one would store it
			return err
		}
		switch problem := found.problem(w.Segment); {
		case problem == "":
		case try == 0:
			continue
		case unread != nil: // the one here may be whole
			return unread
		case own != nil && (own.head == nil || own.head.tag == w.Tag) && own.messages >= found.messages && w.File != p.r.View().Tail.File:
			w.found = own
			return nil
		default:
			if own != nil && own.messages == 0 { // there is nothing to spare
				delete(files, w.File)
			}
			if err := p.spare(ctx, w, files, problem); err != nil {
				return err
			}
			s.cfg.Logger.Warn("copied a segment that is bad at its source: "+problem, "event_type", "archive_damage", "file", w.File)
		}
		w.found, w.part = found, true
		return s.cfg.Dir.Sync()
	}
}

// spare keeps a bad segment from replacing an earlier form of itself, which may be whole.
func (p *Puller) spare(ctx context.Context, w *want, files map[string]bool, problem string) error {
	v := p.r.View()
	i := slices.IndexFunc(v.Live(), func(s Segment) bool { return s.Tag == w.Tag && !s.empty() && files[s.File] })
	switch {
	case i < 0:
		return nil
	case !v.Replica:
		return errBadSegment(w.from, problem)
	}
	fork, err := p.r.forkFrom(ctx, v.Detached+i)
	p.Forked = cmp.Or(fork, p.Forked)
	return cmp.Or(err, errStale)
}

func (p *Puller) download(w *want, resume bool) error {
	dir := p.r.store.cfg.Dir
	f, err := dir.Open(w.File + partSuffix)
	if errors.Is(err, fs.ErrNotExist) {
		f, err = dir.Create(w.File + partSuffix)
	}
	if err != nil {
		return err
	}
	defer f.Close()
	at, err := f.Size()
	if err == nil && (!resume || at > w.Bytes) {
		at, err = 0, f.Truncate(0)
	}
	for err == nil && at < w.Bytes {
		var data []byte
		if data, err = p.read(w.from, at, w.Bytes); err == nil {
			_, err = f.WriteAt(data, at)
		}
		at += int64(len(data))
	}
	return err
}

// install commits the first n of a plan's segments.
func (p *Puller) install(ctx context.Context, plan *plan, n int) error {
	r := p.r
	unlock, err := lock(ctx, r)
	if err != nil {
		return err
	}
	defer unlock()
	if err := r.mirroring(); err != nil {
		return err
	}
	if mine := r.manifest; !mine.Replica && (mine.Detached != plan.mine.Detached || !slices.Equal(mine.Segments, plan.mine.Segments)) {
		return errStale // a copy may be purged or compressed while it is being filled
	}
	next, t := plan.manifest(r.manifest, r.tail, n)
	if err := r.commit(next, t); err != nil {
		return err
	}
	plan.mine = next
	for i := range plan.wants[:n] {
		plan.wants[i].part = false
	}
	if n == len(plan.wants) {
		for file := range r.parts {
			r.store.dropParts(errStale, Segment{File: file})
		}
		clear(r.parts)
	}
	return nil
}
