package chaos

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/aether/aether/internal/child"
	"github.com/aether/aether/node/admin"
)

// askTimeout bounds one call to a broker, which may be frozen.
const askTimeout = 5 * time.Second

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// broker is one seat in the mesh. Its process, ports and identity come and go.
type broker struct {
	id    int
	dir   string
	state atomic.Pointer[brokerState]
}

// brokerState never changes, so that clients and proxies can read it while a
// fault puts another in its place.
type brokerState struct {
	port, statusPort uint16
	// process is nil from an end that was meant until the next start.
	process *child.Process
}

// crashError is the end of a process that nobody asked for.
type crashError struct{ error }

func (b *broker) String() string       { return fmt.Sprintf("broker %d", b.id) }
func (b *broker) dataDir() string      { return filepath.Join(b.dir, "data") }
func (b *broker) current() brokerState { return *b.state.Load() }

// addr reaches it directly, past any proxy.
func (b *broker) addr() string { return netip.AddrPortFrom(loopback, b.current().port).String() }

func (b *broker) setProcess(p *child.Process) {
	state := b.current()
	state.process = p
	b.state.Store(&state)
}

func (b *broker) running() bool {
	p := b.current().process
	return p != nil && p.Running()
}

// crash reports each one once.
func (b *broker) crash() error {
	p := b.current().process
	if p == nil || p.Running() {
		return nil
	}
	b.setProcess(nil)
	return crashError{p.Crash()}
}

// status makes sure of who answers: while a broker is down, its port is anybody's.
func (b *broker) status() (admin.Status, error) {
	p := b.current().process
	if p == nil {
		return admin.Status{}, fmt.Errorf("%s is not running", b)
	}
	ctx, cancel := context.WithTimeout(context.Background(), askTimeout)
	defer cancel()
	status, err := admin.New(b.addr(), admin.Options{}).Status(ctx)
	if err == nil && status.PID != p.PID() {
		err = fmt.Errorf("another broker has taken the port of %s", b)
	}
	return status, err
}

// ask calls the broker's routes, once it is known to be the one at its address.
func (b *broker) ask(ctx context.Context, call func(context.Context, *admin.Client, admin.Status) error) error {
	status, err := b.status()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return call(ctx, admin.New(b.addr(), admin.Options{}), status)
}

// kill signals all before it waits for any.
func kill(victims ...*broker) (err error) {
	var dying []*child.Process
	for _, b := range victims {
		err = errors.Join(err, b.crash())
		if p := b.current().process; p != nil {
			b.setProcess(nil)
			_ = p.Kill() // fails only when it has just ended
			dying = append(dying, p)
		}
	}
	for _, p := range dying {
		p.Wait()
	}
	return err
}

func (b *broker) stop() error {
	_ = b.current().process.Terminate() // awaitExit tells of one that has already ended
	return b.awaitExit("SIGTERM")
}

// retire takes it off the roster, upon which it drains and exits.
func (b *broker) retire() error {
	err := b.ask(context.Background(), func(ctx context.Context, c *admin.Client, self admin.Status) error {
		return c.RemoveMember(ctx, self.Incarnation)
	})
	// One that had drained already may be gone before it answers, so its exit decides.
	if stuck := b.awaitExit("its removal"); stuck != nil {
		return errors.Join(stuck, err)
	}
	return nil
}

func (b *broker) awaitExit(cause string) error {
	p := b.current().process
	return await(func() (bool, error) {
		if p.Succeeded() {
			b.setProcess(nil)
			return true, nil
		}
		if err := b.crash(); err != nil {
			return true, err
		}
		return false, fmt.Errorf("%s still runs after %s", b, cause)
	})
}

func (b *broker) drain() error {
	err := b.ask(context.Background(), func(ctx context.Context, c *admin.Client, _ admin.Status) error { return c.Drain(ctx) })
	if err != nil {
		return err
	}
	return await(func() (bool, error) {
		status, err := b.status()
		if err == nil && status.Health.Status != admin.HealthDrained {
			err = unwell(status)
		}
		return err == nil, err
	})
}
