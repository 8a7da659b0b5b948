package chaos

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// mesh is what a run tests. Clients may call members, access and retention at any time.
type mesh interface {
	open(context.Context) error
	// close leaves nothing but the run's directory. With keep, all the data is in that.
	close(keep bool) error

	members() []member
	// access is a native client's, which starts with the nth broker.
	access(n int) client.Options
	// retention is the size of each journal, in bytes.
	retention() int

	inflict(fault, *blow) error
	// revive starts what a failed fault has left down.
	revive() error
	awaitWhole() error
	// crash reports, once each, the processes that have ended by themselves.
	crash() error
}

// member is one of a mesh's brokers.
type member interface {
	fmt.Stringer
	addr() string
	running() bool
	status() (admin.Status, error)
	ask(context.Context, func(context.Context, *admin.Client, admin.Status) error) error
}

func statusesOf(m mesh) (all []admin.Status, err error) {
	for _, b := range m.members() {
		status, err := b.status()
		if err != nil {
			return nil, err
		}
		all = append(all, status)
	}
	return all, nil
}

// checkWhole objects unless the brokers are well and linked, and know of no others.
func checkWhole(statuses []admin.Status) error {
	for _, s := range statuses {
		for _, other := range s.Members {
			if !slices.ContainsFunc(statuses, func(s admin.Status) bool { return s.Incarnation == other.Incarnation }) {
				return fmt.Errorf("broker %d still has %s on its roster", s.BrokerID, other.Incarnation)
			}
			if !other.Alive {
				return fmt.Errorf("memberlist on broker %d takes broker %d for dead", s.BrokerID, other.BrokerID)
			}
		}
		if s.Health.Status != admin.HealthOK {
			return unwell(s)
		}
		if s.PeerCount != len(statuses)-1 {
			return fmt.Errorf("broker %d is linked to %d of %d peers", s.BrokerID, s.PeerCount, len(statuses)-1)
		}
	}
	return nil
}

func unwell(s admin.Status) error {
	return fmt.Errorf("broker %d is %s: %s", s.BrokerID, s.Health.Status, s.Health.Detail)
}

// awaitLevel waits until brokers that take in nothing new know of the same messages.
func awaitLevel(m mesh) error {
	return await(func() (bool, error) {
		if err := m.crash(); err != nil {
			return true, err
		}
		statuses, err := statusesOf(m)
		if err != nil {
			return slices.ContainsFunc(m.members(), func(b member) bool { return !b.running() }), err
		}
		for _, s := range statuses {
			if first := statuses[0]; s.MessagesPublished != first.MessagesPublished {
				return false, fmt.Errorf("broker %d knows of %d messages, and broker %d of %d", s.BrokerID, s.MessagesPublished, first.BrokerID, first.MessagesPublished)
			}
		}
		return true, nil
	})
}

// inherited picks the variables that a child gets. Not all of Aether's start with
// AETHER_, so it is safer to name those that may pass.
func inherited(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(v, prefix) })
	})
}
