package rest

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/aether/aether/internal/jsonl"
	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/internal/orchestrator/proxy"
	"github.com/aether/aether/node/client"
)

const (
	linesType        = "application/jsonl"
	linesBufferBytes = 64 << 10
)

type (
	exportInput struct {
		Name     string `path:"name" example:"orders" doc:"A recording's name or id."`
		Position string `query:"position" doc:"Where to begin. The default is the recording's start."`
		Time     string `query:"time" doc:"In place of position: an RFC 3339 time, Unix seconds, or an age such as 15m."`
		Length   uint64 `query:"length" minimum:"1" doc:"How many positions to cover at most. The default is all."`
		Filter   string `query:"filter" doc:"Only the subjects that match."`
	}
	replayInput struct {
		Name     string  `path:"name" example:"orders" doc:"A recording's name or id."`
		Position string  `query:"position" doc:"Where to begin. The default is the recording's start."`
		Time     string  `query:"time" doc:"In place of position: an RFC 3339 time, Unix seconds, or an age such as 15m."`
		Length   uint64  `query:"length" minimum:"1" doc:"How many positions to cover at most. The default is all."`
		Filter   string  `query:"filter" doc:"Only the subjects that match."`
		Speed    float64 `query:"speed" minimum:"0" doc:"A factor on the original pace. 0 means full speed."`
		Follow   bool    `query:"follow" default:"true" doc:"Follow an active recording until it stops."`
		Merge    bool    `query:"merge" doc:"Join the live flow once it has caught up, and never end."`
	}
	republishRequest struct {
		Prefix   string  `json:"prefix" example:"again" doc:"It goes before each subject, with a dot."`
		Position *uint64 `json:"position,omitempty" doc:"Where to begin. The default is the recording's start."`
		Time     string  `json:"time,omitempty" doc:"In place of position: an RFC 3339 time, Unix seconds, or an age such as 15m."`
		Length   uint64  `json:"length,omitempty" minimum:"1" doc:"How many positions to cover at most. The default is all."`
		Filter   string  `json:"filter,omitempty" doc:"Only the subjects that match."`
		Speed    float64 `json:"speed,omitempty" minimum:"0" doc:"A factor on the original pace. 0 means full speed."`
		Follow   bool    `json:"follow,omitempty" doc:"Follow an active recording until it stops."`
		Merge    bool    `json:"merge,omitempty" doc:"Go on into the live flow, until the caller hangs up."`
	}

	mergedLine struct {
		Position uint64 `json:"position"`
		Merged   bool   `json:"merged"`
	}
	errorLine struct {
		Error error `json:"error"`
	}
)

func (o server) addReplayRoutes(routes huma.API) {
	linesRoute(routes, "GET /api/recordings/{name}/replay", "Replay a recording as JSON Lines", o.serveReplay)
	linesRoute(routes, "GET /api/recordings/{name}/export", "Download a recording as JSON Lines", o.serveExport)
	route(routes, "POST /api/recordings/{name}/republish", "Replay a recording into the mesh, under a prefix",
		func(ctx context.Context, in *recordingInput[republishRequest]) (none client.Republished, _ error) {
			b := in.Body
			from, err := parsePlace(b.Position, b.Time)
			if err != nil {
				return none, err
			}
			opts := client.ReplayOptions{From: from, Length: b.Length, Filter: b.Filter, Speed: b.Speed, NoFollow: !b.Follow && !b.Merge, Merge: b.Merge}
			return o.Proxy().Archive(ctx).Republish(ctx, in.Name, b.Prefix, opts, nil)
		}, archiveFailures(http.StatusRequestedRangeNotSatisfiable)...)
	o.addImportRoute(routes)
}

// parsePosition returns nil for no text.
func parsePosition(text string) (*uint64, error) {
	if text == "" {
		return nil, nil
	}
	position, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return nil, api.Fail(api.ErrInvalid, "position is %.60q: write a whole number from 0", text)
	}
	return &position, nil
}

func parsePlace(position *uint64, at string) (start client.Place, _ error) {
	switch {
	case position != nil && at != "":
		return start, api.Fail(api.ErrInvalid, "give position or time, not both")
	case position != nil:
		return client.AtPosition(*position), nil
	case at == "":
		return start, nil
	}
	m, err := parseMoment("time", at)
	if err != nil || m.Start {
		return start, err
	}
	return client.AtTime(m.Time), nil
}

func (in *exportInput) options() (client.ReplayOptions, error) {
	position, err := parsePosition(in.Position)
	if err != nil {
		return client.ReplayOptions{}, err
	}
	from, err := parsePlace(position, in.Time)
	return client.ReplayOptions{From: from, Length: in.Length, Filter: in.Filter}, err
}

