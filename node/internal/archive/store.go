package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/record"
)

// Config describes a store. Room and Changed may be nil.
type Config struct {
	Dir    disk.Dir
	Logger *slog.Logger
	// Random may be called from several goroutines.
	Random func() uint64
	// Room is how many more bytes recordings may take.
	Room func() int64
	// Changed is called after each change of a manifest, and must not block.
	Changed func()
}

// Store is the recordings of one broker.
type Store struct {
	cfg      Config
	unpacker func() *zstd.Decoder
	// packers are dropped when they have lain idle, since each has megabytes of tables.
	packers sync.Pool
	// listedPurged is the constant of that name, unless a test has lowered it.
	listedPurged int
	// creating is held while one is being added, and while one's files are being deleted:
	// a replica that is made again has the same names.
	creating   sync.Mutex
	mu         sync.Mutex
	recordings map[string]*Recording
}

// Open finishes what a crash has interrupted, and reads each recording's open segment.
func Open(cfg Config) (*Store, error) {
	s := &Store{cfg: cfg, listedPurged: listedPurged, packers: sync.Pool{New: newPacker}, unpacker: sync.OnceValue(newUnpacker), recordings: map[string]*Recording{}}
	// One manifest's chores may delete another, so all are done before any is loaded.
	for _, pass := range []func(names []string) error{s.recover, s.load} {
		names, err := cfg.Dir.List()
		if err == nil {
			err = pass(names)
		}
		if err != nil {
			return nil, fmt.Errorf("archive: %w", err)
		}
	}
	return s, nil
}

