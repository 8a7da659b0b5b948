package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

const noBrokerRemedy = "Start a mesh with 'aether demo' or a broker with 'aether broker', or name a running one with --server HOST:PORT or AETHER_SERVER."

var errInterrupted = errors.New("interrupted")

// connect reaches a broker or gives up soon. Once connected, the client fails
// over and retries for as long as the command runs.
func connect(ctx context.Context, in invocation) (*client.Client, error) {
	opts := in.cfg.ClientOptions()
	opts.Logger, opts.Name = in.log, cmp.Or(opts.Name, fmt.Sprint(in.cmd.Name(), "-", os.Getpid()))
	attempt, cancel := context.WithTimeout(ctx, in.cfg.Client.ConnectTimeout)
	defer cancel()
	c, err := client.Connect(attempt, opts)
	switch {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		return nil, errInterrupted
	case attempt.Err() != nil:
		return nil, fmt.Errorf("%w\n%s", err, noBrokerRemedy)
	}
	return nil, err
}

// requestTimeout bounds a command that asks a broker something, should the
// broker freeze after it has answered the first time.
const requestTimeout = time.Minute

// adminTool is tool for a command that asks the first broker that answers. The
// answer, that broker's status, is handed on.
func adminTool(act func(context.Context, invocation, *admin.Client, admin.Status) error) runFunc {
	return tool(func(ctx context.Context, in invocation) error {
		broker, status, err := firstAnswer(ctx, in.cfg.Servers(), in.cfg.Client.ConnectTimeout)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeoutCause(ctx, requestTimeout,
			fmt.Errorf("%s did not answer in %v", status.Broker, requestTimeout))
		defer cancel()
		return act(ctx, in, broker, status)
	})
}

// firstAnswer asks all the brokers at once, so that the silent ones cost one
// timeout between them, and prefers them in order.
func firstAnswer(ctx context.Context, addrs []string, timeout time.Duration) (*admin.Client, admin.Status, error) {
	type answer struct {
		status admin.Status
		err    error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers := make([]chan answer, len(addrs))
	for i, addr := range addrs {
		answers[i] = make(chan answer, 1)
		asking.Go(func() {
			status, err := admin.New(addr).Status(attempt)
			answers[i] <- answer{status, err}
		})
	}
	var causes []string
	for i, addr := range addrs {
		a := <-answers[i]
		_, refused := errors.AsType[*admin.Error](a.err)
		switch {
		case a.err == nil:
			return admin.New(addr), a.status, nil
		case ctx.Err() != nil:
			return nil, admin.Status{}, errInterrupted
		case errors.Is(a.err, context.DeadlineExceeded):
			causes = append(causes, fmt.Sprintf("%s: no answer in %v", addr, timeout))
		case refused:
			causes = append(causes, addr+": this is an HTTP port, and not a broker's client port")
		default:
			causes = append(causes, a.err.Error())
		}
	}
	return nil, admin.Status{}, fmt.Errorf("no broker answers (%s)\n%s", strings.Join(causes, "; "), noBrokerRemedy)
}
