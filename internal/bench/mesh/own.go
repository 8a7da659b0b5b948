// Package mesh plugs Aether into the bench harness, through the same public
// client that users have, with its default settings.
//
// It may import internal/bench, node/client and node/admin.
package mesh

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

const (
	publishersBroker  bench.Role = "publisher's broker"
	subscribersBroker bench.Role = "subscriber's broker"
)

// Own measures brokers that it starts from an aether binary, whose path must
// be absolute. storage is "disk" or "memory". Each of settings is an
// environment variable for the brokers, as AETHER_KEY=value.
func Own(binary, storage string, ack client.AckLevel, settings ...string) bench.Setup {
	recipe := Recipe(binary, storage, settings...)
	return bench.Setup{
		Victims: []bench.Role{publishersBroker, subscribersBroker},
		Start: func(ctx context.Context, dir string) (bench.System, error) {
			cluster, err := bench.StartCluster(ctx, dir, recipe)
			if err != nil {
				return nil, err
			}
			return &system{Cluster: cluster, servers: addresses(cluster.Ports), subject: "bench", ack: ack}, nil
		},
	}
}

// Recipe runs the brokers of Own, for clients of another kind.
func Recipe(binary, storage string, settings ...string) bench.Recipe {
	return bench.Recipe{
		Command: func(i int, dir string, ports []bench.Ports) (*exec.Cmd, error) {
			cmd := brokerCommand(binary, storage, i, dir, ports)
			cmd.Env = append(cmd.Env, settings...)
			return cmd, nil
		},
		Ready: ready,
	}
}

// Cluster returns the processes of a system that a setup of this package has started.
func Cluster(sys bench.System) *bench.Cluster { return sys.(*system).Cluster }

func addresses(ports []bench.Ports) []string {
	addrs := make([]string, len(ports))
	for i, p := range ports {
		addrs[i] = p.Addr()
	}
	return addrs
}

func brokerCommand(binary, storage string, i int, dir string, ports []bench.Ports) *exec.Cmd {
	cmd := exec.Command(binary, "broker",
		"--broker-id", strconv.Itoa(i+1),
		"--host", "127.0.0.1",
		"--port", strconv.Itoa(ports[i].Main),
		"--status-port", strconv.Itoa(ports[i].Side),
		"--data-dir", filepath.Join(dir, "data"),
		"--join", strings.Join(addresses(ports), ","),
		"--storage", storage)
	// The user's settings are for their own mesh. With a mesh id of its own,
	// this one cannot merge with another that has come to use one of its ports.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "AETHER_") })
	cmd.Env = append(cmd.Env, fmt.Sprintf("AETHER_MESH_ID=bench-%d", os.Getpid()))
	return cmd
}

func ready(ctx context.Context, c *bench.Cluster, i int) error {
	const statusTimeout = 3 * time.Second
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := admin.New(c.Ports[i].Addr()).Status(ctx)
	switch {
	case err != nil:
		return err
	case status.PID != c.Processes[i].PID():
		return fmt.Errorf("another broker has taken %s", c.Ports[i].Addr())
	case !status.Health.Ready || status.PeerCount < len(c.Ports)-1:
		return fmt.Errorf("it is %s, with %d of %d peers", status.Health.Status, status.PeerCount, len(c.Ports)-1)
	}
	return nil
}
