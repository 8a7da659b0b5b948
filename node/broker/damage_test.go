package broker_test

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/internal/record"
)

type harm func(path string, random *rand.Rand) error

func editing(change func(data []byte, at int, random *rand.Rand) []byte) harm {
	return func(path string, random *rand.Rand) error {
		data := must(os.ReadFile(path))
		if len(data) == 0 {
			data = make([]byte, 9)
		}
		return os.WriteFile(path, change(data, random.IntN(len(data)), random), 0o600)
	}
}

func noise(data []byte, random *rand.Rand) []byte {
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

var harms = map[string]harm{
	"flipped":   editing(func(data []byte, at int, _ *rand.Rand) []byte { data[at] ^= 4; return data }),
	"torn":      editing(func(data []byte, at int, _ *rand.Rand) []byte { clear(data[at:]); return data }),
	"zeroed":    editing(func(data []byte, _ int, _ *rand.Rand) []byte { clear(data); return data }),
	"truncated": editing(func(data []byte, at int, _ *rand.Rand) []byte { return data[:at] }),
	"emptied":   editing(func([]byte, int, *rand.Rand) []byte { return nil }),
	"garbage":   editing(func(data []byte, _ int, random *rand.Rand) []byte { return noise(data, random) }),
	"grown": editing(func(data []byte, at int, random *rand.Rand) []byte {
		return append(data, noise(make([]byte, at+1), random)...)
	}),
	"missing":    func(path string, _ *rand.Rand) error { return os.Remove(path) },
	"unreadable": func(path string, _ *rand.Rand) error { return os.Chmod(path, 0) },
	"directory": func(path string, _ *rand.Rand) error {
		return errors.Join(os.Remove(path), os.MkdirAll(filepath.Join(path, "inside"), 0o700))
	},
}

func verify(t *testing.T, dir string) broker.Verification {
	t.Helper()
	v, err := broker.VerifyDataDir(t.Context(), dir, broker.VerifyOptions{})
	check(t, err)
	return v
}

func TestABrokerMendsEveryKindOfDamageToEveryFile(t *testing.T) {
	t.Parallel()
	specimen := makeSpecimen(t)
	files := contents(t, filepath.Join(specimen, "1"))
	for _, file := range slices.Sorted(maps.Keys(files)) {
		for kind, harm := range harms {
			t.Run(strings.ReplaceAll(file, "00000000000000", "")+"/"+kind, func(t *testing.T) {
				dirs := copyOf(t, specimen)
				random := rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE([]byte(file+kind))), 1))
				check(t, harm(filepath.Join(dirs, "1", file), random))
				before, err := broker.VerifyDataDir(t.Context(), filepath.Join(dirs, "1"), broker.VerifyOptions{})
				inLab(t, func(l *lab) {
					// Mending a file's mode loses nothing, and is not logged.
					if !l.wantMended(dirs, files["incarnation"]) && kind != "unreadable" && (err != nil || before.Damaged) {
						l.Errorf("nothing was logged about %+v: %v", before.Findings, err)
					}
				})
			})
		}
	}
}

// wantMended runs a specimen's brokers, and reports whether damage was logged.
func (l *lab) wantMended(dirs, incarnationFile string) (logged bool) {
	dir := filepath.Join(dirs, "1")
	b, peer := start(l.T, l.config(1, dir)), start(l.T, l.config(2, filepath.Join(dirs, "2")))
	l.scrub(b)
	eventually(l.T, "the refill", func() bool { s := b.Status(); return s.Health.Status == "ok" && s.SeenMessageIDs == specimenMessages })
	if s := b.Status(); !strings.Contains(incarnationFile, s.Incarnation) || len(s.Members) != 2 {
		l.Errorf("it came back as %s, with %d members", s.Incarnation, len(s.Members))
	}
	logged = len(l.damageLogged()) > 0
	check(l.T, errors.Join(peer.Close(), b.Close()))
	if v := verify(l.T, dir); v.Damaged || v.Messages != specimenMessages {
		l.Errorf("afterwards: %+v", v)
	}

	alone := l.config(1, dir)
	alone.MinCopies = 1
	b = start(l.T, alone)
	l.wantSpecimen(b)
	l.scrub(b)
	if again := l.damageLogged(); len(again) > 0 {
		l.Errorf("the next start logged %q", again)
	}
	return logged
}

