// Package deploy installs Aether as users do: by Nix, by Ansible and from packages.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// patience bounds every wait. It is no goal: only a hang should reach it.
const patience = 2 * time.Minute

// checkout is the root of the source tree.
func checkout(t testing.TB) string {
	t.Helper()
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	return root
}

// needs skips the test unless all the programs are installed, or fails it where CI=true.
func needs(t testing.TB, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacks(t, program)
		}
	}
}

// lacks skips the test for want of something, or fails it where CI=true.
func lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("this needs " + what)
	}
	t.Skip("this needs " + what)
}

// eventually polls until done. what completes the phrase "waiting for".
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v of waiting for %s", patience, what)
		}
	}
}
