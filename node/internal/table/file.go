package table

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aether/aether/node/internal/codec"
	"github.com/aether/aether/node/internal/disk"
	"github.com/aether/aether/node/internal/record"
)

const (
	fileName = "table"
	// The file is rewritten when it has grown to twice its size at the last
	// rewrite and this much more.
	slackBytes = 256 << 10
	retryDelay = time.Second
)

var format = record.Format{Name: "aether table", Version: 1}

// file stores the table as a log of entries, which merge again on loading. The
// first has no key, and holds highestExpired as its generation.
type file struct {
	unsaved changes
	waiters []func(error)
	saving  bool
	// stale means that the next save must rewrite the file: it holds entries
	// that are gone, or its end may be torn.
	stale                bool
	err                  error
	retryAt              time.Duration
	bytes, rewrittenSize int64
}

// Open loads a table, and blocks while it does. Peers refill damaged entries.
func Open(cfg Config) (*Table, error) {
	t := &Table{cfg: cfg, rows: map[string]*row{}}
	data, err := disk.ReadFile(cfg.Dir, fileName)
	if err != nil {
		return nil, fmt.Errorf("open the table: %w", err)
	}
	records, damagedBytes, err := format.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("open the table: %w", err)
	}
	if damagedBytes > 0 {
		cfg.Logger.Warn("passed over torn or damaged bytes in the table; peers refill what they held",
			"event_type", "table_damage", "bytes", damagedBytes)
	}
	for _, r := range records {
		var e Entry
		switch cfg.Clock.Reach(r.Stamp); {
		case codec.Unmarshal(r.Payload, &e) != nil:
		case e.Key == "":
			t.highestExpired = e.Generation
		default:
			t.apply(e, r.Stamp-e.Age)
		}
	}
	if t.stale = true; len(data) > 0 {
		t.err = writeBack(cfg.Dir, data)
	}
	return t, nil
}

// writeBack stores what a crash left only written. A sync alone would pass over
// what an earlier, failed one had dropped.
func writeBack(dir disk.Dir, data []byte) error {
	f, err := dir.Open(fileName)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(data, 0)
	return errors.Join(err, f.Sync(), f.Close(), dir.Sync())
}

// WhenSaved calls done in a later step, once all changes so far are synced or
// that has failed. It may call done at once if there are none.
func (t *Table) WhenSaved(done func(error)) {
	if t.Idle() && t.unsaved.len() == 0 {
		done(t.err)
		return
	}
	t.waiters = append(t.waiters, done)
}

// Idle reports whether no write is under way.
func (t *Table) Idle() bool { return !t.saving }

func (t *Table) save() {
	now := t.cfg.Clock.Now()
	if t.saving || (t.err == nil && t.unsaved.len() == 0) || (t.err != nil && now < t.retryAt) {
		t.notify()
		return
	}
	rewrite := t.stale || t.bytes > 2*t.rewrittenSize+slackBytes
	var data []byte
	offset := t.bytes
	if rewrite {
		data, offset = format.Encode(record.Record{Stamp: now, Payload: codec.Marshal(&Entry{Generation: t.highestExpired})}), 0
		for _, key := range slices.Sorted(maps.Keys(t.rows)) {
			t.unsaved.add(key, nil)
		}
	}
	for e := range t.news(&t.unsaved) {
		data = record.Append(data, offset+int64(len(data)), record.Record{Stamp: now, Payload: codec.Marshal(&e)})
	}
	dir, waiters := t.cfg.Dir, t.waiters
	t.saving, t.stale, t.waiters = true, false, nil
	var err error
	t.cfg.Exec.Go(func() { err = write(dir, data, offset) }, func() {
		t.saved(err, offset+int64(len(data)), rewrite)
		for _, done := range waiters {
			done(err)
		}
	})
}

// notify answers waiters for whom no further save is coming.
func (t *Table) notify() {
	if t.saving || len(t.waiters) == 0 {
		return
	}
	waiters := t.waiters
	t.waiters = nil
	for _, done := range waiters {
		done(t.err)
	}
}

func (t *Table) saved(err error, bytes int64, rewritten bool) {
	if err != nil && t.err == nil {
		t.cfg.Logger.Error("the table could not be saved, and that is being retried", "error", err)
	}
	t.saving, t.err, t.bytes = false, err, bytes
	if rewritten {
		t.rewrittenSize = bytes
	}
	if err != nil { // a new file, because a sync that failed proves nothing when repeated
		t.stale, t.retryAt = true, t.cfg.Clock.Now()+retryDelay
	}
}

func write(dir disk.Dir, data []byte, offset int64) error {
	if offset == 0 {
		return disk.Replace(dir, fileName, data)
	}
	f, err := dir.Open(fileName)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, offset); err == nil {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