func TestTheScrubRewritesSmallFilesFromMemory(t *testing.T) {
	t.Parallel()
	dirs := makeSpecimen(t)
	inLab(t, func(l *lab) {
		dir := filepath.Join(dirs, "1")
		b, random := start(l.T, l.config(1, dir)), rand.New(rand.NewPCG(1, 1))
		l.scrub(b)
		files := []string{"incarnation", "incarnation.copy", "table", "snapshots", "journal/floors"}
		for _, kind := range []string{"flipped", "truncated", "missing"} {
			for _, file := range files {
				check(l.T, harms[kind](filepath.Join(dir, file), random))
			}
			rotten := contents(l.T, dir)
			check(l.T, os.Remove(filepath.Join(dir, "meshed")))
			l.scrub(b)
			if logged := l.damageLogged(); len(logged) != len(files) {
				l.Errorf("%s: it logged %q", kind, logged)
			}
			kept := slices.Collect(maps.Values(contents(l.T, filepath.Join(dir, "damaged"))))
			for _, file := range files {
				if rotten[file] != "" && !slices.Contains(kept, rotten[file]) {
					l.Errorf("the %s %s was not set aside", kind, file)
				}
			}
		}
		crashed := l.config(1, copyOf(l.T, dir))
		check(l.T, b.Close())
		if v := verify(l.T, crashed.DataDir); len(v.Findings) > 0 {
			l.Errorf("afterwards: %+v", v)
		}
		crashed.MinCopies = 1
		l.wantSpecimen(start(l.T, crashed))
	})
}

func TestAnIdleBrokerWritesNothingWhileItScrubs(t *testing.T) {
	t.Parallel()
	dirs := makeSpecimen(t)
	inLab(t, func(l *lab) {
		dir := filepath.Join(dirs, "1")
		b := start(l.T, l.config(1, dir))
		l.scrub(b)
		long := time.Unix(1e9, 0)
		for name := range contents(l.T, dir) {
			check(l.T, os.Chtimes(filepath.Join(dir, name), long, long))
		}
		l.scrub(b)
		for name := range contents(l.T, dir) {
			if !must(os.Stat(filepath.Join(dir, name))).ModTime().Equal(long) {
				l.Errorf("%s was written", name)
			}
		}
	})
}

func TestABrokerThatLostItsTableDoesNotAckAlone(t *testing.T) {
	t.Parallel()
	dirs := makeSpecimen(t)
	inLab(t, func(l *lab) {
		dir := filepath.Join(dirs, "1")
		check(l.T, os.Remove(filepath.Join(dir, "table")))
		for range 2 { // the second start finds a sound table that names only itself
			b := start(l.T, l.config(1, dir))
			c := l.connect(b)
			if ack, err := c.Publish(l.Context(), "new", nil); err == nil || !strings.Contains(err.Error(), "2 copies are needed") {
				l.Fatalf("Publish = %+v, %v", ack, err)
			}
			_ = c.Close() // it repeats that failure
			check(l.T, b.Close())
		}
	})
}

func TestASoloBrokerThatLostItsTableGoesOn(t *testing.T) {
	t.Parallel()
	inLab(t, func(l *lab) {
		cfg := l.config(1, l.TempDir())
		for range 2 {
			b := start(l.T, cfg)
			c := l.connect(b)
			must(c.Publish(l.Context(), "new", nil))
			check(l.T, errors.Join(c.Close(), b.Close(), os.Remove(filepath.Join(cfg.DataDir, "table")), os.Remove(filepath.Join(cfg.DataDir, "incarnation"))))
		}
	})
}

func TestABrokerThatLostBothIncarnationsJoinsAnewWithItsMessages(t *testing.T) {
	t.Parallel()
	dirs := makeSpecimen(t)
	inLab(t, func(l *lab) {
		dir := filepath.Join(dirs, "1")
		check(l.T, errors.Join(os.Remove(filepath.Join(dir, "incarnation")), os.Truncate(filepath.Join(dir, "incarnation.copy"), 0)))
		b := start(l.T, l.config(1, dir))
		if logged := l.damageLogged(); b.Status().SeenMessageIDs != specimenMessages || !strings.Contains(strings.Join(logged, ""), "aether member remove") {
			l.Errorf("it holds %d messages, and logged %q", b.Status().SeenMessageIDs, logged)
		}
		start(l.T, l.config(2, filepath.Join(dirs, "2")))
		eventually(l.T, "the brokers to meet", func() bool { return b.Status().PeerCount == 1 })
		l.wantSpecimen(b)
	})
}

func TestAFileInThePlaceOfTheJournalIsSetAside(t *testing.T) {
	t.Parallel()
	dirs := makeSpecimen(t)
	inLab(t, func(l *lab) {
		dir := filepath.Join(dirs, "1")
		journal := filepath.Join(dir, "journal")
		check(l.T, errors.Join(os.RemoveAll(journal), os.WriteFile(journal, []byte("somebody's"), 0o600)))
		l.wantMended(dirs, contents(l.T, dir)["incarnation"])
		if got := contents(l.T, dir)["damaged/000001-journal.moved"]; got != "somebody's" {
			l.Errorf("what was set aside reads %q", got)
		}
	})
}

