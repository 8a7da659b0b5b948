//go:build unix

package test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

func TestTheAPIServesTheArchive(t *testing.T) {
	t.Parallel()
	mesh := startTwoBrokers(t)
	finishSlowRequests := beginSlowRequests(mesh)
	for _, part := range []struct {
		name string
		test func(*managed)
	}{
		{"record and replay", recordAndReplayByAPI}, {"export and import", exportAndImportByAPI}, {"upkeep", upkeepByAPI},
		{"damage", damageByAPI}, {"bad input", badArchiveRequests}, {"replicas", replicasByAPI},
	} {
		t.Run(part.name, func(t *testing.T) {
			m, p := *mesh, *mesh.process
			m.process, p.t = &p, t
			part.test(&m)
		})
	}
	finishSlowRequests()
}

// beginSlowRequests leaves an import and a replay open for longer than the 10 s that the
// server gives any other request to arrive.
func beginSlowRequests(m *managed) (finish func()) {
	m.recording(`POST {"name": "slow", "filter": "slow.>", "home": "broker-1"}`)
	replay := m.openLines("/slow/replay")
	body, upload := io.Pipe()
	m.t.Cleanup(func() { upload.Close() })
	answer := make(chan string, 1)
	go func() {
		resp, err := http.Post(m.url+"/api/recordings/trickled/import?home=broker-1", "", body)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		answer <- string(text)
	}()
	fmt.Fprint(upload, numberedLines("trickled", 0, 2))
	overdue := time.After(11 * time.Second)
	return func() {
		<-overdue
		fmt.Fprint(upload, numberedLines("trickled", 2, 2000)) // which is far more than any other body may have
		upload.Close()
		if text := <-answer; !strings.Contains(text, `"stop_position":2002`) {
			m.t.Errorf("the slow import answers %s", text)
		}
		m.publishText("slow.a", "late")
		replay.gives("0:late")
	}
}

func recordAndReplayByAPI(m *managed) {
	m.publishText("orders.eu", "a")
	r := m.recording(`POST {"name": "orders", "filter": "orders.>", "from": "start", "home": "2"}`)
	if r.State != admin.RecordingActive || r.Home != "broker-2" {
		m.t.Fatalf("the new recording is %+v", r)
	}
	following := m.openLines("/orders/replay")
	following.gives("0:a")
	m.publishText("other.eu", "none")
	m.publishText("orders.us", "b")
	following.gives("1:b")
	m.openLines("/" + r.ID + "/replay?follow=false").gives("0:a 1:b end")

	merging := m.openLines("/orders/replay?merge=true")
	merging.gives("0:a 1:b 2:merged")
	m.publishText("orders.eu", "c")
	merging.gives("live:c")
	if r = m.recording("POST /orders/stop"); r.State != admin.RecordingStopped || r.StopPosition != 3 {
		m.t.Fatalf("the stopped recording is %+v", r)
	}
	following.gives("2:c end")
	m.publishText("orders.us", "d")
	merging.gives("live:d")
	merging.stop()

	m.recording("POST /orders/extend")
	m.openLines("/orders/replay?position=1&length=3&filter=orders.us").gives("1:b 3:d end")
	m.recording(`POST {"name": "again", "filter": "again.>", "from": "%d"}`, time.Now().Add(-time.Hour).Unix())
	if sum := ask[client.Republished](m, recordingRequest(`POST /orders/republish {"prefix": "again", "position": 2}`)); sum.Messages != 2 {
		m.t.Errorf("republishing gives %+v", sum)
	}
	m.openLines("/again/replay?length=2&filter=again.orders.*").gives("0:c 1:d end")

	m.recording(`POST /orders/stop {"now": true}`)
	if r = m.recording(`POST {"name": "orders-2", "filter": "orders.>", "after": "orders"}`); r.StartPosition != 4 {
		m.t.Errorf("the recording that goes on is %+v", r)
	}
	for query, want := range map[string]string{"?name=order": "orders orders-2", "?filter=again.x": "again", "?name=none": ""} {
		m.await("list "+want, func() bool { return m.catalog(query) == want })
	}
}

