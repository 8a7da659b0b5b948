//go:build unix

package test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aether/aether/internal/keyring"
)

// requireStranger calls the broker in a container from a new one on its network.
func requireStranger(t *testing.T, container string, port int, key *keyring.Key) {
	t.Helper()
	where := docker(t, "inspect", "--format", "{{.Image}} {{.HostConfig.NetworkMode}} {{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", container)
	server := "aether://" + net.JoinHostPort(where[2], strconv.Itoa(port)) + "?pin=" + key.Pin()
	out, err := exec.Command("docker", "run", "--rm", "--network", where[1], where[0], "status", "--server", server).CombinedOutput()
	if err == nil {
		t.Errorf("another container on the network was let in:\n%s", out)
	}
	requireText(t, string(out), "needs a token")
}

// requireDiscreet searches what the engine tells of containers, and some more texts.
func requireDiscreet(t *testing.T, containers, secrets []string, texts ...string) {
	t.Helper()
	texts = append(texts, succeed(t, exec.Command("docker", slices.Concat([]string{"inspect"}, containers)...)))
	for _, id := range containers {
		logs, err := exec.Command("docker", "logs", id).CombinedOutput()
		if err != nil {
			t.Fatalf("read the log of %s: %v", id, err)
		}
		arguments, _ := exec.Command("docker", "top", id).Output() // one that has ended has no processes
		texts = append(texts, string(logs), string(arguments))
	}
	all := strings.Join(texts, "\n")
	requireText(t, all, "--mesh-key-file=")
	for i, secret := range append(secrets, "--insecure") {
		if strings.Contains(all, secret) {
			t.Errorf("the containers or their logs show secret %d of %d, where the last is --insecure", i+1, len(secrets)+1)
		}
	}
}

// requireKeyedDemo returns the key of a demo in containers.
func requireKeyedDemo(t *testing.T, demo *managed) *keyring.Key {
	t.Helper()
	ring, err := keyring.Load(filepath.Join(demo.dataDir, "mesh.key"))
	if err != nil {
		t.Fatal(err)
	}
	broker := demo.broker(1)
	token := strings.TrimSpace(run(t, "user", "add", "guest", "--role", "viewer", "--token-only", "--server", loopback(broker.InternalPort)))
	requireStranger(t, broker.ContainerName, broker.InternalPort, ring[0])
	texts := []string{demo.stdout(), demo.stderr()}
	logs, _ := filepath.Glob(filepath.Join(demo.dataDir, "logs", "*"))
	for _, path := range logs {
		text, _ := os.ReadFile(path)
		texts = append(texts, string(text))
	}
	requireDiscreet(t, owned(t, demo.dataDir, "container"), []string{ring[0].Text(), token}, texts...)
	return ring[0]
}
