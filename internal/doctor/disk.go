package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/node/admin"
)

const (
	// An orchestrator places no broker on a disk with less than minFreeBytes.
	minFreeBytes, ampleFreeBytes = 64 << 20, 1 << 30
	slowSync                     = 250 * time.Millisecond

	makeRoom = "free some room ('du -xh DIR | sort -h | tail' shows what takes it), lower retention.bytes, or move the directory to a larger disk"
)

func (e *exam) checkDisks() {
	for _, wanted := range e.DataDirs {
		dir := nearestExisting(wanted)
		e.checkOwners(wanted)
		took, err := writeAndSync(dir)
		if errors.Is(err, syscall.ENOSPC) {
			e.fail("disk", makeRoom, "the disk of %s is full", dir)
			continue
		} else if err != nil {
			e.fail("disk", "give this user a directory that it can write to", "cannot write and sync in %s: %v", dir, err)
			continue
		}
		detail := fmt.Sprintf("%s is writable, and a sync takes %v", dir, took.Round(10*time.Microsecond))
		switch free, known := disk.FreeBytes(dir); {
		case !known:
		case free < minFreeBytes:
			e.fail("disk", makeRoom, "%s has %d MiB free, and a broker needs %d", dir, free>>20, minFreeBytes>>20)
		case free < ampleFreeBytes:
			e.warn("disk", makeRoom, "%s has only %d MiB free, so messages are kept briefly", dir, free>>20)
		default:
			detail += fmt.Sprintf(", with %.1f GiB free", float64(free)/(1<<30))
		}
		if inMemory(dir) {
			e.warn("disk", "move the directory to a disk", "%s is in memory, so a reboot loses what was acked as durable", dir)
		}
		if took > slowSync {
			e.warn("disk", "use a faster disk, or publish with --ack replicated", "%s; each durable ack waits that long", detail)
		} else {
			e.ok("disk", "%s", detail)
		}
	}
}

// checkOwners finds a directory within that has been given to another user, as a run under sudo does.
func (e *exam) checkOwners(dir string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error { // it returns only what this does
		if errors.Is(err, fs.ErrPermission) && filepath.Base(path) != "lost+found" {
			e.fail("disk", "give it back to the user who runs Aether, with 'chown -R' and 'chmod -R u+rwX'", "this user may not read %s", path)
		}
		return nil
	})
}

func (e *exam) checkDiskFault(s admin.Status) {
	who := nameOf(s.BrokerID, s.HostID)
	if !strings.Contains(s.Health.Detail, syscall.ENOSPC.Error()) {
		e.fail("disk", "check that disk, and the kernel's log there; after a failed sync, restart the broker", "%s is %s", who, s.Health.Detail)
		return
	}
	e.fail("disk", "free some room there, and it resumes by itself; if the journal is what fills it, lower retention.bytes",
		"%s refuses publishes: no space is left on its disk, of which its journal takes %d MiB", who, s.Journal.Bytes>>20)
}

func (e *exam) hasDiskFault(host string) bool {
	return slices.ContainsFunc(e.byID(), func(s admin.Status) bool { return s.HostID == host && s.Health.Status == admin.HealthDiskFault })
}

// nearestExisting is where a directory would be made.
func nearestExisting(dir string) string {
	if whole, err := filepath.Abs(dir); err == nil {
		dir = whole
	}
	for {
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) || filepath.Dir(dir) == dir {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// writeAndSync returns the best of a few tries, since one may wait behind others' writes.
func writeAndSync(dir string) (best time.Duration, err error) {
	file, err := os.CreateTemp(dir, ".doctor-*")
	if err != nil {
		return 0, errors.Unwrap(err) // without the trial's name
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	for try := range 3 {
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return 0, errors.Unwrap(err)
		}
		began := time.Now()
		if err := file.Sync(); err != nil {
			return 0, errors.Unwrap(err)
		}
		if took := time.Since(began); try == 0 || took < best {
			best = took
		}
	}
	return best, nil
}
