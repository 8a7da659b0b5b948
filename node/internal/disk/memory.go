package disk

import (
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
)

// Memory is a Dir in RAM that keeps track of what has been synced.
type Memory struct {
	mu                sync.Mutex
	files, synced     map[string]*memoryFile
	writeErr, syncErr error
	writes            int
}

// NewMemory returns an empty directory.
func NewMemory() *Memory { return &Memory{files: map[string]*memoryFile{}} }

// Fail makes all later writes and syncs return these errors, where not nil.
func (m *Memory) Fail(write, sync error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.writeErr, m.syncErr = write, sync
}

// Writes counts the writes so far.
func (m *Memory) Writes() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.writes
}

// AfterPowerLoss returns a directory with only what had been synced.
func (m *Memory) AfterPowerLoss() *Memory {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := NewMemory()
	for name, f := range m.synced {
		next.files[name] = &memoryFile{dir: next, data: slices.Clone(f.synced), synced: slices.Clone(f.synced), clean: len(f.synced)}
	}
	next.synced = maps.Clone(next.files)
	return next
}

// Open implements Dir.
func (m *Memory) Open(name string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if f := m.files[name]; f != nil {
		return f, nil
	}
	return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
}

// Create implements Dir.
func (m *Memory) Create(name string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[name] = &memoryFile{dir: m}
	return m.files[name], nil
}

// Remove implements Dir.
func (m *Memory) Remove(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.files[name] == nil {
		return &fs.PathError{Op: "remove", Path: name, Err: fs.ErrNotExist}
	}
	delete(m.files, name)
	return nil
}

// Rename implements Dir.
func (m *Memory) Rename(from, to string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.files[from]
	if f == nil {
		return &fs.PathError{Op: "rename", Path: from, Err: fs.ErrNotExist}
	}
	delete(m.files, from)
	m.files[to] = f
	return nil
}

// List implements Dir.
func (m *Memory) List() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.files)), nil
}

// Sync implements Dir.
func (m *Memory) Sync() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.syncErr == nil {
		m.synced = maps.Clone(m.files)
	}
	return m.syncErr
}

type memoryFile struct {
	dir          *Memory
	data, synced []byte
	clean        int // data and synced agree up to here
}

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	n := copy(p, f.data[min(int(offset), len(f.data)):])
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (f *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	if f.dir.writeErr != nil {
		return 0, f.dir.writeErr
	}
	f.dir.writes++
	f.resize(max(len(f.data), int(offset)+len(p)))
	f.clean = min(f.clean, int(offset))
	return copy(f.data[offset:], p), nil
}

func (f *memoryFile) resize(size int) {
	f.data = append(f.data[:min(size, len(f.data))], make([]byte, max(0, size-len(f.data)))...)
	f.clean = min(f.clean, size)
}

func (f *memoryFile) Truncate(size int64) error {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	f.resize(int(size))
	return nil
}

func (f *memoryFile) Size() (int64, error) {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	return int64(len(f.data)), nil
}

func (f *memoryFile) Sync() error {
	f.dir.mu.Lock()
	defer f.dir.mu.Unlock()
	if f.dir.syncErr == nil {
		f.synced = append(f.synced[:f.clean], f.data[f.clean:]...)
		f.clean = len(f.data)
	}
	return f.dir.syncErr
}

func (*memoryFile) Close() error { return nil }
