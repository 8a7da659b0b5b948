// Package driver is how an agent runs Aether's own binary on its host. Each
// form lives in a package below this one and passes the suite in drivertest.
//
// It imports nothing of Aether's.
package driver

import (
	"context"
	"errors"
)

// Driver starts and finds instances. They outlive the driver and its process,
// and a driver opened later on the same state finds them again. It is safe for
// concurrent use.
type Driver interface {
	// Start runs an instance, or fails with ErrRunning if one of that name runs.
	Start(ctx context.Context, spec Spec) (Instance, error)
	// List returns the instances that run now, ordered by name.
	List(ctx context.Context) ([]Instance, error)
	// Wait returns once the instance has ended, at once if it already has.
	Wait(ctx context.Context, instance Instance) (Exit, error)
	// Signal reaches that very instance or nothing: one that has ended is no error.
	Signal(ctx context.Context, instance Instance, signal Signal) error
	// Logs returns the last of what instances of that name have printed.
	Logs(ctx context.Context, name string, maxBytes int) ([]byte, error)
}

// ErrRunning means that the name is taken by a running instance.
var ErrRunning = errors.New("it is already running")

// Spec describes an instance. It names no program: a driver has only one.
type Spec struct {
	// Name is fit for a file name, and stays the same across restarts.
	Name string
	Args []string
	// Label is kept with the instance, for whoever finds it later.
	Label string
}

// Instance is one run of a Spec.
type Instance struct {
	// ID is never used again.
	ID    string
	Name  string
	Label string
	// PID is its process id on the host.
	PID int
}

// Exit says how an instance ended.
type Exit struct {
	// Failed is true when it is known to have ended by a signal or a status
	// other than 0.
	Failed bool
	// Status is positive only if it chose to exit with a failure.
	Status int
	// Reason is a phrase such as "exit status 1" or "signal: killed".
	Reason string
}

// Signal is a request to an instance.
type Signal int

// The signals. Terminate and Kill also reach a frozen instance.
const (
	Terminate Signal = iota
	Kill
	Freeze
	Thaw
)
