package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/aether/aether/internal/cut"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/env"
	"github.com/aether/aether/node/internal/journal"
	"github.com/aether/aether/node/internal/record"
	"github.com/aether/aether/node/internal/seglog"
	"github.com/aether/aether/node/internal/snapshot"
	"github.com/aether/aether/node/internal/table"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// golden was written by aether backup in format 1. It must never be written again.
var golden = must(os.ReadFile("testdata/version1.backup"))

var goldenMessages = []string{"orders.new order 1", "orders.new order 2", "orders.new order 3", "stock.low bolts"}

var silent = slog.New(slog.DiscardHandler)

func emptyDisks(salvage bool) RestoreConfig {
	return RestoreConfig{
		Dir: disk.NewMemory(), JournalDir: disk.NewMemory(), RetentionBytes: 1 << 20, RetentionAge: time.Hour, Salvage: salvage, Logger: silent,
	}
}

func openJournal(dir disk.Dir, jobs *env.Manual) *journal.Journal {
	return must(journal.Open(journal.Config{
		Dir: dir, Exec: jobs, Clock: env.NewRunning(jobs), Logger: silent, RetentionBytes: 1 << 20, RetentionAge: time.Hour, ForgetAfter: time.Hour,
	}))
}

// reopen returns what a broker would find: its messages, how many more it knows
// of, and its table.
func reopen(cfg RestoreConfig) (messages []string, missing uint64, entries []table.Entry) {
	var jobs env.Manual
	j := openJournal(cfg.JournalDir, &jobs)
	var spans []frontier.Span
	for p := range j.Publications() {
		missing += p.Missing().Count()
		for _, r := range p.Held {
			spans = append(spans, frontier.Span{Publication: p.ID, Range: r})
		}
	}
	scan := j.Scan(spans, func() {})
	for b, status := scan.Next(); status != seglog.Done; b, status = scan.Next() {
		if jobs.Settle(); status == seglog.Ready {
			for m := b.Messages(); m.Next(); {
				messages = append(messages, m.Subject+" "+string(m.Payload))
			}
		}
	}
	slices.Sort(messages)
	return messages, missing, must(table.Open(table.Config{Dir: cfg.Dir, Exec: &jobs, Clock: env.NewRunning(&jobs), Logger: silent})).List("")
}

// rewrite encodes a backup again, with good checksums, as change has its records.
func rewrite(file []byte, change func([]item) []item) []byte {
	var items []item
	must(read(bytes.NewReader(file), false, nil, func(_ *Contents, it item) error {
		if it.body = bytes.Clone(it.body); it.section != sectionTrailer {
			items = append(items, it)
		}
		return nil
	}))
	e := newEncoder()
	for _, it := range change(items) {
		e.add(it.section, it.stamp, it.body)
	}
	e.finish()
	return e.take()
}

func isBatch(it item) bool { return it.section == sectionBatch }

func TestAVersion1BackupStillRestores(t *testing.T) {
	cfg := emptyDisks(false)
	got := must(Restore(iotest.OneByteReader(bytes.NewReader(golden)), cfg)).Describe()
	want := admin.Backup{
		MeshID: "default", SnapshotID: "8da2b6303c89c772", Timestamp: 1798192099.0045712, Broker: "broker-2 at 127.0.0.1:31820",
		Members: []string{"broker-2 at 127.0.0.1:31820", "broker-5 at 127.0.0.1:25576"}, LeftOut: []string{},
		Bytes: 1387, Messages: 4, Publications: 2, OldestSeconds: 0.469141515, Table: map[string]int{"durable": 1}, Gaps: []admin.BackupGap{},
		Recordings: []admin.BackupRecording{}, MissingRecordings: []string{},
		Topology: []byte(`{"brokers":[2,5],"publishers":[],"subscribers":[{"subscriber_id":4,"broker_id":5,"range_low":3,"range_high":9}]}`),
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("it holds\n%+v, want\n%+v", got, want)
	}
	messages, missing, entries := reopen(cfg)
	if !slices.Equal(messages, goldenMessages) || missing > 0 {
		t.Errorf("the journal has %q, and misses %d", messages, missing)
	}
	if len(entries) != 1 || entries[0].Key != "durable/billing" || !strings.Contains(fmt.Sprint(entries[0].Cursor), "3433f82d-7a1a-4041-a41b-52cba81cdf29:2") {
		t.Errorf("the table has %+v", entries)
	}
}

