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
	missing := "this needs " + strings.Join(programs, " or ")
	if os.Getenv("CI") == "true" {
		t.Fatal(missing)
	}
	t.Skip(missing)
	return ""
}