func (m *managed) catalog(query string, headers ...string) string {
	m.t.Helper()
	var answer struct{ Recordings []admin.Recording }
	status, body := m.request("GET /api/recordings"+query, headers...)
	if err := json.Unmarshal([]byte(body), &answer); err != nil || status != http.StatusOK || answer.Recordings == nil {
		m.t.Fatalf("the catalog is %d %s", status, body)
	}
	var names []string
	for _, r := range answer.Recordings {
		names = append(names, r.Name)
	}
	return strings.Join(names, " ")
}

func exportAndImportByAPI(m *managed) {
	const gap, binary = `{"gap":{"reason":"expired"}}`, `{"subject":"in.bytes","payload_base64":"/wA="}`
	m.recording("POST /in/import?filter=in.> %s", "\ufeff"+numberedLines("in", 10, 2)+"\r\n"+gap+"\r\n"+numberedLines("in", 12, 2)+binary)
	m.openLines("/in/replay?length=3").gives("10:m10 11:m11 12:gap 12:m12 end")
	m.openLines("/in/export?time=2026-01-01T00:00:13Z&filter=in.odd").gives("13:m13 end")

	began := time.Now()
	m.openLines("/in/replay?speed=10&position=12&length=2&filter=in.*").gives("12:gap 12:m12 13:m13 end")
	if took := time.Since(began); took < 100*time.Millisecond {
		m.t.Errorf("a second at ten times the pace took %v", took)
	}

	export := m.openLines("/in/export")
	text, err := io.ReadAll(export.body)
	if got := export.header.Get("Content-Disposition"); err != nil || got != "attachment; filename=in.jsonl" || !strings.Contains(string(text), `"/wA="`) {
		m.t.Fatalf("the export is %q, with %v and %s", got, err, text)
	}
	m.recording("POST /in-again/import?compress=true %s", text)
	for _, path := range []string{"/in-again/export", "/in/replay"} {
		if _, again := m.request(recordingRequest("GET %s", path)); again != string(text) {
			m.t.Errorf("%s gives\n%s\nwant\n%s", path, again, text)
		}
	}
	if r := m.recording("POST /in-moved/import?position=0 %s", text); r.StartPosition != 0 || r.StopPosition != 5 || r.Gaps != 1 {
		m.t.Errorf("an import at position 0 gives %+v", r)
	}
}

func upkeepByAPI(m *managed) {
	m.recording("POST /log/import?segment_bytes=4096&filter=log.>&home=1 %s", numberedLines("log", 0, 50))
	r := m.recording("GET /log")
	if len(r.Segments) < 4 {
		m.t.Fatalf("the segments are %+v", r.Segments)
	}
	first, second := filepath.Join(r.Directory, r.Segments[0].File), filepath.Join(r.Directory, r.Segments[1].File)
	step := func(line string, start, stop uint64, files ...string) {
		m.t.Helper()
		got := m.recording("%s", line)
		present := slices.DeleteFunc([]string{first, second}, func(path string) bool {
			_, err := os.Stat(path)
			return err != nil
		})
		if got.StartPosition != start || got.StopPosition != stop || !slices.Equal(present, files) {
			m.t.Fatalf("%s leaves %d to %d and the files %q, want %d to %d and %q", line, got.StartPosition, got.StopPosition, present, start, stop, files)
		}
	}
	one, two := r.Segments[0].StopPosition, r.Segments[1].StopPosition
	step(fmt.Sprintf(`POST /log/detach {"position": %d}`, one+1), one, 50, first, second)
	m.refuses(recordingRequest("GET /log/replay?position=0"), http.StatusRequestedRangeNotSatisfiable, "position")
	step("POST /log/attach", 0, 50, first, second)
	step(fmt.Sprintf(`POST /log/detach {"position": %d}`, one), one, 50, first, second)
	step("POST /log/delete-detached", one, 50, second)
	step(fmt.Sprintf(`POST /log/purge {"position": %d}`, two), two, 50)
	step(`POST /log/truncate {"position": 45}`, two, 45)

	m.recording("POST /log-2/import?filter=log.>&home=1 %s", numberedLines("log", 45, 5))
	step(`POST /log-2/migrate {"onto": "log"}`, two, 50)
	m.refuses(recordingRequest("GET /log-2"), http.StatusNotFound, "log-2")
	if before, after := m.recording("GET /log"), m.recording("POST /log/compress"); after.Bytes >= before.Bytes {
		m.t.Errorf("compression takes %d bytes to %d", before.Bytes, after.Bytes)
	}
	if v := ask[admin.Verification](m, recordingRequest("POST /log/verify")); v.Messages != 50-two || len(v.Damage) > 0 {
		m.t.Errorf("verification gives %+v", v)
	}
	m.openLines("/log/replay?position=44&length=2").gives("44:m44 45:m45 end")
	ask[any](m, recordingRequest("DELETE /log"))
	m.refuses(recordingRequest("GET /log"), http.StatusNotFound, "log")
}

