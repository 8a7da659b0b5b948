//go:build unix

package test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
)

// needsDocker is for tests that do not call t.Parallel. They share images, and Chromium
// fails the requests of other tests when this machine gains or loses a network interface.
func needsDocker(t testing.TB) {
	t.Helper()
	if out, err := exec.Command(needs(t, "docker"), "version").CombinedOutput(); err != nil {
		lacks(t, "a Docker engine: "+tail(string(out), 1))
	}
}

// succeed runs another program than aether, and returns its standard output.
func succeed(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// docker returns the words that the command prints.
func docker(t testing.TB, args ...string) []string {
	t.Helper()
	return strings.Fields(succeed(t, exec.Command("docker", args...)))
}

func uniqueName() string { return "aether-test-" + strings.ToLower(rand.Text()[:8]) }

func makeCommand(env []string, args ...string) *exec.Cmd {
	cmd := exec.Command("make", slices.Concat([]string{"--silent", "-C", ".."}, args)...)
	// The flags of a make that runs these tests are not for this one.
	cmd.Env = slices.Concat(os.Environ(), []string{"MAKEFLAGS="}, env)
	return cmd
}

// dockerfileImage returns the name of the Dockerfile's image, which the first caller builds.
func dockerfileImage(t testing.TB) string {
	t.Helper()
	needsDocker(t)
	needs(t, "make")
	name, err := buildImage()
	if err != nil {
		t.Fatal(err)
	}
	return name
}

var buildImage = sync.OnceValues(func() (string, error) {
	name := uniqueName()
	if out, err := makeCommand(nil, "image", "MESH_IMAGE="+name).CombinedOutput(); err != nil {
		return "", fmt.Errorf("make image: %w\n%s", err, out)
	}
	removeImage = func() error {
		if out, err := exec.Command("docker", "rmi", name).CombinedOutput(); err != nil {
			return fmt.Errorf("remove the image %s: %w\n%s", name, err, out)
		}
		return nil
	}
	return name, nil
})

// buildStatic makes a binary that can be its own image, as one with the race
// detector cannot. Its build id keeps that image apart from anyone else's.
var buildStatic = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "aether-static")
	cmd := exec.Command("go", "build", "-ldflags=-s -buildid="+uniqueName(), "-o", path, "../cmd/aether")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build a static aether: %w\n%s", err, out)
	}
	return path, nil
})

// staticBinary removes the image that is built from it when the test ends.
func staticBinary(t testing.TB) string {
	t.Helper()
	needsDocker(t)
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is the binary its own image")
	}
	path, err := buildStatic()
	if err != nil {
		t.Fatal(err)
	}
	program, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	sum := sha256.Sum256(program)
	t.Cleanup(func() {
		for _, id := range docker(t, "images", "-q", "--filter", fmt.Sprintf("label=aether.image=aether:%x", sum[:6])) {
			docker(t, "rmi", id)
		}
	})
	return path
}

// dockerDir is meshDir, whose containers, volumes and network go with it.
func dockerDir(t testing.TB) string {
	t.Helper()
	needsDocker(t)
	dir, err := filepath.EvalSymlinks(meshDir(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		for _, id := range owned(t, dir, "container") {
			docker(t, "rm", "--force", "--volumes", id)
		}
		for _, kind := range []string{"volume", "network"} {
			for _, id := range owned(t, dir, kind) {
				docker(t, kind, "rm", id)
			}
		}
	})
	return dir
}

// owned lists a directory's containers, volumes or networks.
func owned(t testing.TB, dir, kind string) []string {
	t.Helper()
	args := []string{kind, "ls", "-q", "--filter", "label=aether.dir=" + dir}
	if kind == "container" {
		args = append(args, "--all")
	}
	return docker(t, args...)
}

func dockerDemo(dir string, flags ...string) command {
	return command{args: slices.Concat([]string{"demo", "--driver", "docker", "--data-dir", dir, "--port", "0", "--broker-port", "0"}, flags)}
}

// asOnDockerDesktop is a client that is given one broker, and cannot reach any
// container but through its published ports.
func asOnDockerDesktop(addr string) place {
	return place{Servers: []string{addr}, Dial: func(ctx context.Context, to string) (net.Conn, error) {
		if !strings.HasPrefix(to, "127.0.0.1:") {
			return nil, errors.New("no route to a container")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", to)
	}}
}
