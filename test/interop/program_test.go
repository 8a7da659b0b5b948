package interop

import (
	"bytes"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
)

// needs returns the path of a program. Without it the test is skipped, or fails
// where CI=true.
func needs(t testing.TB, program string) string {
	t.Helper()
	// Debian puts servers where only root's PATH looks.
	for _, name := range []string{program, "/usr/sbin/" + program} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	if os.Getenv("CI") != "true" {
		t.Skip("this needs " + program)
	}
	t.Fatal("this needs " + program)
	return ""
}

// These ports lie below those that the kernel hands out, and those of package test.
const firstPort, portCount = 15000, 4000

var (
	portOffset = rand.IntN(portCount)
	portsTried atomic.Int32
)

// freePort is for a program that cannot pick its own.
func freePort(t testing.TB) int {
	t.Helper()
	for range portCount {
		port := firstPort + (portOffset+int(portsTried.Add(1)))%portCount
		if l, err := net.Listen("tcp", loopback(port)); err == nil {
			check(t, l.Close())
			return port
		}
	}
	t.Fatal("no loopback port is free")
	return 0
}

// output collects what a program writes, and may be read meanwhile.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// program runs until the test ends, at the latest.
type program struct {
	cmd    *exec.Cmd
	output output // standard output and standard error
	exited chan struct{}
}

func startProgram(t testing.TB, name string, args ...string) *program {
	t.Helper()
	p := &program{cmd: exec.Command(needs(t, name), args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.SysProcAttr = &p.output, &p.output, endWithParent()
	check(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("%v wrote:\n%s", p.cmd, &p.output)
		}
	})
	return p
}

// startServer returns once the program listens on port.
func startServer(t testing.TB, port int, name string, args ...string) *program {
	t.Helper()
	p := startProgram(t, name, args...)
	eventually(t, name+" to listen", func() bool {
		conn, err := net.Dial("tcp", loopback(port))
		return err == nil && conn.Close() == nil
	})
	return p
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // it may have exited
	<-p.exited
}

// wait returns the program's exit code.
func (p *program) wait(t testing.TB) int {
	t.Helper()
	eventually(t, p.cmd.Path+" to exit", func() bool {
		select {
		case <-p.exited:
			return true
		default:
			return false
		}
	})
	return p.cmd.ProcessState.ExitCode()
}
