package web

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"time"

	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
)

func (g *Gateway) subscribe(w http.ResponseWriter, r *http.Request, filter string) *admin.Error {
	request := wire.Subscribe{Interest: wire.Interest{Filter: filter, High: math.MaxUint8}}
	query, refusal := parseQuery(r, "from", "last_event_id")
	if refusal != nil {
		return refusal
	}
	if refusal := cmp.Or(refusalOf(request.Check(g.Host.Limits.Subject)), parseFrom(query.Get("from"), time.Now(), &request)); refusal != nil {
		return refusal
	}
	// The server's timeouts are for requests that end. TCP finds out about a reader that has gone.
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Time{})
	if r.ContentLength == 0 { // otherwise the server's only read is of the body, after the answer
		_ = control.SetReadDeadline(time.Time{})
	}
	f := &follower{inbox: &inbox{visit: g.newVisit(), control: control}, filter: filter}
	var err *wire.Error
	g.Loop.Do(func() { err = f.enter(r, f.inbox) })
	defer g.Loop.Do(f.leave)
	if err != nil {
		return refusalOf(err)
	}
	// The header wins, since a browser that reconnects sends it with the URL that it began with.
	if text := cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("last_event_id")); text != "" {
		if refusal := f.resume(r.Context(), text, &request); refusal != nil {
			return refusal
		}
	}
	if refusal := f.open(r.Context(), &request); refusal != nil {
		return refusal
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
	w.Header().Set("Connection", "close")
	f.out = newEvents(w)
	f.run(r.Context())
	return nil
}

func parseFrom(text string, now time.Time, request *wire.Subscribe) *admin.Error {
	switch m, err := units.ParseMoment(cmp.Or(text, "now"), now, nil); {
	case err != nil:
		return badRequest("from is %.40q: %v", text, err)
	case m.Start:
		request.Start = wire.FromStart
	case !m.Now:
		request.Start, request.Time = wire.FromTime, m.Time.UnixNano()
	}
	return nil
}

// resume points the request at an id's cursor. If the base of that is gone, it leaves the
// request as it is, and the stream opens with a gap.
func (f *follower) resume(ctx context.Context, text string, request *wire.Subscribe) *admin.Error {
	id, err := parseID(text, f.filter)
	if err != nil {
		return badEventID(text, err)
	}
	var b base
	var found bool
	late := f.consult(ctx, func() bool { // this broker may have been away when it was written
		if b, found = f.shelf.load(id.base); found {
			f.shelf.keep(b)
		}
		return found
	})
	if f.expired = !found; f.expired {
		return late
	}
	if f.cursor, err = id.cursor(b); err != nil {
		return badEventID(text, err)
	}
	request.Start, request.Cursor = wire.FromCursor, f.cursor.frontier()
	request.CursorAge = max(0, time.Since(time.Unix(int64(id.issuedAt), 0)))
	return nil
}

func badEventID(text string, cause error) *admin.Error {
	return refuse(http.StatusBadRequest, "bad_event_id", "cannot resume after %.60q: %v", text, cause)
}

// open returns once the hub has taken the subscription, so that a refusal can be a status.
func (f *follower) open(ctx context.Context, request *wire.Subscribe) *admin.Error {
	var err *wire.Error
	late := f.await(ctx, func() bool {
		if err = f.dismissal; err == nil && f.subscriber == nil {
			f.start(request)
		}
		return err != nil || f.subscribed
	})
	return cmp.Or(late, refusalOf(err))
}
