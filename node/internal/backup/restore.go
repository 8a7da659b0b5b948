package backup

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/env"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/table"
)

// writeBytes of batches gather in memory for one write.
const writeBytes = 4 << 20

// RestoreConfig describes a restore into empty directories.
type RestoreConfig struct {
	Dir, JournalDir, ArchiveDir disk.Dir
	// The broker's retention shapes the segments, and drops nothing here.
	RetentionBytes int64
	RetentionAge   time.Duration
	// Mesh, unless empty, is the only one whose backup is taken.
	Mesh string
	// Salvage passes over damage, and over sections that a later release added.
	Salvage  bool
	Progress Progress
	Logger   *slog.Logger
}

// ErrOtherMesh refuses a backup for its mesh id.
var ErrOtherMesh = errors.New("it is of another mesh")

// restorer runs a journal and a table on a clock that stands still. So every age
// goes on from the cut when the broker starts, however long the backup has lain.
type restorer struct {
	cfg        RestoreConfig
	jobs       env.Manual
	journal    *journal.Journal
	importer   *journal.Importer
	recordings archive.Restorer
}

// Restore blocks until all is synced. After an error the directories hold a part
// of the backup, and no broker must start on them.
func Restore(src io.Reader, cfg RestoreConfig) (c *Contents, err error) {
	r := &restorer{cfg: cfg, recordings: archive.Restorer{Dir: cfg.ArchiveDir}}
	r.journal, err = journal.Open(journal.Config{
		Dir: cfg.JournalDir, Exec: &r.jobs, Clock: env.NewRunning(&r.jobs), Logger: cfg.Logger,
		RetentionBytes: cfg.RetentionBytes, RetentionAge: cfg.RetentionAge, ForgetAfter: maxAge, BacklogBytes: writeBytes,
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, r.journal.Close(), r.recordings.Close()) }()
	r.importer = r.journal.Import()
	if c, err = read(src, cfg.Salvage, cfg.Progress, r.take); err != nil {
		return nil, err
	}
	if err := errors.Join(r.finishJournal(c), r.recordings.Finish(&c.recordings)); err != nil {
		return nil, err
	}
	return c, r.writeTable(c)
}

func (r *restorer) take(c *Contents, it item) error {
	switch {
	case it.section == sectionManifest && r.cfg.Mesh != "" && c.manifest.mesh != r.cfg.Mesh:
		return fmt.Errorf("%w: its mesh_id is %q, and the one that is set is %q", ErrOtherMesh, c.manifest.mesh, r.cfg.Mesh)
	case c.unknown > 0 && !r.cfg.Salvage:
		return fmt.Errorf("at offset %d it has a section that a later release added (upgrade aether, or pass --salvage to do without it)", it.offset)
	case it.section == sectionRecording:
		if p, err := archive.DecodePiece(it.body); err == nil { // else read has counted it as unknown
			return r.recordings.Write(p)
		}
		return nil
	case it.section != sectionBatch:
		return nil
	}
	if err := r.importer.Append(it.body, it.stamp); err != nil || r.journal.HasRoom() {
		return err
	}
	r.importer.Flush()
	r.jobs.Settle()
	return r.journal.Fault()
}

func (r *restorer) finishJournal(c *Contents) error {
	for _, p := range c.catalogued() {
		r.importer.Adopt(&wire.Holding{Publication: p.id, Floor: p.floor, Retired: p.retired, Top: p.top, Subjects: p.subjects, Age: p.age})
	}
	r.journal.Stop()
	r.jobs.Settle()
	return r.importer.Err()
}

func (r *restorer) writeTable(c *Contents) error {
	t, err := table.Open(table.Config{
		Dir: r.cfg.Dir, Exec: &r.jobs, Clock: env.NewRunning(&r.jobs), Logger: r.cfg.Logger, ForgetAfter: maxAge,
		Changed: func(string) {}, Known: func(frontier.ID) bool { return true },
	})
	if err != nil {
		return err
	}
	t.Import(slices.Collect(maps.Values(c.entries)))
	t.WhenSaved(func(failure error) { err = failure })
	t.Flush()
	r.jobs.Settle()
	return err
}
