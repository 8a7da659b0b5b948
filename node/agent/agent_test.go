//go:build unix

package agent

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var broker1 = Name{Broker, 1}

// standIn is a config whose aether binary is a shell script.
func standIn(t *testing.T, script string) Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "aether")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return Config{DataDir: t.TempDir(), Executable: path}
}

const sleeper = "exec sleep 120"

func open(t *testing.T, cfg Config) *Agent {
	t.Helper()
	a, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, p := range a.Processes() {
			if a.watching.Err() == nil {
				if err := a.Kill(context.WithoutCancel(t.Context()), p.Name); err != nil {
					t.Error(err)
				}
			}
		}
		a.Close()
	})
	return a
}

func start(t *testing.T, a *Agent, spec Spec) Process {
	t.Helper()
	p, err := a.Start(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestALaunchIsMadeOnceAlsoAcrossAgents(t *testing.T) {
	cfg := standIn(t, sleeper)
	first := open(t, cfg)
	spec := Spec{Name: broker1, Launch: 7}
	p := start(t, first, spec)
	first.Close()

	second := open(t, cfg)
	if again := start(t, second, spec); again.PID != p.PID || again.Port != p.Port || !again.Running {
		t.Fatalf("the second agent has %+v, want the adopted %+v", again, p)
	}
	spec.Launch++
	if _, err := second.Start(t.Context(), spec); err == nil {
		t.Fatal("a second launch started beside the first")
	}
	if err := second.Stop(t.Context(), broker1); err != nil {
		t.Fatal(err)
	}
	if next := start(t, second, spec); next.PID == p.PID || next.Launch != 8 {
		t.Fatalf("the next launch is %+v", next)
	}
}

func TestAFailureIsToldWithItsLastWords(t *testing.T) {
	cfg := standIn(t, "echo starting; echo the disk is full >&2; exit 1")
	exited := make(chan struct{})
	cfg.OnExit = func() { close(exited) }
	a := open(t, cfg)
	start(t, a, Spec{Name: broker1})
	<-exited
	if p := a.Processes()[0]; p.Running || !p.Failed || p.Exit != "exit status 1: the disk is full" {
		t.Fatalf("after the exit: %+v", p)
	}
}

func TestStopKillsWhatIgnoresIt(t *testing.T) {
	cfg := standIn(t, "trap '' TERM; echo deaf; "+sleeper)
	cfg.StopTimeout = 10 * time.Millisecond
	a := open(t, cfg)
	start(t, a, Spec{Name: broker1})
	for deadline := time.Now().Add(time.Minute); a.lastWords(broker1.String()) == ""; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the script never ran")
		}
	}
	if err := a.Stop(t.Context(), broker1); err != nil {
		t.Fatal(err)
	}
	if p := a.Processes()[0]; p.Running || !strings.Contains(p.Exit, "killed") {
		t.Fatalf("after Stop: %+v", p)
	}
}

func TestPortWishesHoldUnlessTaken(t *testing.T) {
	a := open(t, standIn(t, sleeper))
	held, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	taken := held.Addr().(*net.TCPAddr).Port
	free, err := pickPort("127.0.0.1", 0, nil)
	if err != nil {
		t.Fatal(err)
	}
	if p := start(t, a, Spec{Name: broker1, Port: free, StatusPort: taken}); p.Port != free || p.StatusPort == taken || p.StatusPort == 0 {
		t.Errorf("wishing for %d and the taken %d gave %d and %d", free, taken, p.Port, p.StatusPort)
	}
	// The first has not bound its port, and never will.
	if p := start(t, a, Spec{Name: Name{Broker, 2}, Port: free}); p.Port == free {
		t.Errorf("port %d was given out twice", free)
	}
}

func TestOnlyComponentsAreRun(t *testing.T) {
	a := open(t, standIn(t, sleeper))
	if _, err := a.Start(t.Context(), Spec{Name: Name{"demo", 1}}); err == nil || len(a.Processes()) != 0 {
		t.Fatalf("Start of another command: %v", err)
	}
	args, err := a.commandLine(Spec{Name: Name{Subscriber, 2}, Peers: []string{"--insecure"}})
	if err != nil || slices.Contains(args, "--insecure") {
		t.Fatalf("a value became a flag: %q, %v", args, err)
	}
}

func TestForgetFreesTheName(t *testing.T) {
	for _, keep := range []bool{true, false} {
		t.Run(fmt.Sprint("keep=", keep), func(t *testing.T) {
			a := open(t, standIn(t, sleeper))
			start(t, a, Spec{Name: broker1})
			if err := os.MkdirAll(filepath.Join(a.dataDir(broker1), "journal"), 0o700); err != nil {
				t.Fatal(err)
			}
			if _, err := a.Forget(broker1, keep); err == nil {
				t.Fatal("a running broker was forgotten")
			}
			if err := a.Kill(t.Context(), broker1); err != nil {
				t.Fatal(err)
			}
			keptIn, err := a.Forget(broker1, keep)
			if err != nil {
				t.Fatal(err)
			}
			var want []string
			if keep {
				want = []string{filepath.Join(keptIn, "journal")}
			}
			inPlace, _ := filepath.Glob(filepath.Join(a.cfg.DataDir, "data", "*"))
			aside, _ := filepath.Glob(filepath.Join(a.cfg.DataDir, "removed", "*", "*", "*"))
			if len(inPlace) != 0 || !slices.Equal(aside, want) || len(a.Processes()) != 0 {
				t.Fatalf("left %q in place and %q aside, want only %q aside", inPlace, aside, want)
			}
		})
	}
}
