package test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	nodebroker "github.com/aether/aether/node/broker"
)

// spoil flips a bit wherever the text lies in a broker's segments, without
// replacing the files, so that it also works while the broker runs.
func spoil(t *testing.T, b *broker, text string) {
	t.Helper()
	segments, err := filepath.Glob(filepath.Join(b.dataDir, "journal", "*.log"))
	for _, path := range segments {
		data, _ := os.ReadFile(path) // one that is not read leaves a later check to fail
		if at := strings.Index(string(data), text); at >= 0 {
			f, openErr := os.OpenFile(path, os.O_WRONLY, 0)
			_, writeErr := f.WriteAt([]byte{data[at] ^ 1}, int64(at))
			err = errors.Join(err, openErr, writeErr, f.Close())
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (b *broker) awaitHolding(messages uint64) {
	b.t.Helper()
	b.await("hold all messages", func() bool { return b.status().SeenMessageIDs == messages })
}

func replay(t *testing.T, b *broker, count string) string {
	t.Helper()
	return run(t, "sub", "a", "--from", "start", "--count", count, "--server", b.addr())
}

func TestABrokerWithEveryFileDamagedStartsAndRefills(t *testing.T) {
	t.Parallel()
	mesh, want := startMesh(t, 2), lines(1, 3000, 100)
	b := mesh[0]
	publish(t, b, "a", want).succeeds()
	incarnation := b.status().Incarnation
	start(t, "journal", "verify", b.dataDir).fails("locked by a running broker")
	b.stop()
	if out := run(t, "journal", "verify", b.dataDir); !strings.HasPrefix(out, "ok: 3000 intact messages in 1 segment") {
		t.Errorf("a sound directory: %s", out)
	}

	spoil(t, b, lines(1500, 1500, 100)[:100])
	in := func(name string) string { return filepath.Join(b.dataDir, name) }
	if err := errors.Join(
		os.WriteFile(in("table"), make([]byte, 4096), 0o600), os.Truncate(in("incarnation"), 30), os.Truncate(in("journal/floors"), 0),
		os.WriteFile(in("journal/00000000000000000000.index"), []byte("garbage"), 0o600),
		os.RemoveAll(in("snapshots")), os.Mkdir(in("snapshots"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	verify := start(t, "journal", "verify", b.dataDir, "--json")
	verify.fails("is damaged", "start its broker")
	var v nodebroker.Verification
	if err := json.Unmarshal([]byte(verify.stdout()), &v); err != nil || verify.wait() != 1 || len(v.Findings) != 6 {
		t.Fatalf("verify printed %s: %v", verify.stdout(), err)
	}
	if missing := v.Findings[5].Missing; len(missing) != 1 || missing[0].First > 1500 || missing[0].Last < 1500 {
		t.Errorf("the segment's finding is %+v", v.Findings[5])
	}

	b.launch(t)
	b.awaitReady(1)
	b.awaitHolding(3000)
	for _, event := range []string{"journal_damage", "table_damage", "incarnation_damage", "file_set_aside"} {
		b.awaitStderr(`"event_type":"` + event + `"`)
	}
	if got := b.status().Incarnation; got != incarnation {
		t.Errorf("it came back as %s, and was %s", got, incarnation)
	}
	mesh[1].kill()
	requireSame(t, "what it holds", replay(t, b, "3000"), want)
	b.stop()
	if out := run(t, "journal", "verify", b.dataDir); !strings.Contains(out, "ok: 3000 intact messages") {
		t.Errorf("afterwards: %s", out)
	}
}

func TestTheScrubMendsRotThatNobodyReads(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 2, "--config", configFile(t, "scrub_interval: 1s"))
	want := lines(1, 1, 100) + lines(2, 2, 100)
	for _, line := range strings.SplitAfter(want, "\n")[:2] {
		publish(t, mesh[0], "a", line).succeeds()
	}
	for _, b := range mesh { // so that no copy is left in memory
		b.stop()
		b.launch(t)
		b.awaitReady(1)
	}
	spoil(t, mesh[0], want[:100])
	spoil(t, mesh[1], want[101:201])
	for _, b := range mesh {
		b.await("find the rot", func() bool { return b.status().Journal.DamagedMessages == 1 })
		b.awaitHolding(2)
	}
	for _, b := range mesh {
		b.stop()
		if out := run(t, "journal", "verify", b.dataDir); !strings.Contains(out, "ok: 2 intact messages") {
			t.Errorf("broker %d: %s", b.id, out)
		}
	}
}

func TestVerifyRefusesWhatIsNoDataDirectory(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	start(t, "journal", "verify", dir).fails("no broker's data directory")
	start(t, "journal", "verify", filepath.Join(dir, "absent")).fails("absent", "no such file")
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("it left %v behind: %v", entries, err)
	}
}