// spoilSegment flips a byte in the middle of one.
func (m *managed) spoilSegment(name string, index int) admin.Segment {
	m.t.Helper()
	r := m.recording("GET /%s", name)
	path := filepath.Join(r.Directory, r.Segments[index].File)
	data, err := os.ReadFile(path)
	if err == nil {
		data[len(data)/2] ^= 0xff
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		m.t.Fatal(err)
	}
	return r.Segments[index]
}

func damageByAPI(m *managed) {
	m.recording("POST /worn/import?segment_bytes=4096 %s", numberedLines("worn", 0, 40))
	spoilt := m.spoilSegment("worn", 1)
	if v := ask[admin.Verification](m, recordingRequest("POST /worn/verify")); len(v.Damage) != 1 || v.Damage[0].File != spoilt.File {
		m.t.Errorf("verification gives %+v", v)
	}
	for path, wantEnd := range map[string]error{"/worn/replay": io.EOF, "/worn/export": io.ErrUnexpectedEOF} {
		stream := m.openLines(path)
		stream.gives("0:m0")
		line, err := stream.next()
		for err == nil && line.Error == nil {
			line, err = stream.next()
		}
		if _, end := stream.next(); err != nil || line.Error.Status != http.StatusConflict || !strings.Contains(line.Error.Detail, "position") || !errors.Is(end, wantEnd) {
			m.t.Errorf("%s ends with %+v, %v and %v", path, line.Error, err, end)
		}
	}
	m.recording(`POST /worn/detach {"position": %d}`, spoilt.StopPosition)
	m.refuses(recordingRequest("POST /worn/attach"), http.StatusConflict, spoilt.File)
}

