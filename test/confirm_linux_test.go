package test

import (
	"os"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// openTerminal returns the two ends of a pseudo-terminal.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { keyboard.Close() })
	must(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(err)
	terminal, err = os.OpenFile("/dev/pts/"+strconv.Itoa(n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(err)
	t.Cleanup(func() { terminal.Close() })
	return keyboard, terminal
}

func TestWhatDeletesDataGoesAheadOnlyOnAYes(t *testing.T) {
	t.Parallel()
	// With no broker, a command that goes ahead is told so by the orchestrator.
	o := startOrchestrator(t, meshDir(t), 0)
	keyboard, terminal := openTerminal(t)
	onTerminal := func(line string) *process {
		c := o.meshCommand(line)
		c.stdin = terminal
		return c.start(t)
	}
	for line, question := range map[string]string{
		"kill 2 --wipe":   "Kill broker-2 and delete its data? [y/N]",
		"remove broker-2": "Drain broker-2, stop it for good and delete its data? [y/N]",
	} {
		for answer, outcome := range map[string]string{"\n": "nothing was done", "no\n": "nothing was done", "Y\n": "there is no broker-2"} {
			p := onTerminal(line)
			p.awaitStderr(question)
			if _, err := keyboard.WriteString(answer); err != nil {
				t.Fatal(err)
			}
			p.fails(outcome)
		}
		p := onTerminal(line)
		p.awaitStderr(question)
		p.signal(syscall.SIGINT)
		p.fails("interrupted")
		onTerminal(line + " --yes").fails("there is no broker-2")
		o.startCLI(line).fails("nothing was done", "pass --yes")
	}
	onTerminal("kill 2").fails("there is no broker-2")
	onTerminal("remove publisher-2").fails("there is no publisher-2")
}
