package bench

import (
	"errors"
	"fmt"

	"github.com/aether/aether/internal/child"
)

// Process is a Broker that runs as a child of this process.
type Process struct{ *child.Process }

// ResidentBytes returns the process's RSS.
func (p *Process) ResidentBytes() (int64, error) {
	size, err := residentBytes(p.PID())
	if err != nil {
		return 0, fmt.Errorf("read the memory use of %s: %w", p, err)
	}
	return size, nil
}

// crashes reports the brokers that ended by themselves.
func crashes(brokers []Broker) error {
	var errs []error
	for _, broker := range brokers {
		if p, ok := broker.(*Process); ok {
			errs = append(errs, p.Crash())
		}
	}
	return errors.Join(errs...)
}