func TestWhatIsSetAsideIsBounded(t *testing.T) {
	t.Parallel()
	inLab(t, func(l *lab) {
		cfg := l.config(1, l.TempDir())
		check(l.T, os.MkdirAll(filepath.Join(cfg.DataDir, "table", "inside"), 0o700))
		b := start(l.T, cfg)
		for n := range 40 {
			check(l.T, os.WriteFile(filepath.Join(cfg.DataDir, "incarnation"), fmt.Append(nil, n), 0o600))
			eventually(l.T, "the scrub", func() bool { return len(must(os.ReadFile(filepath.Join(cfg.DataDir, "incarnation")))) > 2 })
		}
		check(l.T, b.Close())
		kept := must(os.ReadDir(filepath.Join(cfg.DataDir, "damaged")))
		if len(kept) != 33 || kept[0].Name() != "000001-table.moved" || kept[32].Name() != "000041-incarnation" {
			l.Errorf("it keeps %v", kept)
		}
	})
}

func TestOnlyANewerFormatKeepsABrokerFromStarting(t *testing.T) {
	t.Parallel()
	specimen := filepath.Join(makeSpecimen(t), "1")
	for file, data := range contents(t, specimen) {
		format, ok := formatOf(data)
		if !ok || strings.HasSuffix(file, ".index") { // an index is only rebuilt
			continue
		}
		inLab(t, func(l *lab) {
			dir := copyOf(l.T, specimen)
			format.Version++
			newer := string(format.Header()) + data[len(format.Header()):]
			check(l.T, os.WriteFile(filepath.Join(dir, file), []byte(newer), 0o600))
			_, verifyErr := broker.VerifyDataDir(l.Context(), dir, broker.VerifyOptions{})
			if _, err := broker.Start(l.config(1, dir)); !errors.Is(err, record.ErrNewer) || !errors.Is(verifyErr, record.ErrNewer) {
				l.Errorf("%s: Start = %v, and Verify = %v", file, err, verifyErr)
			}
			if contents(l.T, dir)[file] != newer {
				l.Errorf("%s was changed", file)
			}
		})
	}
}

// formatOf reads a file's first record.
func formatOf(data string) (f record.Format, ok bool) {
	record.Walk([]byte(data), 0, func(offset int64, r record.Record) {
		if offset == 0 {
			f, ok = record.Format{Name: string(r.Payload), Version: int(r.Stamp)}, true
		}
	})
	return f, ok
}

func TestVerifyTellsDamageFromWhatIsHarmless(t *testing.T) {
	t.Parallel()
	specimen := makeSpecimen(t)
	segments := must(filepath.Glob(filepath.Join(specimen, "1", "journal", "*.log")))
	first, second, open := "journal/"+filepath.Base(segments[0]), "journal/"+filepath.Base(segments[1]), "journal/"+filepath.Base(segments[2])
	spoil := func(n int) harm {
		return editing(func(data []byte, _ int, _ *rand.Rand) []byte {
			data[strings.Index(string(data), specimenPayload(n))] ^= 1
			return data
		})
	}
	withIndex := func(path string, _ *rand.Rand) error {
		return errors.Join(os.Remove(path), os.Remove(strings.TrimSuffix(path, "log")+"index"))
	}
	for _, test := range []struct {
		file           string
		harm           harm
		want, refilled string
	}{
		{first, spoil(4), "damaged " + first + " 4-4", "refilled " + first},
		{open, spoil(25), "damaged " + open + " 25-25", "refilled " + open},
		{second, harms["missing"], "damaged " + second + " 11-20", "refilled " + second},
		{second, withIndex, "damaged " + first + " 11-20", "refilled " + first},
		{open, harms["grown"], "torn " + open, "torn " + open},
		{"table", harms["grown"], "torn table", ""},
		{"table", harms["zeroed"], "damaged table", ""},
		{"snapshots", harms["flipped"], "damaged snapshots", ""},
	} {
		dirs := copyOf(t, specimen)
		dir := filepath.Join(dirs, "1")
		check(t, test.harm(filepath.Join(dir, test.file), rand.New(rand.NewPCG(1, 1))))
		before := contents(t, dir)
		if v := verify(t, dir); summarize(v) != test.want || v.Damaged != strings.HasPrefix(test.want, "damaged") {
			t.Errorf("got %+v, want %s", v, test.want)
		}
		if !maps.Equal(before, contents(t, dir)) {
			t.Errorf("%s: Verify changed the directory", test.want)
		}
		inLab(t, func(l *lab) { l.wantMended(dirs, before["incarnation"]) })
		if got := summarize(verify(t, dir)); got != test.refilled {
			t.Errorf("after %s and a run: got %s, want %s", test.want, got, test.refilled)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := broker.VerifyDataDir(ctx, filepath.Join(specimen, "1"), broker.VerifyOptions{Progress: func(_, _ int64) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
	cancel()
}

func summarize(v broker.Verification) string {
	var words []string
	for _, f := range v.Findings {
		words = append(words, string(f.Verdict), f.File)
		for _, r := range f.Missing {
			words = append(words, fmt.Sprintf("%d-%d", r.First, r.Last))
		}
	}
	return strings.Join(words, " ")
}
