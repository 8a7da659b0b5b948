// Package child runs the brokers that bench and chaos start for themselves. It
// tells a crash from an end that was asked for, and on Linux no child outlives
// its parent.
//
// It imports nothing of Aether's.
package child

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
)

// LogName is the file in a process's working directory that its output is added to.
const LogName = "output.log"

const logTailBytes = 1500

// Process is a running or finished child.
type Process struct {
	name     string
	cmd      *exec.Cmd
	logStart int64
	killed   atomic.Bool
	exited   chan struct{}
}

// Start runs cmd, which must have a Dir.
func Start(name string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.OpenFile(filepath.Join(cmd.Dir, LogName), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	before, err := log.Stat()
	if err != nil {
		return nil, err
	}
	p := &Process{name: name, cmd: cmd, logStart: before.Size(), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	go func() {
		_ = cmd.Wait() // Crash reports how it ended
		close(p.exited)
	}()
	return p, nil
}

func (p *Process) String() string { return p.name }

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Wait returns once the process has ended.
func (p *Process) Wait() { <-p.exited }

// Running is true until the process has ended, also while it is frozen.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Succeeded reports whether it has ended with status 0.
func (p *Process) Succeeded() bool { return !p.Running() && p.cmd.ProcessState.Success() }

// Kill sends SIGKILL, which also ends a frozen process, and does not wait.
func (p *Process) Kill() error {
	if err := p.Crash(); err != nil {
		return err
	}
	p.killed.Store(true)
	return p.cmd.Process.Kill()
}

// Terminate sends SIGTERM, and does not wait.
func (p *Process) Terminate() error { return p.cmd.Process.Signal(syscall.SIGTERM) }

// Crash describes the process's end, if it has ended without being killed here.
// The error quotes its output, since the file may be about to be removed.
func (p *Process) Crash() error {
	if p.Running() || p.killed.Load() {
		return nil
	}
	output, _ := os.ReadFile(filepath.Join(p.cmd.Dir, LogName)) // the exit is worth reporting without it
	output = output[min(p.logStart, int64(len(output))):]
	if at := bytes.Index(output, []byte("panic: ")); at >= 0 {
		output = output[at:min(len(output), at+logTailBytes)]
	}
	output = bytes.TrimSpace(output[max(0, len(output)-logTailBytes):])
	return fmt.Errorf("%s ended (%s); its last output:\n%s", p.name, p.cmd.ProcessState, output)
}
