package test

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

// baseEnv is given to every process.
var baseEnv = []string{
	// End at the first race, and otherwise skip the detector's sleep on exit. The last value of an option holds.
	"GORACE=" + os.Getenv("GORACE") + " halt_on_error=1 atexit_sleep_ms=0",
	// A busy machine must not fail a test.
	"AETHER_CLIENT_CONNECT_TIMEOUT=" + patience.String(),
	"AETHER_CLIENT_ACK_TIMEOUT=" + patience.String(),
}

// command describes one run of aether.
type command struct {
	args []string
	// program is the binary under test when empty.
	program string
	// prepare, unless nil, has the last word on the process.
	prepare func(*exec.Cmd)
	// env is added to the test's environment, less its AETHER_* variables.
	env []string
	// dir is the working directory. Empty means a new one.
	dir string
	// stdin is empty when nil.
	stdin io.Reader
	// stdout, unless nil, takes the output in place of the usual file.
	stdout *os.File
}

// process is a running or finished aether. Its output goes to files, so that
// neither it nor a child that outlives it ever waits for the test.
type process struct {
	t      testing.TB
	cmd    *exec.Cmd
	logDir string
	exited chan struct{}
}

// start runs aether in the background. See command.start.
func start(t testing.TB, args ...string) *process {
	t.Helper()
	return command{args: args}.start(t)
}

// run runs aether, requires that it exits 0, and returns its standard output.
func run(t testing.TB, args ...string) string {
	t.Helper()
	p := start(t, args...)
	p.succeeds()
	return p.stdout()
}

// start runs the command in the background. When the test ends the process is
// stopped and reaped, and if the test failed the end of its output is shown.
func (c command) start(t testing.TB) *process {
	t.Helper()
	if c.program == "" {
		c.program = binary(t)
	}
	p := &process{t: t, cmd: exec.Command(c.program, c.args...), logDir: t.TempDir(), exited: make(chan struct{})}
	p.cmd.Dir = c.dir
	if c.dir == "" {
		p.cmd.Dir = t.TempDir()
	}
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AETHER_") })
	p.cmd.Env = slices.Concat(inherited, baseEnv, c.env)
	stdout, stderr := p.create("stdout"), p.create("stderr")
	defer stdout.Close()
	defer stderr.Close()
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = c.stdin, cmp.Or(c.stdout, stdout), stderr
	p.cmd.SysProcAttr = endWithParent()
	p.cmd.WaitDelay = time.Second
	if c.prepare != nil {
		c.prepare(p.cmd)
	}
	if err := p.cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", p, err)
	}
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // wait reads the outcome from ProcessState
	}()
	t.Cleanup(p.reap)
	return p
}

// startPiped is start with a standard input that the test writes and closes.
func (c command) startPiped(t testing.TB) (*process, io.WriteCloser) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	t.Cleanup(func() { w.Close() })
	c.stdin = r
	return c.start(t), w
}

func (p *process) create(name string) *os.File {
	p.t.Helper()
	f, err := os.Create(filepath.Join(p.logDir, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return f
}

func (p *process) String() string { return "aether " + strings.Join(p.cmd.Args[1:], " ") }

func (p *process) pid() int { return p.cmd.Process.Pid }

// stdout returns what the process has written to standard output so far.
func (p *process) stdout() string { return p.read("stdout") }

// stderr returns what the process has written to standard error so far.
func (p *process) stderr() string { return p.read("stderr") }

func (p *process) read(name string) string {
	p.t.Helper()
	data, err := os.ReadFile(filepath.Join(p.logDir, name))
	if err != nil {
		p.t.Fatal(err)
	}
	return string(data)
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("send %v to %s: %v", sig, p, err)
	}
}

// wait returns the exit code, which is -1 after a fatal signal.
func (p *process) wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Fatalf("%s is still running after %v", p, patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// succeeds requires that the process exits 0.
func (p *process) succeeds() {
	p.t.Helper()
	if code := p.wait(); code != 0 {
		p.t.Fatalf("%s exited with %d", p, code)
	}
}

// fails requires that the process exits with an error that has every phrase.
func (p *process) fails(phrases ...string) {
	p.t.Helper()
	if code := p.wait(); code <= 0 {
		p.t.Fatalf("%s exited with %d, want a failure", p, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(p.stderr(), phrase) {
			p.t.Errorf("the error of %s lacks %q", p, phrase)
		}
	}
}

// stop sends SIGTERM and requires that the process exits 0.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	p.succeeds()
}

// kill is kill -9, and returns once the process is gone.
func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	p.wait()
}

// awaitStdout waits until standard output has the text.
func (p *process) awaitStdout(text string) {
	p.t.Helper()
	p.await("print "+text, func() bool { return strings.Contains(p.stdout(), text) })
}

// awaitStderr waits until standard error has the text.
func (p *process) awaitStderr(text string) {
	p.t.Helper()
	p.await("say "+text, func() bool { return strings.Contains(p.stderr(), text) })
}

// await is eventually, but gives up as soon as the process has exited.
func (p *process) await(what string, done func() bool) {
	p.t.Helper()
	eventually(p.t, p.String()+" to "+what, func() bool {
		running := p.running()
		if done() {
			return true
		}
		if !running {
			p.t.Fatalf("%s exited with %d and did not %s", p, p.wait(), what)
		}
		return false
	})
}

// reap asks before it kills, so that a process can stop its own children.
func (p *process) reap() {
	_ = p.cmd.Process.Signal(syscall.SIGCONT) // each fails only if it has exited
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.t.Errorf("%s ignored SIGTERM for %v", p, patience)
		_ = p.cmd.Process.Kill()
		<-p.exited
	}
	stderr := p.stderr()
	for _, crash := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if at := strings.Index("\n"+stderr, crash); at >= 0 {
			p.t.Errorf("%s crashed:\n%.8000s", p, stderr[at:])
		}
	}
	if p.t.Failed() {
		p.t.Logf("%s (%v)\nstdout:\n%s\nstderr:\n%s", p, p.cmd.ProcessState, tail(p.stdout(), 40), tail(stderr, 60))
	}
}

// tail returns the last lines of text, each cut to a readable length.
func tail(text string, lines int) string {
	all := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	var out bytes.Buffer
	for _, line := range all[max(0, len(all)-lines):] {
		out.WriteString("  " + line[:min(len(line), 400)] + "\n")
	}
	return strings.TrimSuffix(out.String(), "\n")
}
