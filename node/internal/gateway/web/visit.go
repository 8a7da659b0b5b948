package web

import (
	"context"
	"net/http"
	"time"

	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/gateway"
)

// visit is one request as a guest. It is the guest's wire.Stream and most of its Door, with
// little to do as either: the HTTP server has the connection, and no route brings it messages.
type visit struct {
	*Gateway
	// news gets a value when the request's goroutine should look again.
	news chan struct{}

	// These are touched only in steps.
	guest     *gateway.Guest
	dismissal *wire.Error
}

func (g *Gateway) newVisit() visit { return visit{Gateway: g, news: make(chan struct{}, 1)} }

// enter is called in a step, and the guest must be ended whatever it returns.
func (v *visit) enter(r *http.Request, door gateway.Door) *wire.Error {
	v.guest = v.Host.Attach(v, gateway.HTTP, door)
	v.guest.Name = r.RemoteAddr
	return v.guest.Admit(guard.UserOf(r.Context()))
}

// errLate is for the caller of await to put in its own words.
var errLate = refuse(http.StatusServiceUnavailable, string(wire.CodeUnavailable), "the broker did not answer in time")

// await looks at a condition in a step, now and after each piece of news, until it holds.
func (v *visit) await(ctx context.Context, holds func() bool) *admin.Error {
	for met := false; ; {
		if v.Loop.Do(func() { met = holds() }); met {
			return nil
		}
		select {
		case <-v.news:
		case <-ctx.Done():
			return errLate
		case <-v.Closing:
			return errStopping
		}
	}
}

// consultPatience outlasts the 5 s for which a broker that has just started looks for its peers.
const consultPatience = 6 * time.Second

// consult waits until the table has something, or all that the linked peers have. It does
// without those that take too long, and fails only if the request's own time ends first.
func (v *visit) consult(ctx context.Context, found func() bool) *admin.Error {
	patient, cancel := context.WithTimeout(ctx, consultPatience)
	defer cancel()
	var ticket *gateway.Ticket
	late := v.await(patient, func() (done bool) {
		if found() || v.dismissal != nil {
			return true
		}
		if ticket == nil && v.Host.Joined() {
			ticket = new(v.Host.Exchange())
		}
		if ticket != nil {
			done, _ = ticket.Await(v)
		}
		return done
	})
	if ticket != nil {
		v.Loop.Do(func() { ticket.Abandon(v) })
	}
	if late == errLate && ctx.Err() == nil {
		return nil
	}
	return late
}

// Wake implements gateway.Waiter.
func (v *visit) Wake() {
	select {
	case v.news <- struct{}{}:
	default:
	}
}

// Dismissed implements gateway.Door.
func (v *visit) Dismissed(cause *wire.Error) {
	v.dismissal = cause
	v.guest.End(false)
	v.Wake()
}

// Sweep serves conditions of which there is no news.
func (v *visit) Sweep(time.Duration) { v.Wake() }

// Resume follows a MayPublish that was false.
func (v *visit) Resume() { v.Wake() }

func (*visit) Take(*gateway.Delivery) {}
func (*visit) Missed(*wire.Gap)       {}
func (*visit) HasRoom() bool          { return false }
func (*visit) Joined()                {}
func (*visit) Send(_, _ []byte)       {}
func (*visit) Queued() int            { return 0 }
func (*visit) Received() uint64       { return 0 }
func (*visit) Paused() bool           { return false }
func (*visit) SetFrameLimit(int)      {}
func (*visit) Close()                 {}
func (*visit) Pause()                 {}
func (*visit) Rest()                  {}
