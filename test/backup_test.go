//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aether/aether/node/admin"
)

func verifyBackup(t testing.TB, file string) (b admin.Backup) {
	t.Helper()
	if err := json.Unmarshal([]byte(run(t, "backup", "verify", file, "--json")), &b); err != nil {
		t.Fatal(err)
	}
	return b
}

// startRestored runs a broker on a restored directory, and has empty ones join it.
func startRestored(t testing.TB, dataDir string, brokers int) (mesh []*broker) {
	t.Helper()
	for id := 1; id <= brokers; id++ {
		b := &broker{id: id, port: freePort(t), statusPort: freePort(t), dataDir: dataDir}
		if id > 1 {
			b.dataDir, b.flags = t.TempDir(), []string{"--join", mesh[0].addr()}
		}
		b.launch(t)
		b.awaitReady(id - 1)
		mesh = append(mesh, b)
	}
	return mesh
}

func replayed(t testing.TB, server, subject string, count int, flags ...string) string {
	t.Helper()
	return run(t, append([]string{"sub", subject, "--from", "start", "--count", strconv.Itoa(count), "--server", server}, flags...)...)
}

// endlessLines is the numbered lines from 1 on.
type endlessLines struct {
	last int
	rest strings.Reader
}

func (e *endlessLines) Read(p []byte) (int, error) {
	if e.rest.Len() == 0 {
		e.rest.Reset(lines(e.last+1, e.last+1000, 0))
		e.last += 1000
	}
	return e.rest.Read(p)
}

func TestABackupUnderLoadRestoresAllThatWasAckedToANewMesh(t *testing.T) {
	t.Parallel()
	mesh, file := startMesh(t, 3), filepath.Join(t.TempDir(), "mesh.backup")
	pub := command{
		args:  []string{"pub", "load", "--lines", "--print-acked", "--rate", "4000", "--server", mesh[0].addr()},
		stdin: new(endlessLines),
	}.start(t)
	acked := func() int { return strings.Count(pub.stdout(), "\n") }
	replayed(t, mesh[1].addr(), "load", 100, "--durable", "audit")
	pub.await("get acks", func() bool { return acked() >= 2000 })
	before := acked()
	run(t, "backup", file, "--server", mesh[2].addr())
	saved := int(verifyBackup(t, file).Messages)
	if pub.await("go on past the cut", func() bool { return acked() > saved }); saved < before {
		t.Fatalf("%d lines were acked before the backup, and it holds %d", before, saved)
	}
	pub.kill()
	original := replayed(t, mesh[0].addr(), "load", saved, "--json")
	start(t, "backup", file, "--server", mesh[2].addr()).fails("exists", "--force")

	dir := t.TempDir()
	run(t, "restore", file, "--data-dir", dir)
	mesh[1].kill()
	mesh[0].awaitReady(1)
	mesh[2].awaitReady(1)
	again := start(t, "backup", file, "--force", "--server", mesh[2].addr())
	if again.succeeds(); !strings.Contains(again.stderr(), "broker-2 at "+mesh[1].addr()+" was left out") || len(verifyBackup(t, file).LeftOut) != 1 {
		t.Errorf("a backup without broker-2 said %q", again.stderr())
	}

	restored := startRestored(t, dir, 3)
	restored[0].stop()
	last := restored[2]
	if s := last.status(); s.SeenMessageIDs != uint64(saved) || len(s.Members) != 3 {
		t.Errorf("a broker that joined holds %d of %d messages, and knows %+v", s.SeenMessageIDs, saved, s.Members)
	}
	requireSame(t, "the messages", replayed(t, last.addr(), "load", saved), lines(1, saved, 0))
	requireSame(t, "their ids", replayed(t, last.addr(), "load", saved, "--json"), original)
	requireSame(t, "the durable subscription", replayed(t, last.addr(), "load", 1, "--durable", "audit"), "101\n")
}

func TestTheTopologyComesBackWithItsMessages(t *testing.T) {
	t.Parallel()
	old, file := startOrchestrator(t, meshDir(t), 0, "--stop-components"), filepath.Join(t.TempDir(), "mesh.backup")
	for _, request := range []string{
		`POST /api/brokers {"broker_id":2}`, `POST /api/brokers {"broker_id":5}`,
		`POST /api/publishers {"publisher_id":7,"broker_ids":[5],"interval":0.25}`,
		`POST /api/subscribers {"subscriber_id":4,"broker_id":5,"range_low":3,"range_high":9}`,
	} {
		ask[any](old, request)
	}
	command{args: []string{"pub", "kept", "--lines", "--server", old.broker(5).Address}, stdin: strings.NewReader(lines(1, 100, 0))}.start(t).succeeds()
	start(t, "backup", file, "--orchestrator-url", old.url, "--server", startMesh(t, 1)[0].addr()).fails("is not in the mesh of the orchestrator")
	run(t, "backup", file, "--orchestrator-url", old.url)
	_, want := old.request("GET /api/state/wanted")
	old.stop()

	dir := meshDir(t)
	run(t, "restore", file, "--orchestrator-dir", dir)
	restored := startOrchestrator(t, dir, 0, "--stop-components")
	restored.awaitSettled()
	if _, got := restored.request("GET /api/state/wanted"); got != want || len(restored.pids()) != 5 {
		t.Errorf("it runs %v for the topology %s, want %s", restored.pids(), got, want)
	}
	requireSame(t, "the messages", replayed(t, restored.broker(5).Address, "kept", 100), lines(1, 100, 0))
}