func TestAnyFlippedByteIsRefusedAndSalvageLosesOneBatchAtMost(t *testing.T) {
	for at := range golden {
		file := bytes.Clone(golden)
		file[at] ^= 1 << (at % 8)
		_, err := Verify(bytes.NewReader(file), nil)
		if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Offset > int64(at) || damage.Offset < int64(at-200) {
			t.Fatalf("with byte %d flipped: %v", at, err)
		}
		if at%3 != 0 { // each field of each header is still hit
			continue
		}
		cfg := emptyDisks(true)
		salvaged := must(Restore(bytes.NewReader(file), cfg)).Describe()
		messages, missing, entries := reopen(cfg)
		if len(messages)+int(missing) != len(goldenMessages) || missing > 1 || len(salvaged.Gaps) != int(missing) || len(salvaged.Damage) == 0 ||
			len(entries) != 1 || len(salvaged.Topology) == 0 || salvaged.MeshID != "default" {
			t.Fatalf("with byte %d flipped, the journal has %q and misses %d, the table has %+v, and the report is %+v", at, messages, missing, entries, salvaged)
		}
	}
}

func TestAnyTruncationIsRefusedAndSalvageKnowsWhatIsMissing(t *testing.T) {
	var firstBatch int64
	rewrite(golden, func(items []item) []item { firstBatch = items[slices.IndexFunc(items, isBatch)].offset; return nil })
	for size := range int64(len(golden)) {
		if _, err := Verify(bytes.NewReader(golden[:size]), nil); err == nil || (size >= firstBatch && !strings.Contains(err.Error(), fmt.Sprintf("at offset %d it ends", size))) {
			t.Fatalf("cut to %d bytes: %v", size, err)
		}
		if size < firstBatch || size%7 != 0 { // each record is still cut in several places
			continue
		}
		cfg := emptyDisks(true)
		must(Restore(bytes.NewReader(golden[:size]), cfg))
		if messages, missing, _ := reopen(cfg); len(messages)+int(missing) != len(goldenMessages) {
			t.Fatalf("cut to %d bytes, the journal has %q and misses %d", size, messages, missing)
		}
	}
}

