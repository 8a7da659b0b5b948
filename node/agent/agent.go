// Package agent starts, watches and stops Aether components on one host, and
// runs nothing else. It decides nothing: what has ended stays so until it is
// told otherwise. Components outlive their agent, and the next one on the same
// directory adopts them.
//
// It imports the drivers, and no other role.
package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/aether/aether/node/internal/driver"
	"github.com/aether/aether/node/internal/driver/host"
)

// Config describes one agent. Each field says what its zero value means.
type Config struct {
	// DataDir holds the components' data and logs. The caller sees to it that
	// only one agent uses it at a time.
	DataDir string
	// Driver says how components run. Empty means "host": plain processes.
	Driver string
	// Executable is the aether binary. Empty means the running program.
	Executable string
	// Host is the address that components listen on. Empty means 127.0.0.1.
	Host string
	// Insecure permits them to listen beyond loopback.
	Insecure bool
	// ConfigFile is passed to every component, unless it is empty.
	ConfigFile string
	// StopTimeout is how long a component gets to exit before it is killed.
	// Zero means 5 s.
	StopTimeout time.Duration
	// OnExit, unless nil, is called after a component has ended.
	OnExit func()
	// Logger is silent when nil.
	Logger *slog.Logger
}

// Validate touches nothing.
func (c Config) Validate() error {
	if c.Driver != "" && c.Driver != "host" {
		return fmt.Errorf("driver %q is not available in this build: use host, which runs components as plain processes", c.Driver)
	}
	if c.DataDir == "" {
		return errors.New("no data directory is set (pass --data-dir)")
	}
	return nil
}

// Process is the latest run of a component. Its Spec has the ports it was given.
type Process struct {
	Spec
	PID     int
	Running bool
	// Failed is true when it is known to have ended by a signal or an error.
	Failed bool
	// Exit says how it ended, with its last words if it failed of itself.
	Exit string
}

// process adds what the agent needs to act on one.
type process struct {
	Process
	instance driver.Instance
	ended    chan struct{}
}

// Agent is safe for concurrent use.
type Agent struct {
	cfg    Config
	driver driver.Driver

	watching context.Context
	cancel   context.CancelFunc
	watchers sync.WaitGroup

	mu        sync.Mutex
	processes map[Name]*process
}

// Open returns an agent that has adopted whatever an earlier one left running.
func Open(ctx context.Context, cfg Config) (*Agent, error) {
	cfg, err := cfg.resolve()
	if err != nil {
		return nil, err
	}
	d, err := host.Open(host.Config{Executable: cfg.Executable, Dir: cfg.DataDir, ConfigFile: cfg.ConfigFile})
	if err != nil {
		return nil, err
	}
	instances, err := d.List(ctx)
	if err != nil {
		return nil, fmt.Errorf("adopt running components: %w", err)
	}
	a := &Agent{cfg: cfg, driver: d, processes: map[Name]*process{}}
	a.watching, a.cancel = context.WithCancel(context.Background())
	for _, instance := range instances {
		var spec Spec
		if err := json.Unmarshal([]byte(instance.Label), &spec); err != nil {
			a.Close()
			return nil, fmt.Errorf("adopt %s (pid %d): %w (end that process and try again)", instance.Name, instance.PID, err)
		}
		a.mu.Lock()
		a.watch(spec, instance)
		a.mu.Unlock()
		cfg.Logger.Debug("adopted "+instance.Name, "pid", instance.PID)
	}
	return a, nil
}