// stalledBackup starts a backup to a pipe that nobody reads yet, and returns once
// it has begun to write.
func stalledBackup(t *testing.T, b *broker) (p *process, output *os.File) {
	t.Helper()
	output, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	p = command{args: []string{"backup", "-", "--server", b.addr()}, stdout: w}.start(t)
	t.Cleanup(func() { output.Close() })
	p.await("begin to write", func() bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(output.Fd()), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
	return p, output
}

func TestABackupThatIsOvertakenOrCutShortSaysSo(t *testing.T) {
	t.Parallel()
	// A backup is far larger than all the buffers between a broker and a pipe.
	const messages, width = 64, 1 << 20
	b := startMesh(t, 1, "--config", configFile(t, "retention:\n  bytes: 80MiB\n"))[0]
	load := strings.Repeat(strings.Repeat("x", width)+"\n", messages)
	publish(t, b, "large", load).succeeds()

	overtaken, output := stalledBackup(t, b)
	publish(t, b, "large", load).succeeds()
	check := command{args: []string{"backup", "verify", "-"}, stdin: output}.start(t)
	overtaken.fails("the backup lacks", "(retention)")
	check.fails("the backup lacks", "(retention)")

	vanished, _ := stalledBackup(t, b)
	vanished.kill()
	b.awaitStderr("a backup was not sent to its end")

	cutShort, output := stalledBackup(t, b)
	b.kill()
	check = command{args: []string{"backup", "verify", "-"}, stdin: output}.start(t)
	cutShort.fails("lost the broker at " + b.addr())
	check.fails("verify standard input")
}

func TestABackupThatFailsLeavesNoFile(t *testing.T) {
	t.Parallel()
	mesh, dir := startMesh(t, 1), t.TempDir()
	mesh[0].signal(syscall.SIGSTOP) // so that it cannot finish first
	backup := start(t, "backup", filepath.Join(dir, "mesh.backup"), "--server", mesh[0].addr())
	entries := func() []os.DirEntry { list, _ := os.ReadDir(dir); return list }
	backup.await("begin", func() bool { return len(entries()) > 0 })
	backup.signal(syscall.SIGINT)
	if backup.fails("interrupted"); len(entries()) > 0 {
		t.Errorf("it left %v", entries())
	}
}

func TestABackupOfTooLittleOfTheMeshReplacesNoGoodOne(t *testing.T) {
	t.Parallel()
	mesh, file := startMesh(t, 3), filepath.Join(t.TempDir(), "mesh.backup")
	last := mesh[2]
	publish(t, last, "orders", lines(1, 100, 0)).succeeds()
	backup := func() *process { return start(t, "backup", file, "--force", "--server", last.addr()) }
	backup().succeeds()
	good := verifyBackup(t, file)

	mesh[0].kill()
	mesh[1].kill()
	backup().fails("only 1 of 3 brokers", file+".incomplete")
	if left := verifyBackup(t, file+".incomplete").LeftOut; len(left) != 2 {
		t.Errorf("the incomplete backup leaves out %v", left)
	}

	last.kill()
	last.dataDir = t.TempDir()
	last.launch(t)
	last.await("answer", func() bool { return getJSON(last.url("/status"), new(admin.Status)) == nil })
	backup().fails("has met none of its mesh")
	if now := verifyBackup(t, file); now.SnapshotID != good.SnapshotID {
		t.Errorf("the good backup was replaced by %+v", now)
	}
}

func TestADamagedOrKilledRestoreLeavesNothingToStartOn(t *testing.T) {
	t.Parallel()
	whole, err := os.ReadFile("../node/internal/backup/testdata/version1.backup")
	if err != nil {
		t.Fatal(err)
	}
	const half = 700
	file, dir := filepath.Join(t.TempDir(), "half.backup"), filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(file, whole[:half], 0o600); err != nil {
		t.Fatal(err)
	}
	start(t, "backup", "verify", file).fails(file, fmt.Sprint("at offset ", half))
	start(t, "restore", file, "--data-dir", dir).fails(file, fmt.Sprint("at offset ", half), "--salvage")
	begin := func() *process {
		t.Helper()
		if _, err := os.Stat(dir); err == nil {
			t.Fatal("a failed restore left its directory")
		}
		p, input := command{args: []string{"restore", "-", "--data-dir", dir}}.startPiped(t)
		if _, err := input.Write(whole[:half]); err != nil {
			t.Fatal(err)
		}
		p.await("begin", func() bool { _, err := os.Stat(filepath.Join(dir, "journal")); return err == nil })
		return p
	}
	interrupted := begin()
	interrupted.signal(syscall.SIGINT)
	interrupted.fails("interrupted")
	begin().kill()
	start(t, "broker", "--port", "0", "--data-dir", dir).fails("a restore that has not finished")

	dir = t.TempDir()
	run(t, "restore", file, "--data-dir", dir, "--salvage")
	requireSame(t, "what was intact", replayed(t, startRestored(t, dir, 1)[0].addr(), "orders.>", 2), "order 1\norder 2\n")
}
