package broker

import (
	"context"
	"net/http"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
)

const (
	// leavePatience outlasts the time that a drain gives clients, and leaves room
	// for the last sync in the 5 s after which an agent kills.
	leavePatience = 3 * time.Second
	// copyPatience is how long word of the newest copies may take.
	copyPatience = 2 * time.Second
)

// Shutdown moves the clients to other brokers, waits until those have its
// messages, and closes. It waits for 3 s at most, or until ctx ends, and not at all if
// no other broker could take over.
func (b *Broker) Shutdown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	b.loop.Do(b.engine.Depart)
	if !b.await(ctx, b.closing, b.engine.HasLeft) && ctx.Err() != nil {
		b.cfg.Logger.Warn("stopping before its peers have taken over all its clients and messages")
	}
	return b.Close()
}

func (b *Broker) checkStop(r *http.Request) (any, *admin.Error) {
	ctx, cancel := context.WithTimeout(r.Context(), copyPatience)
	defer cancel()
	var estate engine.Estate
	harm, passing := "it is stopping", false
	b.await(ctx, b.closing, func() bool {
		if estate == nil {
			estate = b.engine.Estate()
		}
		harm, passing = b.engine.StopHarm(estate)
		return !passing
	})
	return admin.StopCheck{Safe: harm == "", Detail: harm}, nil
}
