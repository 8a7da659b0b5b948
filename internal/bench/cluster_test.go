//go:build unix

package bench

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestCloseEndsAFrozenBroker(t *testing.T) {
	c, err := StartCluster(t.Context(), t.TempDir(), Recipe{
		Command: func(int, string, []Ports) (*exec.Cmd, error) { return exec.Command("sleep", "600"), nil },
		Ready:   func(context.Context, *Cluster, int) error { return nil },
	})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(c.Processes[0].Freeze(), c.Processes[1].Kill()); err != nil {
		t.Error(err)
	}
	c.Close()
	for _, p := range c.Processes {
		if err := syscall.Kill(p.PID(), 0); !errors.Is(err, syscall.ESRCH) {
			t.Errorf("%s is still there: %v", p, err)
		}
	}
	if err := crashes(c.Brokers()); err != nil {
		t.Errorf("a deliberate kill was reported as a crash: %v", err)
	}
}

func TestBrokerThatExitsIsRetriedAndThenQuoted(t *testing.T) {
	attempts := 0
	_, err := StartCluster(t.Context(), t.TempDir(), Recipe{
		Command: func(i int, _ string, _ []Ports) (*exec.Cmd, error) {
			if i != 1 {
				return exec.Command("sleep", "600"), nil
			}
			attempts++
			return exec.Command("sh", "-c", "echo the port is in use >&2; exit 3"), nil
		},
		Ready: func(context.Context, *Cluster, int) error { return errors.New("joining") },
	})
	for _, want := range []string{"broker 2", "exit status 3", "the port is in use"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error lacks %q: %v", want, err)
		}
	}
	if attempts != startAttempts {
		t.Errorf("%d attempts, want %d", attempts, startAttempts)
	}
}

func TestRestartReplacesOneBrokerInItsDirectory(t *testing.T) {
	var dirs []string
	asked := 0
	c, err := StartCluster(t.Context(), t.TempDir(), Recipe{
		Command: func(_ int, dir string, _ []Ports) (*exec.Cmd, error) {
			dirs = append(dirs, dir)
			return exec.Command("sleep", "600"), nil
		},
		Ready: func(context.Context, *Cluster, int) error {
			if len(dirs) > ClusterSize {
				if asked++; asked < 3 {
					return errors.New("joining")
				}
			}
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	old := c.Processes[1]
	if _, err := c.Restart(t.Context(), 1); err != nil {
		t.Fatal(err)
	}
	if old.Running() || !c.Processes[1].Running() || dirs[ClusterSize] != dirs[1] || asked != 3 {
		t.Errorf("old one running: %v, new one: %v, in %v, asked %d times if ready", old.Running(), c.Processes[1].Running(), dirs, asked)
	}
}