func badArchiveRequests(m *managed) {
	m.recording(`POST {"name": "running", "filter": "running.>"}`)
	m.recording("POST /still/import %s", numberedLines("still", 0, 3))
	for _, test := range []struct {
		line   string
		status int
		phrase string
	}{
		{`POST {"name": "running", "filter": "a"}`, 409, "running"},
		{`POST {"name": "../up", "filter": "a"}`, 422, "../up"},
		{`POST {"name": "a", "filter": "a.>.b"}`, 422, "a.>.b"},
		{`POST {"name": "a", "filter": "a", "from": "soon"}`, 422, "write now, start"},
		{`POST {"name": "a", "filter": "a", "from": "start", "after": "still"}`, 422, "not both"},
		{`POST {"name": "a"}`, 422, "filter"},
		{"GET ?filter=a..b", 422, "a..b"},
		{"GET /none", 404, "none"},
		{"GET /none/replay", 404, "none"},
		{"GET /none/export", 404, "none"},
		{"POST /none/stop", 404, "none"},
		{"GET /still/replay?position=4", 416, "4"},
		{"GET /still/export?position=4", 416, "4"},
		{"GET /still/replay?position=-1", 422, "whole number"},
		{"GET /still/replay?position=0&time=0", 422, "not both"},
		{"GET /still/replay?time=1h2", 422, "Unix seconds"},
		{"GET /still/replay?speed=-1", 422, "speed"},
		{"GET /still/replay?merge=true&length=1", 422, "no length"},
		{"GET /still/replay?start=1", 422, "start"},
		{"POST /still/truncate", 422, "position"},
		{`POST /still/truncate {"position": -1}`, 422, "position"},
		{`POST /still/truncate {"position": 4}`, 416, "4"},
		{`POST /running/truncate {"position": 0}`, 409, "active"},
		{"DELETE /running", 409, "active"},
		{`POST /still/republish {"prefix": "a.*"}`, 422, "prefix"},
		{`POST /still/move {"to": ""}`, 422, "to"},
		{`POST /still/import {"subject": "a", "payload": ""}`, 409, "still"},
		{"POST /a/import " + numberedLines("a", 0, 2) + "oops\n" + numberedLines("a", 2, 3000), 422, "line 3"},
		{"POST /a/import?position=x", 422, "whole number"},
		{"GET /a", 404, "a"}, // so none of those has left anything behind
		{"GET /still/stop", 405, "takes POST"},
	} {
		m.refuses(recordingRequest("%s", test.line), test.status, test.phrase)
	}
}

func replicasByAPI(m *managed) {
	m.recording("POST /kept/import?home=broker-1 %s", numberedLines("kept", 0, 3))
	if r := m.recording(`POST /kept/replicate {"to": "broker-2", "follow": true}`); len(r.Replicas) != 1 || !r.Replicas[0].Follow {
		m.t.Errorf("the replicas are %+v", r.Replicas)
	}
	if r := m.recording(`POST /kept/unreplicate {"to": "broker-2"}`); len(r.Replicas) != 0 {
		m.t.Errorf("the replicas are %+v", r.Replicas)
	}
	m.recording(`POST /kept/replicate {"to": %q, "as": "kept-copy"}`, m.broker(2).Address)
	m.awaitRecording("kept-copy", "on broker-2", func(r admin.Recording) bool { return r.Home == "broker-2" && r.StopPosition == 3 })
	if r := m.recording(`POST /kept/move {"to": "broker-2"}`); r.Home != "broker-2" {
		m.t.Errorf("after a move its home is %s", r.Home)
	}

	m.recording(`POST /kept/replicate {"to": "broker-1"}`) // which does not follow, and so does not take over
	ask[any](m, "POST /api/brokers/2/freeze")
	defer ask[any](m, "POST /api/brokers/2/thaw")
	m.awaitRecording("kept", "unavailable", func(r admin.Recording) bool { return r.State == admin.RecordingUnavailable })
	m.refuses(recordingRequest("GET /kept/export"), http.StatusServiceUnavailable, "broker-2")
	if r := m.recording(`POST /kept/promote {"to": "broker-1"}`); r.Home != "broker-1" {
		m.t.Errorf("after a promotion its home is %s", r.Home)
	}
	m.openLines("/kept/replay").gives("0:m0 1:m1 2:m2 end")
}

func TestABrokerIsRemovedOnlyOnceItsRecordingsCanMove(t *testing.T) {
	t.Parallel()
	m := startTwoBrokers(t)
	m.recording("POST /r/import?segment_bytes=4096&home=broker-1 %s", numberedLines("s", 0, 60))
	m.recording(`POST /r/detach {"position":60}`)
	if status, body := m.request("DELETE /api/brokers/1"); status != http.StatusConflict || !strings.Contains(body, "detached files") {
		t.Fatalf("the removal gives %d %s", status, body)
	}
	m.recording(`POST /r/attach`)
	ask[any](m, "DELETE /api/brokers/1")
	if r := m.recording("GET /r"); r.Home != "broker-2" || r.State != admin.RecordingStopped || r.StopPosition-r.StartPosition != 60 {
		t.Errorf("afterwards it is %+v", r)
	}
}
