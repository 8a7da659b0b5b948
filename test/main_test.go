// Package test runs the aether binary as users do: real processes, real TCP on
// loopback. It may import whatever users may.
package test

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
)

// binDir holds the binary for the length of the run.
var binDir string

// removeImage is replaced once the tests have a Docker image to share.
var removeImage = func() error { return nil }

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "aether-test-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	binDir = dir
	baseEnv = append(baseEnv, userEnv(filepath.Join(dir, "user"))...)
	code := m.Run()
	if err := removeImage(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.RemoveAll(dir)
	os.Exit(code)
}

// userEnv has aether keep its contexts and state in dir, and not in the real user's home.
func userEnv(dir string) []string {
	return []string{"XDG_CONFIG_HOME=" + filepath.Join(dir, "config"), "XDG_STATE_HOME=" + filepath.Join(dir, "state")}
}

// binary returns the path of aether, which the first caller builds.
func binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

var build = sync.OnceValues(func() (string, error) {
	// go test reuses a result until a file or directory that the test itself
	// opened changes. It cannot see what the compiler below reads.
	for _, root := range []string{"../cmd", "../internal", "../node"} {
		if err := filepath.WalkDir(root, func(_ string, _ fs.DirEntry, err error) error { return err }); err != nil {
			return "", err
		}
	}
	path := filepath.Join(binDir, "aether")
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", raceEnabled()), "-ldflags=-w", "-o", path, "../cmd/aether")
	if !raceEnabled() {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build aether: %w\n%s", err, out)
	}
	return path, nil
})

// raceEnabled reports whether the tests, and so the binary, run under the race
// detector.
func raceEnabled() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