// lines is an answer of JSON Lines. Its status waits for the first write or flush, so
// that an error before then is answered as any other is.
type lines struct {
	w http.ResponseWriter
	// file makes it a download of that name.
	file  string
	begun bool
}

func (l *lines) begin() {
	if l.begun {
		return
	}
	l.begun = true
	l.w.Header().Set("Content-Type", linesType)
	l.w.Header().Set("Cache-Control", "no-store")
	l.w.Header().Set("X-Accel-Buffering", "no") // for nginx
	if l.file != "" {
		l.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": l.file}))
	}
}

func (l *lines) Write(p []byte) (int, error) {
	l.begin()
	return l.w.Write(p)
}

func (l *lines) flush() {
	l.begin()
	_ = http.NewResponseController(l.w).Flush() // a caller that has gone ends the request's context
}

func (l *lines) end(err error) {
	switch {
	case err == nil:
		l.begin()
	case !l.begun:
		writeProblem(l.w, api.HTTPStatus(err), "%v", err)
	default:
		_ = json.NewEncoder(l).Encode(errorLine{httpError(err)}) // the caller has gone
		if l.flush(); l.file != "" {
			panic(http.ErrAbortHandler) // or curl and browsers would take a part of a file for the whole
		}
	}
}

// linesContent describes a body for the OpenAPI document.
func linesContent() map[string]*huma.MediaType {
	return map[string]*huma.MediaType{linesType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
}

// linesRoute is route for an answer of JSON Lines.
func linesRoute[In any](routes huma.API, pattern, summary string, serve func(context.Context, *In, *lines) error) {
	op := operation[huma.StreamResponse](pattern, summary, archiveFailures(http.StatusRequestedRangeNotSatisfiable))
	op.RejectUnknownQueryParameters = true
	op.Responses = map[string]*huma.Response{"200": {
		Description: "A line for each message, each gap and a merge. If it fails midway, the last line has the error.", Content: linesContent(),
	}}
	huma.Register(routes, op, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(exchange huma.Context) {
			_, w := humago.Unwrap(exchange)
			out := &lines{w: w}
			out.end(serve(ctx, in, out))
		}}, nil
	})
}

func (o server) serveExport(ctx context.Context, in *exportInput, out *lines) error {
	opts, err := in.options()
	if err == nil {
		out.file = in.Name + ".jsonl"
		_, err = o.Proxy().Archive(ctx).Export(ctx, in.Name, out, opts)
	}
	return err
}

func (o server) serveReplay(ctx context.Context, in *replayInput, out *lines) error {
	opts, err := (&exportInput{Position: in.Position, Time: in.Time, Length: in.Length, Filter: in.Filter}).options()
	if err != nil {
		return err
	}
	// A failed write stays in the buffer, and the next line's finds it.
	buffer := bufio.NewWriterSize(out, linesBufferBytes)
	flush := func() {
		_ = buffer.Flush()
		out.flush()
	}
	opts.Speed, opts.NoFollow, opts.Merge = in.Speed, !in.Follow, in.Merge
	opts.OnMerge = func(position uint64) {
		_ = json.NewEncoder(buffer).Encode(mergedLine{Position: position, Merged: true})
		flush()
	}
	replay, err := o.Proxy().Archive(ctx).Replay(ctx, in.Name, opts)
	if err != nil {
		return err
	}
	defer replay.Close()
	defer flush()
	for writer := jsonl.NewWriter(buffer); err == nil; {
		var line jsonl.Line
		if line, err = nextLine(ctx, replay, flush); err == nil {
			err = writer.Write(line)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// nextLine gives no position to what comes after a merge.
func nextLine(ctx context.Context, replay *proxy.Replay, idle func()) (line jsonl.Line, _ error) {
	m, err := replay.Next(ctx, idle)
	if gap, ok := errors.AsType[*client.GapError](err); ok {
		line.Gap = &jsonl.Gap{Publication: jsonl.ID(gap.Publication), First: gap.First, Last: gap.Last, Reason: string(gap.Reason)}
		m.Position, err = replay.Position(), nil
	}
	line.Message = jsonl.Message{
		Subject: m.Subject, Publication: jsonl.ID(m.Publication), Sequence: m.Sequence, Time: m.Time, Headers: jsonl.Headers(m.Headers), Payload: m.Payload,
	}
	if !replay.Merged() {
		line.Position = new(m.Position)
	}
	return line, err
}
