package tailnettest

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// isolatedVariable holds the name of the test that a process was started for.
const isolatedVariable = "AETHER_ISOLATED_TEST"

// Isolate runs the calling test again in a process whose network namespace has
// loopback and nothing else, with env added to its environment. It returns true
// in that process, and in the first one false once the test has run:
//
//	if !tailnettest.Isolate(t) {
//		return
//	}
//
// Without root or user namespaces the test is skipped, or fails where CI=true.
func Isolate(t *testing.T, env ...string) bool {
	t.Helper()
	if outer := os.Getenv(isolatedVariable); outer != "" && strings.HasPrefix(t.Name()+"/", outer+"/") {
		requireNoRouteOut(t)
		if err := raiseLoopback(); err != nil {
			lacks(t, fmt.Sprintf("root, or a user namespace that may set up its network (%v)", err))
		}
		return true
	}
	program, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), program, argumentsFor(t)...)
	cmd.Env = slices.Concat(os.Environ(), offlineEnv("http://127.0.0.1:1"), env, []string{isolatedVariable + "=" + t.Name()})
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	if err := startInNamespace(cmd); err != nil {
		lacks(t, fmt.Sprintf("Linux with root or user namespaces, to make a network namespace (%v)", err))
	}
	err = cmd.Wait()
	// The margin keeps go test from taking the other process's verdicts for its own.
	report := "| " + strings.ReplaceAll(strings.TrimSpace(output.String()), "\n", "\n| ")
	switch {
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		t.Fatalf("in its namespace: %v\n%s", err, report)
	case strings.Contains(report, "--- SKIP: "+t.Name()+" ("):
		t.Skip(report)
	case !strings.Contains(report, "--- PASS: "+t.Name()+" ("):
		t.Fatalf("the test did not run in its namespace:\n%s", report)
	}
	t.Log("\n" + report)
	return false
}

func argumentsFor(t *testing.T) []string {
	var levels []string
	for name := range strings.SplitSeq(t.Name(), "/") {
		levels = append(levels, "^"+regexp.QuoteMeta(name)+"$")
	}
	args := []string{"-test.v", "-test.run=" + strings.Join(levels, "/")}
	if deadline, ok := t.Deadline(); ok {
		// The inner process times out first, since its stacks are the useful ones.
		args = append(args, "-test.timeout="+(time.Until(deadline)*9/10).String())
	}
	for _, name := range []string{"test.short", "test.gocoverdir"} {
		if f := flag.Lookup(name); f != nil && f.Value.String() != f.DefValue {
			args = append(args, "-"+name+"="+f.Value.String())
		}
	}
	return args
}

// requireNoRouteOut looks at the calling thread, which a test may have moved to
// a namespace of its own making.
func requireNoRouteOut(t testing.TB) {
	t.Helper()
	routes, err := os.ReadFile("/proc/thread-self/net/route")
	if err != nil {
		lacks(t, fmt.Sprintf("Linux's network namespaces (%v)", err))
	}
	for line := range strings.Lines(string(routes)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "00000000" {
			t.Fatal("this network namespace has a default route, by which tsnet could reach the Internet (call Isolate first)")
		}
	}
}

// lacks skips the test for want of something, or fails it where CI=true.
func lacks(t testing.TB, what string) {
	t.Helper()
	missing := "this needs " + what
	if os.Getenv("CI") == "true" {
		t.Fatal(missing)
	}
	t.Skip(missing)
}
