package broker

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/aether/aether/node/internal/disk"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/wire"
)

const (
	lockFile        = "lock"
	incarnationFile = "incarnation"
	journalDir      = "journal"
)

var incarnationFormat = record.Format{Name: "aether incarnation", Version: 1}

// dataDir is a broker's files, locked for this process.
type dataDir struct {
	path          string
	root, journal disk.Dir
	incarnation   wire.Incarnation
	unlock        func() error
}

func openDataDir(cfg Config) (*dataDir, error) {
	d := &dataDir{path: cfg.DataDir, root: disk.NewMemory(), unlock: func() error { return nil }}
	var err error
	if d.path != "" {
		err = d.lock()
	}
	if err == nil && cfg.Storage == Disk {
		d.journal, err = disk.OpenDir(filepath.Join(d.path, journalDir))
	}
	if err == nil {
		d.incarnation, err = loadIncarnation(d.root, cfg.Logger)
	}
	if err != nil {
		_ = d.unlock() // the first error says more
		return nil, fmt.Errorf("data directory %s: %w", d.path, err)
	}
	return d, nil
}

func (d *dataDir) lock() (err error) {
	if d.root, err = disk.OpenDir(d.path); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(d.path, lockFile))
	locked, err := lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return errLocked
	}
	d.unlock = lock.Close
	return nil
}

var errLocked = errors.New("it is locked by another running broker (stop that one, or give this one its own --data-dir)")

// loadIncarnation makes one if the directory has none. The file holds it twice,
// since a broker that loses it comes back as a stranger.
func loadIncarnation(dir disk.Dir, logger *slog.Logger) (wire.Incarnation, error) {
	data, err := disk.ReadFile(dir, incarnationFile)
	if err != nil {
		return 0, err
	}
	records, _, err := incarnationFormat.Decode(data)
	if err != nil {
		return 0, err
	}
	for _, r := range records {
		if id, ok := wire.ParseIncarnation(string(r.Payload)); ok {
			return id, nil
		}
	}
	if len(data) > 0 {
		logger.Warn("the incarnation file is damaged, so this broker joins as a new member; take the old one off with aether member remove")
	}
	id := wire.Incarnation(max(1, rand.Uint64()))
	r := record.Record{Payload: []byte(id.String())}
	return id, disk.Replace(dir, incarnationFile, incarnationFormat.Encode(r, r))
}

// defaultRetentionBytes leaves half of the room that the journal could have.
func (d *dataDir) defaultRetentionBytes() int64 {
	room, known := disk.FreeBytes(d.path)
	if !known {
		return defaultDiskBytes
	}
	entries, _ := os.ReadDir(filepath.Join(d.path, journalDir)) // opening the journal reports what is wrong with it
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			room += info.Size()
		}
	}
	return min(max(room/2, minRetentionBytes), defaultDiskBytes)
}