func TestWhatChecksumsOfRecordsCannotSeeIsRefusedToo(t *testing.T) {
	older := rewrite(golden, func(items []item) []item { items[slices.IndexFunc(items, isBatch)].stamp++; return items })
	trailer := len(golden) - record.HeaderBytes - 33
	for want, file := range map[string][]byte{
		"trailer's checksum":  slices.Concat(older[:trailer], golden[trailer:]),
		"follows the trailer": record.Append(bytes.Clone(golden), int64(len(golden)), record.Record{Payload: []byte{byte(sectionIdle)}}),
		"overlaps another":    rewrite(golden, func(items []item) []item { return append(items, items[slices.IndexFunc(items, isBatch)]) }),
		"upgrade aether":      record.Format{Name: format.Name, Version: 2}.Header(),
		"not an aether":       record.Format{Name: "aether table", Version: 1}.Header(),
	} {
		if _, err := Verify(bytes.NewReader(file), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
}

func TestALaterSectionIsCopiedAndCountedButNeverDroppedUnasked(t *testing.T) {
	file := rewrite(golden, func(items []item) []item { return append(items, item{section: 200, body: []byte("later")}) })
	var copied bytes.Buffer
	must(Copy(&copied, bytes.NewReader(file), nil, nil))
	if n := must(Verify(&copied, nil)).Describe().UnknownRecords; n != 1 {
		t.Errorf("the copy has %d unknown records", n)
	}
	if _, err := Restore(bytes.NewReader(file), emptyDisks(false)); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("Restore: %v", err)
	}
	if n := must(Restore(bytes.NewReader(file), emptyDisks(true))).Describe().Messages; n != 4 {
		t.Errorf("a salvage took %d messages", n)
	}
}

func TestARecordingOfALaterVersionIsNoDamage(t *testing.T) {
	file := rewrite(golden, func(items []item) []item { return append(items, item{section: sectionRecording, body: []byte{0, 2}}) })
	if n := must(Verify(bytes.NewReader(file), nil)).Describe().UnknownRecords; n != 1 {
		t.Errorf("it has %d unknown records", n)
	}
	if _, err := Restore(bytes.NewReader(file), emptyDisks(false)); err == nil || !strings.Contains(err.Error(), "later release") {
		t.Errorf("Restore: %v", err)
	}
	if b := must(Restore(bytes.NewReader(file), emptyDisks(true))).Describe(); b.Messages != 4 || len(b.Recordings) > 0 {
		t.Errorf("a salvage took %+v", b)
	}
}

func TestARestoreFailsWithItsDisk(t *testing.T) {
	for i := range 4 {
		cfg := emptyDisks(true)
		dir, _ := []disk.Dir{cfg.Dir, cfg.JournalDir}[i%2].(*disk.Memory)
		if i < 2 {
			dir.Fail(syscall.EIO, nil)
		} else {
			dir.Fail(nil, syscall.EIO)
		}
		if _, err := Restore(bytes.NewReader(golden), cfg); !errors.Is(err, syscall.EIO) {
			t.Errorf("fault %d: %v", i, err)
		}
	}
}

func TestASourceHoldsCursorsToTheCutAndGivesUpOnWhatNeverComes(t *testing.T) {
	var jobs env.Manual
	known, later := frontier.ID{1}, frontier.ID{2}
	self := wire.Member{Addresses: []string{"here:1"}}
	part := &cut.Part{State: cut.State{Broker: self, Held: []frontier.Span{{Publication: known, Range: frontier.Through(5)}}}}
	s := NewSource(SourceConfig{
		Self: self, Round: &snapshot.Manifest{Parts: []*cut.Part{part}}, Journal: openJournal(nil, &jobs), Clock: &jobs, Patience: time.Minute,
		Entries: []table.Entry{
			{Key: "durable/ahead", Generation: 3, Cursor: frontier.Frontier{known: 9, later: 1}},
			{Key: "user/ada", Generation: table.Final, Deleted: true},
		},
	})
	var file []byte
	for spokeAt, status := jobs.Time, seglog.Wait; status != seglog.Done; jobs.Time += env.TickInterval {
		var chunk []byte
		if chunk, status = s.Next(func() {}); len(chunk) > 0 {
			file, spokeAt = append(file, chunk...), jobs.Time
		}
		if jobs.Time-spokeAt > idleInterval || jobs.Time > time.Minute {
			t.Fatalf("at %v it has not ended, and last spoke at %v", jobs.Time, spokeAt)
		}
	}
	_ = s.Ending(func(chunk []byte) error { file = append(file, chunk...); return nil }).Finish()
	cfg := emptyDisks(false)
	if gaps := must(Restore(bytes.NewReader(file), cfg)).Describe().Gaps; len(gaps) != 1 || gaps[0].Last != 5 || jobs.Time < time.Minute {
		t.Errorf("after %v the gaps are %+v", jobs.Time, gaps)
	}
	if half := must(Restore(bytes.NewReader(file[:len(file)/2]), emptyDisks(true))).Describe(); len(half.Gaps) != 1 {
		t.Errorf("its first half does not say what is missing: %+v", half)
	}
	want := []table.Entry{
		{Key: "durable/ahead", Generation: 3, Cursor: frontier.Frontier{known: 5}},
		{Key: "user/ada", Generation: table.Final, Deleted: true},
	}
	if _, _, entries := reopen(cfg); !reflect.DeepEqual(entries, want) {
		t.Errorf("the table has %+v", entries)
	}
}

// FuzzRestore also plants its input in a record with good checksums, which a
// fuzzer would never find by itself.
func FuzzRestore(f *testing.F) {
	f.Add(golden, byte(0), int64(0))
	rewrite(golden, func(items []item) []item {
		for _, it := range items {
			f.Add(it.body, byte(it.section), int64(it.stamp))
		}
		return nil
	})
	f.Fuzz(func(t *testing.T, data []byte, s byte, stamp int64) {
		planted := rewrite(golden, func(items []item) []item {
			return append(items, item{section: section(s), stamp: time.Duration(stamp), body: data})
		})
		for _, file := range [][]byte{data, planted} {
			_, refusal := Copy(io.Discard, bytes.NewReader(file), nil, nil)
			cfg := emptyDisks(true)
			c, err := Restore(bytes.NewReader(file), cfg)
			if err != nil {
				if refusal == nil {
					t.Fatalf("a whole backup cannot be salvaged: %v", err)
				}
				continue
			}
			b := c.Describe()
			if messages, _, _ := reopen(cfg); uint64(len(messages)) != b.Messages || (refusal == nil) != (len(b.Damage) == 0) {
				t.Fatalf("the journal has %d messages, the check said %v, and the report is %+v", len(messages), refusal, b)
			}
		}
	})
}
