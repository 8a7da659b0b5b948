package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/internal/orchestrator"
	"github.com/aether/aether/internal/systemd"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
)

// serviceManager is nil unless this process is a systemd service of Type=notify.
var serviceManager = sync.OnceValue(systemd.Take)

var errRestarting = errors.New("it is being restarted")

// untilRestart ends the context on SIGUSR2, by which a service manager tells a
// restart from a stop.
func untilRestart(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	asked := make(chan os.Signal, 1)
	for _, s := range restartSignals {
		signal.Notify(asked, s)
	}
	go func() {
		<-asked
		cancel(errRestarting)
	}()
	return ctx
}

// isRestarting reports whether a successor is to adopt the components.
func isRestarting(ctx context.Context) bool { return errors.Is(context.Cause(ctx), errRestarting) }

// reportAsService keeps the service manager, if any, informed until ctx ends.
func reportAsService(ctx context.Context, in invocation, probe systemd.Probe) {
	go serviceManager().Report(ctx, probe, func(err error) { in.log.Warn("cannot notify systemd", "error", err) })
}

// brokerProbe has a start last until the broker has caught up, so that a restart
// which has returned leaves the mesh whole.
func brokerProbe(b *broker.Broker) systemd.Probe {
	return func() (bool, string) {
		h := b.Health()
		return h.Status != admin.HealthJoining && h.Status != admin.HealthCatchingUp, describeHealth(h)
	}
}

// orchestratorProbe waits for no majority, since the others may be started only after it.
func orchestratorProbe(o *orchestrator.Orchestrator) systemd.Probe {
	return func() (bool, string) {
		if s := o.Status(); !s.Settled {
			return true, s.Detail
		}
		return true, "the mesh has settled"
	}
}

func agentProbe(a *agent.Agent) systemd.Probe {
	return func() (bool, string) {
		r, running := a.Report(), 0
		if r.Fault != "" {
			return true, "cannot run components: " + r.Fault
		}
		for _, p := range r.Processes {
			if p.Running {
				running++
			}
		}
		return true, fmt.Sprint("running ", counted(running, "component", "components"))
	}
}
