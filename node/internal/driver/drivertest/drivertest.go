// Package drivertest is the suite that every driver must pass.
//
// The program under the driver is the test binary itself, whose TestMain must
// call ActAsInstance first.
//
// It imports only driver.
package drivertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/node/internal/driver"
)

const (
	instanceArg = "drivertest-instance"
	deadline    = 30 * time.Second
)

// ActAsInstance never returns in a process that the suite started.
func ActAsInstance() {
	if len(os.Args) < 3 || os.Args[1] != instanceArg {
		return
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	fmt.Printf("arguments %q\n", os.Args[2:])
	fmt.Fprintln(os.Stderr, "started")
	if os.Args[2] == "fail" {
		os.Exit(3)
	}
	select {
	case <-terminated:
	case <-time.After(4 * deadline): // a suite that was killed leaves nothing for long
	}
	os.Exit(0)
}

// Run tests a driver. newHost makes an empty host and returns a function that
// opens a driver on it, as an agent does each time it starts.
func Run(t *testing.T, newHost func(*testing.T) (open func() driver.Driver)) {
	for name, test := range map[string]func(*suite){
		"arguments arrive and output is kept": (*suite).output,
		"a failure is reported":               (*suite).failure,
		"terminate ends it cleanly":           (*suite).terminate,
		"signals reach a frozen instance":     (*suite).frozen,
		"a name runs once":                    (*suite).oneName,
		"a later driver adopts it":            (*suite).adoption,
		"a stale instance is harmless":        (*suite).stale,
		"wait gives up with its context":      (*suite).cancelWait,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), deadline)
			defer cancel()
			open := newHost(t)
			test(&suite{T: t, ctx: ctx, open: open, driver: open()})
		})
	}
}

type suite struct {
	*testing.T
	ctx    context.Context
	open   func() driver.Driver
	driver driver.Driver
}

func (s *suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *suite) logs(name string, maxBytes int) string {
	s.Helper()
	logs, _, err := s.driver.Logs(s.ctx, name, 0, maxBytes)
	s.must(err)
	return string(logs)
}

// start returns once the instance handles signals.
func (s *suite) start(name string, args ...string) driver.Instance {
	s.Helper()
	starts := func() int { return strings.Count(s.logs(name, 1<<16), "started\n") }
	before, d := starts(), s.driver
	instance, err := d.Start(s.ctx, driver.Spec{Name: name, Args: append([]string{instanceArg}, args...), Label: "label\nof " + name})
	s.must(err)
	s.Cleanup(func() {
		s.must(d.Signal(context.Background(), instance, driver.Kill))
		_, err := d.Wait(context.Background(), instance)
		s.must(err)
	})
	for starts() == before {
		s.must(s.ctx.Err())
		time.Sleep(5 * time.Millisecond)
	}
	return instance
}

func (s *suite) end(instance driver.Instance, signal driver.Signal) driver.Exit {
	s.Helper()
	s.must(s.driver.Signal(s.ctx, instance, signal))
	exit, err := s.driver.Wait(s.ctx, instance)
	s.must(err)
	return exit
}

func (s *suite) wantRunning(want ...driver.Instance) {
	s.Helper()
	got, err := s.driver.List(s.ctx)
	s.must(err)
	if !slices.Equal(got, want) {
		s.Fatalf("List = %+v, want %+v", got, want)
	}
}

func (s *suite) output() {
	s.start("a", "serve", "two words", "$HOME")
	if got, want := s.logs("a", 1<<16), `["serve" "two words" "$HOME"]`; !strings.Contains(got, want) {
		s.Errorf("Logs = %q, want it to hold %s", got, want)
	}
	if got := s.logs("a", 4); len(got) != 4 {
		s.Errorf("Logs within 4 bytes = %q", got)
	}
}

func (s *suite) failure() {
	exit, err := s.driver.Wait(s.ctx, s.start("a", "fail"))
	s.must(err)
	if !exit.Failed || exit.Status != 3 || !strings.Contains(exit.Reason, "3") {
		s.Errorf("Wait = %+v, want a failure with status 3", exit)
	}
	s.wantRunning()
}

func (s *suite) terminate() {
	b, a := s.start("b", "serve"), s.start("a", "serve")
	s.wantRunning(a, b)
	if exit := s.end(a, driver.Terminate); exit.Failed {
		s.Errorf("after Terminate, Wait = %+v", exit)
	}
	s.wantRunning(b)
}

func (s *suite) frozen() {
	for signal, wantFailed := range map[driver.Signal]bool{driver.Terminate: false, driver.Kill: true} {
		a := s.start("a", "serve")
		for _, step := range []driver.Signal{driver.Freeze, driver.Thaw, driver.Freeze} {
			s.must(s.driver.Signal(s.ctx, a, step))
			s.wantRunning(a)
		}
		if exit := s.end(a, signal); exit.Failed != wantFailed {
			s.Errorf("after signal %d, Wait = %+v", signal, exit)
		}
	}
}

func (s *suite) oneName() {
	a := s.start("a", "serve")
	for _, d := range []driver.Driver{s.driver, s.open()} {
		if _, err := d.Start(s.ctx, driver.Spec{Name: "a", Args: []string{instanceArg, "fail"}}); !errors.Is(err, driver.ErrRunning) {
			s.Errorf("second Start: %v, want ErrRunning", err)
		}
	}
	s.wantRunning(a)
}

func (s *suite) adoption() {
	a, b := s.start("a", "serve"), s.start("b", "serve")
	s.end(b, driver.Kill)
	s.driver = s.open()
	s.wantRunning(a)
	s.end(a, driver.Terminate)
	s.wantRunning()
}

func (s *suite) stale() {
	old := s.start("a", "serve")
	s.end(old, driver.Kill)
	successor := s.start("a", "serve")
	if old.ID == successor.ID {
		s.Fatalf("the id %s was used twice", old.ID)
	}
	old.PID = successor.PID // as when the system hands a pid out again
	s.end(old, driver.Kill)
	if exit := s.end(successor, driver.Terminate); exit.Failed {
		s.Errorf("a signal to the old instance reached its successor: %+v", exit)
	}
}

func (s *suite) cancelWait() {
	a := s.start("a", "serve")
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	if _, err := s.driver.Wait(ctx, a); !errors.Is(err, context.Canceled) {
		s.Errorf("Wait: %v, want context.Canceled", err)
	}
	s.wantRunning(a)
}