func (c Config) resolve() (Config, error) {
	err := c.Validate()
	if err != nil {
		return c, err
	}
	if c.Executable == "" {
		if c.Executable, err = os.Executable(); err != nil {
			return c, fmt.Errorf("find the aether binary: %w", err)
		}
	}
	c.Host = cmp.Or(c.Host, "127.0.0.1")
	c.StopTimeout = cmp.Or(c.StopTimeout, 5*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.DataDir, err = filepath.Abs(c.DataDir)
	return c, err
}

// Close leaves the components running. No other call may be under way.
func (a *Agent) Close() {
	a.cancel()
	a.watchers.Wait()
}

// Start runs a component, unless that launch of it was already made. It fails
// while another launch is running.
func (a *Agent) Start(ctx context.Context, spec Spec) (Process, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if p := a.processes[spec.Name]; p != nil && p.Launch == spec.Launch {
		return p.Process, nil
	}
	spec, err := a.assignPorts(spec)
	if err != nil {
		return Process{}, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	args, err := a.commandLine(spec)
	if err != nil {
		return Process{}, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	label, err := json.Marshal(spec)
	if err != nil {
		return Process{}, err
	}
	instance, err := a.driver.Start(ctx, driver.Spec{Name: spec.Name.String(), Args: args, Label: string(label)})
	if err != nil {
		return Process{}, err
	}
	a.cfg.Logger.Debug("started "+instance.Name, "pid", instance.PID, "args", args)
	return a.watch(spec, instance), nil
}

// watch follows an instance until it ends. The caller holds a.mu.
func (a *Agent) watch(spec Spec, instance driver.Instance) Process {
	p := &process{Process: Process{Spec: spec, PID: instance.PID, Running: true}, instance: instance, ended: make(chan struct{})}
	a.processes[spec.Name] = p
	a.watchers.Go(func() {
		exit, ok := a.awaitExit(instance)
		if !ok {
			return
		}
		if exit.Status > 0 {
			exit.Reason += a.lastWords(instance.Name)
		}
		a.mu.Lock()
		p.Running, p.Failed, p.Exit = false, exit.Failed, exit.Reason
		a.mu.Unlock()
		close(p.ended)
		if a.cfg.OnExit != nil {
			a.cfg.OnExit()
		}
	})
	return p.Process
}

// awaitExit never takes a failure to look for an exit: that could get a
// healthy component replaced.
func (a *Agent) awaitExit(instance driver.Instance) (driver.Exit, bool) {
	for a.watching.Err() == nil {
		exit, err := a.driver.Wait(a.watching, instance)
		if err == nil {
			return exit, true
		}
		select {
		case <-a.watching.Done():
		case <-time.After(time.Second):
			a.cfg.Logger.Warn("cannot watch "+instance.Name, "error", err)
		}
	}
	return driver.Exit{}, false
}

func (a *Agent) lastWords(name string) string {
	const maxBytes = 1024
	logs, _, err := a.driver.Logs(a.watching, name, 0, maxBytes)
	if logs = bytes.TrimSpace(logs); err != nil || len(logs) == 0 {
		return ""
	}
	return ": " + string(logs[bytes.LastIndexByte(logs, '\n')+1:])
}

// Processes returns the latest run of each component, ordered by name.
func (a *Agent) Processes() []Process {
	a.mu.Lock()
	defer a.mu.Unlock()
	all := make([]Process, 0, len(a.processes))
	for _, p := range a.processes {
		all = append(all, p.Process)
	}
	slices.SortFunc(all, func(x, y Process) int {
		return cmp.Or(cmp.Compare(x.Name.Kind, y.Name.Kind), cmp.Compare(x.Name.ID, y.Name.ID))
	})
	return all
}

// Stop asks a component to exit, kills it if it takes too long, and returns
// once it is gone.
func (a *Agent) Stop(ctx context.Context, name Name) error {
	polite, cancel := context.WithTimeout(ctx, a.cfg.StopTimeout)
	defer cancel()
	if err := a.end(polite, name, driver.Terminate); err == nil || ctx.Err() != nil {
		return err
	}
	a.cfg.Logger.Warn(fmt.Sprintf("%s did not exit within %v, so it is killed", name, a.cfg.StopTimeout))
	return a.Kill(ctx, name)
}

// Kill ends a component without warning, and returns once it is gone.
func (a *Agent) Kill(ctx context.Context, name Name) error {
	return a.end(ctx, name, driver.Kill)
}

// Freeze stops a component as SIGSTOP does. One that has ended is no error.
func (a *Agent) Freeze(ctx context.Context, name Name) error {
	_, err := a.signal(ctx, name, driver.Freeze)
	return err
}

// Thaw undoes Freeze.
func (a *Agent) Thaw(ctx context.Context, name Name) error {
	_, err := a.signal(ctx, name, driver.Thaw)
	return err
}

// Logs returns the last of what a component has printed, across its restarts.
func (a *Agent) Logs(ctx context.Context, name Name, maxBytes int) ([]byte, error) {
	text, _, err := a.driver.Logs(ctx, name.String(), 0, maxBytes)
	return text, err
}

// signal returns the process that it was meant for, or nil.
func (a *Agent) signal(ctx context.Context, name Name, signal driver.Signal) (*process, error) {
	a.mu.Lock()
	p := a.processes[name]
	a.mu.Unlock()
	if p == nil {
		return nil, nil
	}
	return p, a.driver.Signal(ctx, p.instance, signal)
}

func (a *Agent) end(ctx context.Context, name Name, signal driver.Signal) error {
	p, err := a.signal(ctx, name, signal)
	if p == nil || err != nil {
		return err
	}
	select {
	case <-p.ended:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for %s (pid %d) to exit: %w", name, p.instance.PID, ctx.Err())
	}
}
