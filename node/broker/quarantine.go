package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	damagedDir = "damaged"
	// What was moved there has this suffix. It took no new room and may not be
	// the broker's at all, so only the operator deletes it.
	movedSuffix = ".moved"

	maxKeptFiles = 32
	maxKeptBytes = 64 << 20
)

var (
	rootNames    = regexp.MustCompile(`^(incarnation|incarnation\.copy|table|snapshots|meshed)(\.new)?$`)
	journalNames = regexp.MustCompile(`^(floors(\.new)?|\d{20}\.(log|index))$`)
)

// quarantine is the directory in which damage is set aside, under names that
// begin with a rising number.
type quarantine struct {
	root   string
	logger *slog.Logger
	mu     sync.Mutex
}

// keep is a record.SetAside. The oldest copies make room for the newest.
func (q *quarantine) keep(name string, data []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	data = data[:min(len(data), maxKeptBytes)]
	path, earlier, err := q.place(name)
	if err == nil {
		q.prune(earlier, int64(len(data)))
		if err = os.WriteFile(path, data, 0o600); err != nil {
			_ = os.Remove(path) // the disk needs the room more
		}
	}
	if err != nil {
		q.logger.Warn("no copy of a damaged file could be kept", "file", name, "error", err)
	}
}

// place returns a free path, and the entries that are there, oldest first.
func (q *quarantine) place(name string) (path string, earlier []fs.DirEntry, err error) {
	dir := filepath.Join(q.root, damagedDir)
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		_ = os.Rename(dir, dir+movedSuffix) // if that fails, so does the next line
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	entries, err := os.ReadDir(dir)
	last := 0
	for _, e := range entries {
		digits, _, _ := strings.Cut(e.Name(), "-")
		if n, err := strconv.Atoi(digits); err == nil {
			last, earlier = max(last, n), append(earlier, e)
		}
	}
	return filepath.Join(dir, fmt.Sprintf("%06d-%s", last+1, name)), earlier, err
}

func (q *quarantine) prune(earlier []fs.DirEntry, bytes int64) {
	files := 1
	for _, e := range slices.Backward(earlier) {
		info, err := e.Info()
		if err != nil || strings.HasSuffix(e.Name(), movedSuffix) {
			continue
		}
		if files, bytes = files+1, bytes+info.Size(); files > maxKeptFiles || bytes > maxKeptBytes {
			_ = os.Remove(filepath.Join(q.root, damagedDir, e.Name())) // the next copy tries again
		}
	}
}

func (q *quarantine) move(path, why string) error {
	to, _, err := q.place(filepath.Base(path) + movedSuffix)
	if err == nil {
		err = os.Rename(path, to)
	}
	if err != nil {
		return fmt.Errorf("%s %s, and could not be set aside (move it away by hand): %w", path, why, err)
	}
	q.logger.Warn("set aside what was in the place of one of the broker's files", "event_type", "file_set_aside", "path", path, "reason", why, "moved_to", to)
	return nil
}

// clearLock runs before the lock is held, so it never moves a plain file, on
// which another broker may have its own.
func (q *quarantine) clearLock() error {
	path := filepath.Join(q.root, lockFile)
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		return q.move(path+string(filepath.Separator), "is a directory") // with the separator, only a directory is renamed
	}
	if err == nil {
		permit(path, info, 0o600)
	}
	return nil
}

// clearTheWay moves whatever would keep the broker from writing its own files.
// A link to a journal that is not there stays: its disk may not be mounted.
func (q *quarantine) clearTheWay() error {
	journal := filepath.Join(q.root, journalDir)
	switch info, err := os.Stat(journal); {
	case err != nil:
	case !info.IsDir():
		if err := q.move(journal, "is no directory"); err != nil {
			return err
		}
	default:
		permit(journal, info, 0o700)
		if err := q.clear(journal, journalNames); err != nil {
			return err
		}
	}
	return q.clear(q.root, rootNames)
}

func (q *quarantine) clear(dir string, ours *regexp.Regexp) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); ours.MatchString(e.Name()) {
			if why := obstacle(path); why != "" {
				err = errors.Join(err, q.move(path, why))
			}
		}
	}
	return err
}

// obstacle says why a file cannot stay. An unreadable segment can, since
// nothing writes over one, and is whole again once its owner is put right.
func obstacle(path string) string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return "is no plain file"
	}
	if permit(path, info, 0o600); strings.HasSuffix(path, ".log") {
		return ""
	}
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err == nil {
		_ = f.Close() // nothing was written
	} else if errors.Is(err, fs.ErrPermission) {
		return "may not be opened"
	}
	return ""
}

// permit gives the owner back the permissions that the broker needs.
func permit(path string, info fs.FileInfo, needed fs.FileMode) {
	if mode := info.Mode().Perm(); mode&needed != needed {
		_ = os.Chmod(path, mode|needed) // opening it tells whether that helped
	}
}
