// Package bench measures a message broker: throughput, latency, the stall
// after a fault, and memory. It knows no broker. Each is plugged in through
// System and Flow, so that all are measured by the same code, and every measure
// fails unless each message arrives once, whole and in order.
//
// It imports only internal/child of this module.
package bench

import "context"

// Setup is one way to run one product.
type Setup struct {
	// Start brings up fresh brokers that keep their files in dir.
	Start func(ctx context.Context, dir string) (System, error)
	// Unacked marks a product that never acknowledges a publish.
	Unacked bool
	// Victims are the brokers whose failure is worth measuring, each in a run
	// of its own. With none, no stall is measured.
	Victims []Role
}

// Role names a broker by what it does for a flow.
type Role string

// System is a set of running brokers.
type System interface {
	// Connect opens a publisher and, on another broker, a subscriber that
	// feeds sink. It returns once a message sent would be delivered.
	Connect(ctx context.Context, pattern Pattern, sink *Sink) (Flow, error)
	// Brokers is empty when the processes are not the benchmark's own.
	Brokers() []Broker
	// Close ends the brokers that were started for the benchmark.
	Close()
}

// Broker is one process of a System.
type Broker interface {
	Kill() error
	Freeze() error
	ResidentBytes() (int64, error)
}

// Pattern tells a System how a flow will be used, so that it can pick the
// client settings that suit that use best.
type Pattern int

const (
	// Bulk calls Send as fast as it can.
	Bulk Pattern = iota
	// Paced calls Send at a fixed rate, or SendAcked one message at a time.
	Paced
	// Failover calls SendAcked while a broker fails. The flow must retry until
	// it has its ack, and the retries must not reach the subscriber twice.
	Failover
)

// Flow is a publisher and its subscriber. One goroutine calls its methods, and
// reuses the payloads as soon as a call returns.
type Flow interface {
	// Send publishes in order without waiting for acks.
	Send(ctx context.Context, payloads [][]byte) error
	// SendAcked publishes one message and waits for its ack.
	SendAcked(ctx context.Context, payload []byte) error
	// Flush waits for the ack of everything sent.
	Flush(ctx context.Context) error
	// Broker finds the one that has the role now.
	Broker(ctx context.Context, role Role) (Broker, error)
	Close()
}
