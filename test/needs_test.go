package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// needs returns the first of the programs that is installed. With none the test
// is skipped, or fails where CI=true.
func needs(t testing.TB, programs ...string) string {
	t.Helper()
	for _, program := range programs {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	lacks(t, strings.Join(programs, " or "))
	return ""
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
