// Package chaos runs load and seeded faults on a mesh of real broker processes
// that it starts itself, and has package history judge what its clients saw.
//
// It uses the mesh as users do, and may import only node/client, node/admin,
// internal/child and internal/history.
package chaos

import (
	"errors"
	"fmt"
	"time"

	"github.com/aether/aether/internal/child"
	"github.com/aether/aether/node/client"
)

const (
	// One broker has no second copy to come back from.
	minBrokers, maxBrokers = 2, 16
	// Below minRate, messages are too far apart to time a stall by.
	minRate, maxRate = 100, 1_000_000
)

// Options describes a run.
type Options struct {
	// Binary is the absolute path of aether.
	Binary string
	// Duration is how long new faults begin. The last one runs to its end.
	Duration time.Duration
	Brokers  int
	// Seed fixes the faults, their order, victims and lengths.
	Seed uint64
	// Faults lists names. Empty means all that are within the promises and that
	// this platform allows.
	Faults []string
	// Rate is messages a second, of all publishers together.
	Rate int
	Ack  client.AckLevel
	// Dir is where the run makes its own directory. Empty means the temporary one.
	Dir string
	// Keep leaves that directory even when nothing went wrong.
	Keep bool
	// Progress, if set, hears of each step as it begins.
	Progress func(elapsed time.Duration, acked uint64, step string)
}

// DefaultOptions lacks only the binary and the seed.
func DefaultOptions() Options {
	return Options{Duration: time.Minute, Brokers: 3, Rate: 5000, Ack: client.Durable}
}

// Validate refuses what cannot be run.
func (o Options) Validate() error {
	switch {
	case !child.Unix:
		return errors.New("chaos needs Unix signals, which this platform lacks")
	case o.Duration <= 0:
		return errors.New("--duration must be more than 0")
	case o.Brokers < minBrokers || o.Brokers > maxBrokers:
		return fmt.Errorf("--brokers is %d: choose %d to %d", o.Brokers, minBrokers, maxBrokers)
	case o.Rate < minRate || o.Rate > maxRate:
		return fmt.Errorf("--rate is %d: choose %d to %d messages a second", o.Rate, minRate, maxRate)
	}
	_, err := chooseFaults(o.Faults)
	return err
}
