package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/aether/aether/internal/bench"
)

const mosquittoSetup = "mosquitto"

func locateMosquitto(ctx context.Context, binary string) (path, version string, err error) {
	if binary != "" {
		path, err = locate(binary)
	} else if path, err = locate("mosquitto"); err != nil {
		path, err = locate("/usr/sbin/mosquitto") // where only root's PATH looks
	}
	if err != nil {
		return "", "", fmt.Errorf("find mosquitto (install it, or pass --mosquitto): %w", err)
	}
	out, err := exec.CommandContext(ctx, path, "-h").Output() // which fails even as it prints
	if version, _, _ = strings.Cut(string(out), "\n"); version == "" {
		return "", "", fmt.Errorf("ask %s for its version: %w", path, err)
	}
	return path, version, nil
}

// With its default of 1,000 queued messages, Mosquitto would drop what a subscriber has yet
// to take. As root it would change its user, and then outlive a benchmark that is killed.
const mosquittoConfig = `listener %d 127.0.0.1
allow_anonymous true
persistence false
max_queued_messages 0
max_inflight_messages %d
log_type error
user %s
`

func (b *gatewayBench) mosquittoServer() server {
	recipe := bench.Recipe{
		Size: 1,
		Command: func(_ int, dir string, ports []bench.Ports) (*exec.Cmd, error) {
			self, err := user.Current()
			if err != nil {
				return nil, err
			}
			// Unlike a Go program, it does not raise its own limit on open files.
			path, files := filepath.Join(dir, "mosquitto.conf"), strconv.Itoa(b.connections+256)
			cmd := exec.Command("sh", "-c", `ulimit -Sn "$0" && exec "$@"`, files, b.mosquitto, "-c", path)
			return cmd, os.WriteFile(path, fmt.Appendf(nil, mosquittoConfig, ports[0].Main, b.mosquittoInflight, self.Username), 0o600)
		},
		Ready: func(ctx context.Context, c *bench.Cluster, _ int) error {
			conn, err := dialMQTT(ctx, c.Ports[0].Addr(), "ready", idleBufferBytes)
			if err == nil {
				conn.Close()
			}
			return err
		},
	}
	return server{mosquittoSetup, func(ctx context.Context, dir string) (*bench.Cluster, error) {
		return bench.StartCluster(ctx, dir, recipe)
	}}
}