// read returns nil for a manifest that is missing or damaged.
func (s *Store) read(name string) (*Manifest, error) {
	c, err := manifestFormat.Read(s.cfg.Dir, name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(c.Records) != 1 {
		return nil, nil
	}
	switch m, err := decodeManifest(c.Records[0].Payload); {
	case errors.Is(err, record.ErrNewer):
		return nil, fmt.Errorf("%s: %w", name, err)
	case err == nil && strings.HasPrefix(name, m.ID):
		return m, nil
	}
	return nil, nil
}

func (s *Store) recover(names []string) error {
	if len(names) > 0 { // a killed process may have left a rename unsynced
		if err := s.cfg.Dir.Sync(); err != nil {
			return err
		}
	}
	for _, name := range names {
		id, suffix := cutID(name)
		if suffix != manifestSuffix && suffix != doomedSuffix {
			continue
		}
		switch m, err := s.read(name); {
		case err != nil:
			return err
		case suffix == doomedSuffix:
			if err := s.erase(id, m); err != nil {
				return err
			}
		case m != nil && len(m.chores) > 0:
			if err := s.finish(m); err != nil {
				return err
			}
		}
	}
	return nil
}

func cutID(name string) (id, suffix string) {
	if id, _, _ = strings.Cut(name, "."); IsID(id) {
		return id, name[len(id):]
	}
	return "", ""
}

func (s *Store) load(names []string) error {
	for _, name := range names {
		id, suffix := cutID(name)
		switch {
		case strings.HasSuffix(name, segmentSuffix+partSuffix) || strings.HasPrefix(suffix, manifestSuffix) && strings.HasSuffix(suffix, ".new"):
			_ = s.cfg.Dir.Remove(name) // it only takes room
		case suffix == manifestSuffix || suffix == manifestSuffix+spareSuffix && !slices.Contains(names, id+manifestSuffix):
			if err := s.loadOne(id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) loadOne(id string) error {
	first, err := s.read(id + manifestSuffix)
	spare, failure := s.read(id + manifestSuffix + spareSuffix)
	m := cmp.Or(first, spare)
	switch {
	case err != nil || failure != nil:
		return errors.Join(err, failure)
	case m == nil:
		s.cfg.Logger.Error("both copies of a recording's manifest are damaged, so its files are left alone (restore it from a backup, or promote a replica)",
			"event_type", "archive_damage", "file", id+manifestSuffix)
		return nil
	case first == nil:
		s.cfg.Logger.Warn("a recording's manifest is damaged, and is written anew from its copy", "event_type", "archive_damage", "recording", m.Name)
	}
	if first == nil || spare == nil || !slices.Equal(first.encode(), spare.encode()) {
		_ = s.save(m) // the next change tries again
	}
	r := s.newRecording(m)
	if m.Open.File != "" {
		r.tail, r.broken = s.recoverTail(m)
	}
	s.recordings[id] = r
	return nil
}

// NewID makes an id for a recording.
func (s *Store) NewID() string { return fmt.Sprintf("%016x", s.cfg.Random()) }

// Find returns a recording by its id, or nil.
func (s *Store) Find(id string) *Recording {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.recordings[id]
}

// All lists the recordings by id.
func (s *Store) All() []*Recording {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.recordings), func(a, b *Recording) int { return cmp.Compare(a.id, b.id) })
}

// Files lists what lies in the directory.
func (s *Store) Files() (map[string]bool, error) {
	names, err := s.cfg.Dir.List()
	files := make(map[string]bool, len(names))
	for _, name := range names {
		files[name] = true
	}
	return files, err
}

// Check says what is wrong with a new recording's name or size, if anything.
func (m *Manifest) Check() error {
	switch {
	case m.SegmentBytes < MinSegmentBytes || m.SegmentBytes > MaxSegmentBytes:
		return wire.Errorf(wire.CodeBadRequest, "a segment cannot close at %d bytes: give from 4 KiB to 1 GiB", m.SegmentBytes)
	case m.End > maxStart:
		return wire.Errorf(wire.CodeOutOfRange, "a recording cannot start at position %d: the limit is %d", m.End, uint64(maxStart))
	case !IsID(m.ID):
		return wire.Errorf(wire.CodeBadRequest, "%.80q is no recording's id", m.ID)
	}
	return CheckName(m.Name)
}

// maxStart leaves more positions above it than any disk can fill.
const maxStart = 1 << 60

// Create adds a recording.
func (s *Store) Create(m Manifest) (*Recording, error) {
	if err := cmp.Or(m.Check(), s.claimRoom(1)); err != nil {
		return nil, err
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	for _, other := range s.All() {
		if other.id == m.ID || other.Manifest().Name == m.Name && !m.Replica {
			return nil, ErrExists(m.Name)
		}
	}
	// The next start would otherwise finish a removal that failed, on the new files.
	doomed, err := s.read(m.ID + doomedSuffix)
	if doomed != nil {
		err = s.erase(m.ID, doomed)
	}
	if err != nil {
		return nil, err
	}
	if !m.Replica {
		m.Revision = 1
	}
	if err := s.save(&m); err != nil {
		return nil, err
	}
	r := s.newRecording(&m)
	s.mu.Lock()
	s.recordings[m.ID] = r
	s.mu.Unlock()
	s.changed()
	return r, nil
}

// ErrExists refuses a name that is taken.
func ErrExists(name string) error {
	return wire.Errorf(wire.CodeExists, "there is already a recording called %s (choose another name, or extend or delete that one)", name)
}

// Remove deletes a recording, and fails whoever still uses it.
func (s *Store) Remove(r *Recording) error {
	r.work.Lock()
	defer r.work.Unlock()
	return s.remove(r, false)
}

// remove needs work. With keepDetached, it spares such files.
func (s *Store) remove(r *Recording, keepDetached bool) error {
	m := r.Manifest()
	if s.Find(r.id) != r {
		return nil
	}
	if keepDetached && m.Detached > 0 {
		m = m.clone()
		m.Segments, m.Detached = m.Attached(), 0
		if err := r.commit(m, r.tail); err != nil {
			return err
		}
	}
	if err := s.do([]chore{{From: r.id + manifestSuffix + spareSuffix}}); err != nil {
		return err
	}
	if err := s.cfg.Dir.Rename(r.id+manifestSuffix, r.id+doomedSuffix); err != nil {
		return explain(err)
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	s.forget(r)
	for file := range r.parts {
		s.dropParts(context.Canceled, Segment{File: file})
	}
	return s.erase(r.id, m)
}

func (s *Store) forget(r *Recording) {
	s.mu.Lock()
	delete(s.recordings, r.id)
	s.mu.Unlock()
	r.update(func() { r.broken = wire.Errorf(wire.CodeUnavailable, "the recording is no longer on this broker") })
	s.changed()
}

// erase deletes the files of a doomed manifest, which is nil if it is damaged.
func (s *Store) erase(id string, m *Manifest) error {
	if err := s.cfg.Dir.Sync(); err != nil { // its doom must outlast a crash before any file goes
		return err
	}
	doomed := &Manifest{}
	if m != nil {
		for _, segment := range slices.Concat(m.Segments, []Segment{m.Open}) {
			if segment.File != "" {
				doomed.discard(segment.File)
			}
		}
	}
	if err := s.do(doomed.chores); err != nil {
		return err
	}
	return s.do([]chore{{From: id + doomedSuffix}})
}

func (s *Store) changed() {
	if s.cfg.Changed != nil {
		s.cfg.Changed()
	}
}
