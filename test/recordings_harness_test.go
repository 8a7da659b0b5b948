//go:build unix

package test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/node/admin"
)

func startTwoBrokers(t *testing.T) *managed {
	m := startOrchestrator(t, meshDir(t), 0)
	ask[any](m, "POST /api/brokers")
	ask[any](m, "POST /api/brokers")
	m.awaitSettled()
	return m
}

// recordingRequest puts /api/recordings before the path of a line for request.
func recordingRequest(format string, args ...any) string {
	method, rest, _ := strings.Cut(fmt.Sprintf(format, args...), " ")
	if strings.HasPrefix(rest, "{") {
		rest = " " + rest
	}
	return method + " /api/recordings" + rest
}

func (m *managed) recording(format string, args ...any) admin.Recording {
	m.t.Helper()
	return ask[admin.Recording](m, recordingRequest(format, args...))
}

func (m *managed) awaitRecording(name, what string, done func(admin.Recording) bool) (r admin.Recording) {
	m.t.Helper()
	m.await("have "+name+" "+what, func() bool {
		status, body := m.request(recordingRequest("GET /%s", name))
		r = admin.Recording{}
		return status == http.StatusOK && json.Unmarshal([]byte(body), &r) == nil && done(r)
	})
	return r
}

func (m *managed) publishText(subject, payload string) {
	m.t.Helper()
	quoted, _ := json.Marshal(payload)
	ask[any](m, fmt.Sprintf(`POST /api/messages {"subject": %q, "payload": %s}`, subject, quoted))
}

// numberedLines are for an import. Each has a second of its own, and so a batch, and a few
// fill a segment of 4 KiB. The even ones are on PREFIX.even, and the others on PREFIX.odd.
func numberedLines(prefix string, first, count int) string {
	var lines strings.Builder
	for i := first; i < first+count; i++ {
		fmt.Fprintf(&lines, `{"position":%d,"subject":"%s.%s","time":"2026-01-01T00:%02d:%02dZ","payload":"m%[1]d %[6]s"}`+"\n",
			i, prefix, []string{"even", "odd"}[i%2], i/60, i%60, strings.Repeat("x", 400))
	}
	return lines.String()
}

// replayLine is any line of a replay.
type replayLine struct {
	Position         *uint64
	Subject, Payload string
	Gap              *struct{ Reason string }
	Merged           bool
	Error            *struct {
		Status int
		Detail string
	}
}

// String is short, as in "3:m3", "live:m4", "5:merged" and "error 409".
func (l replayLine) String() string {
	place := "live"
	if l.Position != nil {
		place = fmt.Sprint(*l.Position)
	}
	switch {
	case l.Error != nil:
		return fmt.Sprint("error ", l.Error.Status)
	case l.Merged:
		return place + ":merged"
	case l.Gap != nil:
		return place + ":gap"
	}
	word, _, _ := strings.Cut(l.Payload, " ")
	return place + ":" + word
}

// lineStream is a replay or an export that is being read.
type lineStream struct {
	t      testing.TB
	header http.Header
	body   *bufio.Reader
	stop   context.CancelFunc
}

// openLines takes a path under /api/recordings, and a token if any.
func (m *managed) openLines(path string, token ...string) *lineStream {
	m.t.Helper()
	ctx, stop := context.WithCancel(m.t.Context())
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, m.url+"/api/recordings"+path, nil)
	for _, token := range token {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := cmp.Or(m.http, &http.Client{Timeout: patience}).Do(req)
	if err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(func() { resp.Body.Close() })
	if resp.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(resp.Body)
		m.t.Fatalf("%s: %s %s", path, resp.Status, body)
	}
	return &lineStream{t: m.t, header: resp.Header, body: bufio.NewReader(resp.Body), stop: stop}
}

func (s *lineStream) next() (line replayLine, err error) {
	text, err := s.body.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(text, &line)
	}
	return line, err
}

// gives requires that these lines come next, where "end" is the end of the stream.
func (s *lineStream) gives(want string) {
	s.t.Helper()
	var got []string
	for len(got) < len(strings.Fields(want)) && !slices.Contains(got, "end") {
		switch line, err := s.next(); {
		case errors.Is(err, io.EOF):
			got = append(got, "end")
		case err != nil:
			s.t.Fatalf("after %q, where %q is wanted: %v", got, want, err)
		default:
			got = append(got, line.String())
		}
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("the lines are %q, want %q", got, want)
	}
}
