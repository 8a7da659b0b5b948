package mesh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

const statusTimeout = 3 * time.Second

// Existing is a running mesh that belongs to someone else.
type Existing struct {
	// Servers starts with the publisher's broker. The subscriber's is next,
	// unless the mesh has only one.
	Servers []string
	// Storage is that of the publisher's broker.
	Storage string
}

// Find asks the first of servers that answers for the rest of its mesh.
func Find(ctx context.Context, servers []string) (Existing, error) {
	var errs []error
	for _, addr := range servers {
		attempt, cancel := context.WithTimeout(ctx, statusTimeout)
		status, err := admin.New(addr).Status(attempt)
		cancel()
		if err != nil {
			errs = append(errs, err)
			continue
		}
		found := Existing{Servers: []string{addr}, Storage: status.Journal.Storage}
		for _, member := range status.Members {
			if member.Linked && !member.Self {
				found.Servers = append(found.Servers, member.Address)
			}
		}
		return found, nil
	}
	return Existing{}, fmt.Errorf("no broker answers at %s (leave out --server to measure brokers of the benchmark's own): %w",
		strings.Join(servers, ", "), errors.Join(errs...))
}

// Setup measures the mesh and never signals it: it has no victims and no processes.
func (e Existing) Setup(ack client.AckLevel) bench.Setup {
	return bench.Setup{Start: func(context.Context, string) (bench.System, error) {
		// Two benchmarks on one mesh must not receive each other's messages.
		return &system{Cluster: &bench.Cluster{}, servers: e.Servers, subject: "bench." + rand.Text()[:6], ack: ack}, nil
	}}
}
