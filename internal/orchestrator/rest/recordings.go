package rest

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

const recordingsPath = "/api/recordings"

type (
	recordingParameter struct {
		Name string `path:"name" example:"orders" doc:"A recording's name or id."`
	}
	recordingInput[T any] struct {
		Name string `path:"name" example:"orders" doc:"A recording's name or id."`
		Body *T
	}
	catalogInput struct {
		Name   string `query:"name" doc:"Keep those that have this text in their name."`
		Filter string `query:"filter" doc:"Keep those whose own filter shares a subject with this one."`
	}
	recordRequest struct {
		Name         string `json:"name" example:"orders" doc:"Up to 64 letters, digits and _ . -"`
		Filter       string `json:"filter" example:"orders.>"`
		From         string `json:"from,omitempty" example:"start" doc:"now (the default), start, an RFC 3339 time, Unix seconds, or an age such as 15m."`
		After        string `json:"after,omitempty" doc:"A stopped recording with the same filter, to go on from in place of from."`
		Home         string `json:"home,omitempty" doc:"A broker's name, id or address. The default is the one that the orchestrator is connected to."`
		SegmentBytes int64  `json:"segment_bytes,omitempty" minimum:"0" doc:"The size at which a segment closes. The default is 64 MiB."`
		Compress     bool   `json:"compress,omitempty" doc:"Compress each segment once it has closed."`
	}
	stopRequest struct {
		Now bool `json:"now,omitempty" doc:"Stop where it is, without first recording all that its home holds."`
	}
	positionRequest struct {
		Position uint64 `json:"position" minimum:"0"`
	}
	migrateRequest struct {
		Onto string `json:"onto" minLength:"1" doc:"The recording whose start or end this one meets."`
	}
	replicateRequest struct {
		To     string `json:"to" minLength:"1" example:"broker-2" doc:"A broker of this mesh, or an address or connection string of another."`
		As     string `json:"as,omitempty" doc:"Make a copy with this name, which is a recording of its own."`
		Follow bool   `json:"follow,omitempty" doc:"Keep it up to date."`
	}
	toRequest struct {
		To string `json:"to" minLength:"1" example:"broker-2"`
	}

	recordingsAnswer struct {
		Recordings []admin.Recording `json:"recordings" nullable:"false"`
	}
	deletedAnswer struct {
		Deleted string `json:"deleted"`
	}
)

// archiveFailures adds to the statuses that any operation on a recording may fail with.
func archiveFailures(more ...int) []int {
	return slices.Concat([]int{http.StatusForbidden, http.StatusNotFound, http.StatusConflict, http.StatusServiceUnavailable}, more)
}

func (o server) addRecordingRoutes(routes huma.API) {
	route(routes, "GET /api/recordings", "List the recordings", func(ctx context.Context, in *catalogInput) (recordingsAnswer, error) {
		list, err := o.Proxy().Archive(ctx).List(ctx, client.ListOptions(*in))
		return recordingsAnswer{Recordings: append([]admin.Recording{}, list...)}, err
	}, http.StatusConflict, http.StatusServiceUnavailable)
	route(routes, "POST /api/recordings", "Start a recording", func(ctx context.Context, in *requiredBody[recordRequest]) (admin.Recording, error) {
		b := in.Body
		from, err := b.start()
		if err != nil {
			return admin.Recording{}, err
		}
		return o.Proxy().Archive(ctx).Record(ctx, b.Name, b.Filter, client.RecordOptions{From: from, After: b.After, Home: b.Home, SegmentBytes: b.SegmentBytes, Compress: b.Compress})
	}, archiveFailures(http.StatusInsufficientStorage)...)
	route(routes, "GET /api/recordings/{name}", "Show a recording with its segments", func(ctx context.Context, in *recordingParameter) (admin.Recording, error) {
		return o.Proxy().Archive(ctx).Get(ctx, in.Name)
	}, archiveFailures()...)
	route(routes, "DELETE /api/recordings/{name}", "Delete a recording with its replicas", func(ctx context.Context, in *recordingParameter) (deletedAnswer, error) {
		_, err := o.Proxy().Archive(ctx).Change(ctx, in.Name, api.Change{Op: api.OpDelete}, nil)
		return deletedAnswer{Deleted: in.Name}, err
	}, archiveFailures()...)
	route(routes, "POST /api/recordings/{name}/verify", "Check every checksum", func(ctx context.Context, in *recordingParameter) (admin.Verification, error) {
		return o.Proxy().Archive(ctx).Verify(ctx, in.Name, nil)
	}, archiveFailures()...)
	o.addChangeRoutes(routes)
	o.addReplayRoutes(routes)
}

