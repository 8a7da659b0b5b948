package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// subscribe starts aether sub on the broker, and waits until it is subscribed.
func subscribe(t testing.TB, b *broker, filter string, flags ...string) *process {
	t.Helper()
	p := start(t, slices.Concat([]string{"sub", filter, "--server", b.addr()}, flags)...)
	p.awaitStderr("subscribed to")
	return p
}

// publish starts aether pub --lines on the broker, with the text as its input.
func publish(t testing.TB, b *broker, subject, text string, flags ...string) *process {
	t.Helper()
	args := slices.Concat([]string{"pub", subject, "--lines", "--server", b.addr()}, flags)
	return command{args: args, stdin: strings.NewReader(text)}.start(t)
}

// lines returns the lines numbered first to last, each of width bytes or more.
func lines(first, last, width int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&text, "%0*d\n", width, n)
	}
	return text.String()
}

// requireSame names the first line that differs, since the texts may be huge.
func requireSame(t testing.TB, what, got, want string) {
	t.Helper()
	if got == want {
		return
	}
	gotLines, wantLines := strings.SplitAfter(got, "\n"), strings.SplitAfter(want, "\n")
	i := 0
	for gotLines[i] == wantLines[i] {
		i++
	}
	end := func(line string) string { return line[max(0, len(line)-80):] }
	t.Fatalf("%s has %d lines, want %d; line %d ends in %q, want %q",
		what, len(gotLines)-1, len(wantLines)-1, i+1, end(gotLines[i]), end(wantLines[i]))
}

// configFile writes a config.yaml in a directory of its own.
func configFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
