package archive

import (
	"context"
	"fmt"
	"slices"
)

// Fork keeps what a deposed home has and its successor lacks, as a recording of its
// own. It returns that, or nil if there is nothing to keep.
func (r *Recording) Fork(ctx context.Context, theirs *Manifest) (*Manifest, error) {
	if !r.Manifest().Deposed {
		return nil, nil
	}
	unlock, err := r.lockUpkeep(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	r.work.Lock()
	defer r.work.Unlock()
	if err := r.seal(r.manifest.clone()); err != nil {
		return nil, err
	}
	files, err := r.store.Files()
	mine, ends := r.manifest, map[uint64]uint64{}
	for _, s := range theirs.Segments {
		ends[s.Tag] = max(ends[s.Tag], s.End)
	}
	// A file that is gone has been moved by a fork that a crash then interrupted.
	own := slices.DeleteFunc(slices.Clone(mine.Attached()), func(s Segment) bool { return !files[s.File] })
	first := slices.IndexFunc(own, func(s Segment) bool { return s.End > s.First && ends[s.Tag] < s.End })
	if err != nil || first < 0 {
		return nil, err
	}
	fork := mine.alone()
	fork.ID, fork.State, fork.Segments, fork.Detached = r.store.NewID(), Stopped, slices.Clone(mine.Segments[slices.Index(mine.Segments, own[first]):]), 0
	fork.Name = fmt.Sprintf("%.35s.fork-%.6s", mine.Name, fork.ID)
	for i := range fork.Segments {
		s := &fork.Segments[i]
		old := s.File
		s.name(fork.Name, s.Version)
		fork.rename(old, s.File)
	}
	if _, err := r.store.Create(*fork); err != nil {
		return nil, err
	}
	return fork, nil
}
