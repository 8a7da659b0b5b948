package bench

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
)

const logTailBytes = 1500

// Process is a Broker that runs as a child of this process.
type Process struct {
	name    string
	cmd     *exec.Cmd
	logPath string
	killed  atomic.Bool
	exited  chan struct{}
}

// startProcess runs cmd and keeps its output in cmd.Dir.
func startProcess(name string, cmd *exec.Cmd) (*Process, error) {
	p := &Process{name: name, cmd: cmd, logPath: filepath.Join(cmd.Dir, "output.log"), exited: make(chan struct{})}
	log, err := os.Create(p.logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	go func() {
		_ = cmd.Wait() // crash reports how it ended
		close(p.exited)
	}()
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Kill sends SIGKILL, which also ends a frozen process, and does not wait.
func (p *Process) Kill() error {
	if err := p.crash(); err != nil {
		return err
	}
	p.killed.Store(true)
	return p.cmd.Process.Kill()
}

// Freeze sends SIGSTOP. Its sockets stay open, as those of a hung host do.
func (p *Process) Freeze() error { return freeze(p.cmd.Process) }

// ResidentBytes returns the process's RSS.
func (p *Process) ResidentBytes() (int64, error) {
	size, err := residentBytes(p.PID())
	if err != nil {
		return 0, fmt.Errorf("read the memory use of %s: %w", p.name, err)
	}
	return size, nil
}

// crash describes the process's end, if it has ended without being killed here.
// The error quotes its output, since the file is about to be removed.
func (p *Process) crash() error {
	select {
	case <-p.exited:
	default:
		return nil
	}
	if p.killed.Load() {
		return nil
	}
	output, _ := os.ReadFile(p.logPath) // the exit is worth reporting without it
	if at := bytes.Index(output, []byte("panic: ")); at >= 0 {
		output = output[at:min(len(output), at+logTailBytes)]
	}
	output = bytes.TrimSpace(output[max(0, len(output)-logTailBytes):])
	return fmt.Errorf("%s ended (%s); its last output:\n%s", p.name, p.cmd.ProcessState, output)
}

// crashes reports the brokers that ended by themselves.
func crashes(brokers []Broker) error {
	var errs []error
	for _, broker := range brokers {
		if p, ok := broker.(*Process); ok {
			errs = append(errs, p.crash())
		}
	}
	return errors.Join(errs...)
}