func (o server) addChangeRoutes(routes huma.API) {
	type nothing struct{}
	bare := func(nothing) api.Change { return api.Change{} }
	at := func(b positionRequest) api.Change { return api.Change{Position: b.Position} }
	to := func(b toRequest) api.Change { return api.Change{To: b.To} }
	changeRoute(o, routes, api.OpStop, "Stop a recording", func(b stopRequest) api.Change { return api.Change{Now: b.Now} })
	changeRoute(o, routes, api.OpExtend, "Have a stopped recording go on", bare)
	changeRoute(o, routes, api.OpTruncate, "Delete a stopped recording's messages from a position on", at)
	changeRoute(o, routes, api.OpDetach, "Take the whole segments below a position out, and leave their files", at)
	changeRoute(o, routes, api.OpDeleteDetached, "Delete the detached files", bare)
	changeRoute(o, routes, api.OpPurge, "Delete the whole segments below a position", at)
	changeRoute(o, routes, api.OpAttach, "Take the detached files back in", bare)
	changeRoute(o, routes, api.OpMigrate, "Move a stopped recording's segments onto another", func(b migrateRequest) api.Change { return api.Change{Onto: b.Onto} })
	changeRoute(o, routes, api.OpCompress, "Compress the closed segments", bare)
	changeRoute(o, routes, api.OpReplicate, "Copy a recording to another broker or mesh", func(b replicateRequest) api.Change {
		return api.Change{To: b.To, ReplicateOptions: client.ReplicateOptions{As: b.As, Follow: b.Follow}}
	})
	changeRoute(o, routes, api.OpUnreplicate, "Delete a replica, or stop feeding a copy", to)
	changeRoute(o, routes, api.OpMove, "Make another broker the home", to)
	changeRoute(o, routes, api.OpPromote, "Make a replica the home of an unavailable recording", to)
}

// changeRoute registers a change whose body is a T.
func changeRoute[T any](o server, routes huma.API, op api.ArchiveOp, summary string, read func(T) api.Change) {
	failures := archiveFailures(http.StatusInsufficientStorage)
	if op.TakesPosition() || op == api.OpMigrate {
		failures = append(failures, http.StatusRequestedRangeNotSatisfiable)
	}
	route(routes, "POST "+recordingsPath+"/{name}/"+string(op), summary, func(ctx context.Context, in *recordingInput[T]) (admin.Recording, error) {
		change := read(*in.Body)
		change.Op = op
		return o.Proxy().Archive(ctx).Change(ctx, in.Name, change, nil)
	}, failures...)
}

func (r recordRequest) start() (client.Start, error) {
	switch {
	case r.From != "" && r.After != "":
		return client.Start{}, api.Fail(api.ErrInvalid, "give from or after, not both")
	case r.From == "":
		return client.Start{}, nil
	}
	switch m, err := parseMoment("from", r.From); {
	case err != nil || m.Now:
		return client.Start{}, err
	case m.Start:
		return client.FromStart(), nil
	default:
		return client.FromTime(m.Time), nil
	}
}

func parseMoment(parameter, text string) (units.Moment, error) {
	m, err := units.ParseMoment(text, time.Now(), nil)
	if err != nil {
		return m, api.Fail(api.ErrInvalid, "%s is %.60q: %v", parameter, text, err)
	}
	return m, nil
}
