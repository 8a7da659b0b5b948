package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/aether/aether/internal/keyring"
)

type answer[T any] struct {
	addr  string
	value T
	err   error
}

// askAll asks at once, so that the silent cost one timeout between them, and none when they are asked again.
func askAll[T any](ctx context.Context, e *exam, addrs []string, ask func(context.Context, string) (T, error)) []answer[T] {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout())
	defer cancel()
	answers := make([]answer[T], len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		if e.silent[addr] {
			answers[i] = answer[T]{addr: addr, err: e.silence()}
			continue
		}
		asking.Go(func() {
			value, err := ask(ctx, addr)
			// A dial has a timer of its own, which may fire before the context's.
			if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
				err = e.silence()
			}
			answers[i] = answer[T]{addr, value, err}
		})
	}
	asking.Wait()
	for _, a := range answers {
		_, e.silent[a.addr] = errors.AsType[silenceError](a.err)
	}
	return answers
}

func (e *exam) silence() error { return silenceError(fmt.Sprint("no answer in ", e.Timeout())) }

type silenceError string

func (s silenceError) Error() string { return string(s) }

// reach dials a member of any kind, and proves the key to it if there is one.
func (e *exam) reach(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, e.Timeout())
	defer cancel()
	raw, err := e.Dial(ctx, addr)
	if err != nil {
		return err
	}
	defer raw.Close()
	if !e.keyed {
		return nil
	}
	ring, err := keyring.Load(e.KeyFile)
	if err != nil {
		return err
	}
	self, err := keyring.NewNode(ring, "", nil)
	if err == nil {
		_, _, err = self.Greet(ctx, raw, keyring.NodeProtocol)
	}
	return err
}

func (e *exam) reachAll(ctx context.Context, addrs []string) []answer[struct{}] {
	return askAll(ctx, e, addrs, func(ctx context.Context, addr string) (struct{}, error) { return struct{}{}, e.reach(ctx, addr) })
}

// fixFor goes by the words too, since a survey's causes come as text.
func fixFor(err error) string {
	_, unknownName := errors.AsType[*net.DNSError](err)
	_, silent := errors.AsType[silenceError](err)
	switch text := err.Error(); {
	case strings.Contains(text, "wrong mesh key"):
		return presentKey
	case strings.Contains(text, "speaks no TLS"), strings.Contains(text, "another mesh"):
		return "correct the address: something else than this mesh listens there"
	case errors.Is(err, syscall.ECONNREFUSED), strings.Contains(text, "connection refused"):
		return "nothing listens there: start it ('aether up' on that machine), or remove it if it is gone for good ('aether mesh host remove', 'aether member remove')"
	case unknownName:
		return "correct the name, or use an IP address"
	case silent, errors.Is(err, os.ErrDeadlineExceeded), strings.Contains(text, "timeout"):
		return "check that its machine is on, and that no firewall or tailnet policy closes that port to TCP or UDP"
	}
	return "check this machine's network, and the address that the other advertises (--advertise)"
}

// cause drops the wrappers that only repeat the address.
func cause(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok {
		return failed.Err
	}
	return err
}
