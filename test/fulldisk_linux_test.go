package test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/aether/aether/node/admin"
)

// smallDisk is a tmpfs that is mounted only in the namespace of a shell, and
// reached through that shell's root in /proc. It goes when the shell does.
type smallDisk struct {
	t        *testing.T
	path     string
	commands io.Writer
	answers  *bufio.Reader
}

func mountSmallDisk(t *testing.T, size string) *smallDisk {
	t.Helper()
	needs(t, "mount")
	shell, mountPoint := exec.Command(needs(t, "sh")), t.TempDir()
	shell.Env = append(os.Environ(), "DISK="+mountPoint)
	shell.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	commands, inErr := shell.StdinPipe()
	answers, outErr := shell.StdoutPipe()
	err := errors.Join(inErr, outErr, shell.Start())
	d := &smallDisk{t: t, commands: commands, answers: bufio.NewReader(answers)}
	if err == nil {
		t.Cleanup(func() { commands.Close(); _ = shell.Wait() }) // it ends with its input
		d.path = fmt.Sprintf("/proc/%d/root%s", shell.Process.Pid, mountPoint)
		err = d.mount("-t tmpfs -o size=" + size + " tmpfs")
	}
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatalf("this needs root, to mount a small filesystem: %v", err)
	}
	if err != nil {
		t.Skipf("this needs root, to mount a small filesystem: %v", err)
	}
	return d
}

func (d *smallDisk) mount(options string) error {
	fmt.Fprintf(d.commands, "echo $(mount %s \"$DISK\" 2>&1 && echo mounted)\n", options)
	if answer, err := d.answers.ReadString('\n'); answer != "mounted\n" {
		return errors.Join(errors.New(answer), err)
	}
	return nil
}

// fill takes all the room that is left, and returns the file that has it.
func (d *smallDisk) fill() string {
	d.t.Helper()
	path := filepath.Join(d.path, "ballast")
	if err := os.WriteFile(path, make([]byte, 32<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("filling the disk: %v", err)
	}
	return path
}

func (d *smallDisk) startBroker(config string) *broker {
	d.t.Helper()
	b := &broker{id: 1, port: freePort(d.t), statusPort: freePort(d.t), dataDir: filepath.Join(d.path, "data"), flags: []string{"--config", configFile(d.t, config)}}
	b.launch(d.t)
	b.awaitReady(0)
	return b
}

func (b *broker) awaitHealth(status admin.HealthStatus) {
	b.t.Helper()
	b.await("have the health "+string(status), func() bool { return b.status().Health.Status == status })
}

// overflow publishes more than fits, and returns the lines that were acked.
func overflow(t *testing.T, b *broker, text string) (acked string) {
	t.Helper()
	pub := command{
		args: []string{"pub", "a", "--lines", "--print-acked", "--server", b.addr()},
		env:  []string{"AETHER_CLIENT_ACK_TIMEOUT=3s"}, stdin: strings.NewReader(text),
	}.start(t)
	pub.fails("no space left on device", "free some room")
	b.awaitHealth("disk_fault")
	if h := b.status().Health; h.Ready || !strings.Contains(h.Detail, "no space left on device") {
		t.Errorf("on a full disk its health is %+v", h)
	}
	return pub.stdout()
}

func requireHeld(t *testing.T, b *broker, want string) {
	t.Helper()
	requireSame(t, "what was acked", replay(t, b, strconv.Itoa(strings.Count(want, "\n"))), want)
}

func TestADiskThatSomethingElseFills(t *testing.T) {
	t.Parallel()
	disk := mountSmallDisk(t, "12m")
	b, acked := disk.startBroker(""), lines(1, 4000, 1000)
	publish(t, b, "a", acked).succeeds()
	limit, ballast := b.status().Journal.RetentionBytes, disk.fill()
	overflow(t, b, lines(1, 50, 10000))
	requireHeld(t, b, acked)

	for _, end := range []func(){func() { b.kill() }, func() { b.stop() }} {
		end()
		b.launch(t)
		b.awaitReady(0)
		requireHeld(t, b, acked)
		if got := b.status().Journal.RetentionBytes; got != limit {
			t.Fatalf("a restart on the full disk changed retention from %d to %d bytes", limit, got)
		}
		overflow(t, b, lines(1, 50, 10000))
	}

	if err := os.Remove(ballast); err != nil {
		t.Fatal(err)
	}
	b.awaitHealth("alone")
	publish(t, b, "b", "after\n").succeeds()
	b.kill()
	b.launch(t)
	b.awaitReady(0)
	requireHeld(t, b, acked)
	requireSame(t, "the last message", run(t, "sub", "b", "--from", "start", "--count", "1", "--server", b.addr()), "after\n")
}

func TestADiskThatTheJournalFills(t *testing.T) {
	t.Parallel()
	disk := mountSmallDisk(t, "4m")
	b, acked := disk.startBroker("retention: {bytes: 16MiB}"), lines(1, 2000, 1000)
	publish(t, b, "a", acked).succeeds()
	b.awaitStderr("retention.bytes is more than the disk has room for")
	overflow(t, b, lines(1, 4000, 1000))
	b.kill()
	b.launch(t)
	b.awaitReady(0)
	requireHeld(t, b, acked)
	overflow(t, b, lines(1, 50, 10000))

	if err := disk.mount("-o remount,size=12m"); err != nil {
		t.Fatal(err)
	}
	b.awaitHealth("alone")
	publish(t, b, "b", "after\n").succeeds()
	requireHeld(t, b, acked)
}

func TestRetentionMakesRoomOnADiskThatOneSegmentFills(t *testing.T) {
	t.Parallel()
	b := mountSmallDisk(t, "2m").startBroker("retention: {bytes: 1GiB, age: 3s}")
	pub := publish(t, b, "a", lines(1, 30, 100_000))
	b.awaitStderr("disk_fault")
	_ = pub.cmd.Process.Kill() // it fails only if that has ended by itself
	b.awaitStderr("disk_recovered")
	publish(t, b, "b", "after\n").succeeds()
}
