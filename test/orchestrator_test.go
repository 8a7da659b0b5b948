//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/aether/aether/internal/orchestrator/api"
)

func (m *managed) refuses(line string, want int, phrase string, headers ...string) {
	m.t.Helper()
	status, body := m.request(line, headers...)
	var problem struct{ Detail string }
	if err := json.Unmarshal([]byte(body), &problem); err != nil || status != want || !strings.Contains(problem.Detail, phrase) {
		m.t.Errorf("%.80s: %d %s, want %d with %q in its detail", line, status, body, want, phrase)
	}
}

func TestTheAPINamesTheCauseOfBadInput(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0)
	for _, test := range []struct {
		line   string
		status int
		phrase string
	}{
		{`POST /api/brokers {"broker_id":`, 422, "not JSON"},
		{`POST /api/brokers {"broker_id":"one"}`, 422, "broker_id"},
		{`POST /api/brokers {"broker_id":-1}`, 422, "broker_id"},
		{`POST /api/brokers {"broker_id":1.5}`, 422, "broker_id"},
		{`POST /api/brokers {"borker_id":1}`, 422, "borker_id"},
		{`POST /api/brokers []`, 422, "object"},
		{`POST /api/brokers "` + strings.Repeat("x", 100_000) + `"`, 413, "larger than"},
		{`POST /api/publishers {"interval":0}`, 422, "interval"},
		{`POST /api/publishers {"broker_ids":[4]}`, 422, "id 4"},
		{`POST /api/publishers`, 409, "no broker"},
		{`POST /api/subscribers {"broker_id":0}`, 409, "no broker"},
		{`POST /api/subscribers {"broker_id":1,"range_low":0,"range_high":256}`, 422, "range_high"},
		{`POST /api/subscribers {"broker_id":1,"range_low":9,"range_high":8}`, 422, "inverted"},
		{`POST /api/subscribers {"broker_id":4,"range_low":0,"range_high":8}`, 422, "id 4"},
		{`DELETE /api/brokers/4`, 404, "no broker-4"},
		{`DELETE /api/subscribers/four`, 422, "id"},
		{`GET /api/assignment`, 422, "subscriber_id"},
		{`GET /api/assignment?subscriber_id=4`, 404, "no subscriber-4"},
		{`POST /api/snapshots`, 409, "no broker"},
		{`POST /api/snapshots {"initiator_broker_id":4}`, 422, "id 4"},
		{`POST /api/chaos`, 409, "2 running brokers"},
		{`POST /api/chaos {"broker_id":4}`, 422, "id 4"},
		{`POST /api/brokers/4/kill`, 404, "no broker-4"},
		{`POST /api/brokers/4/kill {"wipe":"yes"}`, 422, "wipe"},
		{`POST /api/brokers/4/freeze`, 404, "no broker-4"},
		{`POST /api/brokers/4/hang`, 404, "no broker-4"},
		{`POST /api/brokers/4/thaw`, 404, "no broker-4"},
		{`POST /api/brokers/4/drain`, 404, "no broker-4"},
		{`POST /api/brokers/four/undrain`, 422, "id"},
		{`GET /api/components/broker-4`, 404, "broker-4"},
		{`GET /api/components/broker-4/logs`, 404, "broker-4"},
		{`GET /api/metrics/history?after=noon`, 422, "after"},
		{`GET /api/snapshots/latest`, 404, "take one"},
		{`GET /api/subjects`, 409, "no broker"},
		{`GET /api/durables`, 409, "no broker"},
		{`POST /api/messages {"subject":"a"}`, 409, "no broker"},
		{`POST /api/messages {"subject":"a.*"}`, 422, "wildcard"},
		{`POST /api/messages {"subject":"a","ack":"twice"}`, 422, "ack"},
		{`POST /api/messages {"subject":"a","payload_base64":"!"}`, 422, "base64"},
		{`POST /api/messages {"subject":"a","payload":"b","payload_base64":"Yg=="}`, 422, "not both"},
		{`GET /api/seed`, 405, "POST"},
		{`GET /api/nothing`, 404, "/api/nothing"},
	} {
		o.refuses(test.line, test.status, test.phrase)
	}
	if state := o.state(); len(state.Brokers)+len(state.Publishers)+len(state.Subscribers) != 0 {
		t.Errorf("bad input made %+v", state)
	}
}

func TestTheAPIRefusesForeignOrigins(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0)
	for _, origin := range []string{"https://elsewhere.example", "null", "http://127.0.0.1:1"} {
		o.refuses("POST /api/seed", http.StatusForbidden, "Origin", "Origin", origin)
		o.refuses("DELETE /api/brokers/1", http.StatusForbidden, "Origin", "Origin", origin)
		options := &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {origin}}}
		_, resp, err := websocket.Dial(t.Context(), o.url+"/ws/events", options) //nolint:bodyclose // Dial has closed it
		if err == nil || resp == nil || resp.StatusCode != http.StatusForbidden {
			t.Errorf("a WebSocket from %s: %v", origin, err)
		}
	}
	o.refuses("DELETE /api/brokers/1", http.StatusNotFound, "no broker-1", "Origin", o.url)
}

func TestTheAPIDocsNeedNoOtherHost(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0)
	for _, page := range []string{"/", "/docs", "/redoc"} {
		status, html := o.request("GET " + page)
		links := regexp.MustCompile(`(?:src|href|spec-url)="([^"]+)"`).FindAllStringSubmatch(html, -1)
		if status != http.StatusOK || len(links) < 2 {
			t.Fatalf("%s: %d %s", page, status, html)
		}
		for _, link := range links {
			if path := link[1]; path != "data:," && !strings.HasPrefix(path, "#") {
				if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") {
					t.Fatalf("%s loads %s", page, path)
				}
				if status, body := o.request("GET " + path); status != http.StatusOK || body == "" {
					t.Errorf("%s: %d with %d bytes", path, status, len(body))
				}
			}
		}
	}
	paths := ask[struct{ Paths map[string]any }](o, "GET /openapi.json").Paths
	for path := range strings.FieldsSeq(`/api/brokers /api/brokers/{id} /api/publishers /api/publishers/{id} /api/subscribers
		/api/subscribers/{id} /api/state /api/state/topology /api/metrics /api/snapshots /api/broker-snapshot-status /api/seed
		/api/chaos /api/assignment /api/assignments /api/recoveries /status /healthz`) {
		if paths[path] == nil {
			t.Errorf("OpenAPI lacks %s", path)
		}
	}
}

// requireFields checks the names that scripts rely on, which a Go type would
// follow if they changed.
func requireFields(t testing.TB, object any, names string) {
	t.Helper()
	if list, ok := object.([]any); ok && len(list) > 0 {
		object = list[0]
	}
	fields, _ := object.(map[string]any)
	for name := range strings.FieldsSeq(names) {
		if _, ok := fields[name]; !ok {
			t.Errorf("%q is missing from %v", name, object)
		}
	}
}

const componentFields = `component_type component_id container_name container_id hostname internal_port internal_status_port
	host_port host_status_port status created_at broker_ids publish_interval broker_id range_low range_high pid`

// eventFields has the data of the Python Aether's events. An eventLog holds every event to it.
var eventFields = map[string]string{
	"broker_added": componentFields, "publisher_added": componentFields, "subscriber_added": componentFields,
	"broker_removed": componentFields, "publisher_removed": componentFields, "subscriber_removed": componentFields,
	"broker_declared_dead":    "broker_id host port",
	"broker_recovery_started": "broker_id recovery_path",
	"broker_recovered":        "broker_id recovery_path",
	"broker_recovery_failed":  "broker_id reason",
	"subscriber_reconnected":  "subscriber_id old_broker_id new_broker_id",
	"snapshot_complete":       "broker_id broker_address snapshot_id snapshot_timestamp",
}

func requireEventFields(t testing.TB, event api.Event) {
	t.Helper()
	requireFields(t, event.Data, eventFields[event.Type])
	if data, _ := event.Data.(map[string]any); event.Type == "broker_recovered" && data["recovery_path"] == "redistribution" {
		requireFields(t, data, "affected_subscribers")
	}
}

// requireComponentsFields asks the components' own ports, in a seeded mesh that has a snapshot.
func requireComponentsFields(o *managed) {
	t, state := o.t, o.state()
	get := func(c api.Component, path string) (answer map[string]any) {
		t.Helper()
		if err := getJSON("http://"+loopback(c.InternalStatusPort)+path, &answer); err != nil {
			t.Fatalf("%s of %s: %v", path, c.Hostname, err)
		}
		return answer
	}
	broker := get(state.Brokers[0], "/status")
	requireFields(t, broker, "broker host port status_port peers peer_count messages_processed seen_message_ids uptime_seconds snapshot_state")
	requireFields(t, broker["subscribers"], "count")
	requireFields(t, broker["latest_snapshot"], "snapshot_id timestamp peer_count")
	requireFields(t, get(state.Publishers[0], "/status"), "publisher host port status_port brokers broker_count total_sent uptime_seconds")
	subscriber := get(state.Subscribers[0], "/status")
	requireFields(t, subscriber, "subscriber host port status_port broker total_received running uptime_seconds latency_samples_us")
	requireFields(t, subscriber["subscriptions"], "low high")
	requireFields(t, subscriber["latency_us"], "p50 p95 p99 sample_count")

	peer := state.Brokers[1]
	for _, snapshot := range []any{
		get(state.Brokers[0], fmt.Sprintf("/snapshots/%s/%d", peer.Host, peer.InternalPort)), get(state.Brokers[0], "/peer-snapshots")[peer.Address],
	} {
		requireFields(t, snapshot, "snapshot_id broker_address peer_brokers seen_message_ids timestamp")
		held, _ := snapshot.(map[string]any)
		subscribers, _ := held["remote_subscribers"].(map[string]any)
		requireFields(t, subscribers["subscriber-2"], "low high")
	}
}

func TestTheAPIShowsTheMesh(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0, "--stop-components")
	events := o.listen()
	for _, want := range []int{8, 0} {
		if got := ask[struct{ Seeded int }](o, "POST /api/seed").Seeded; got != want {
			t.Fatalf("seeded %d, want %d", got, want)
		}
	}
	o.awaitSettled()
	get := func(path string) map[string]any { return ask[map[string]any](o, "GET "+path) }
	requireFields(t, get("/api/state")["brokers"], componentFields)
	requireFields(t, get("/api/state")["bootstrap"], "host port status_port registered_brokers broker_count uptime_seconds")
	requireFields(t, get("/api/state/topology")["nodes"], "id component_type component_id status")
	requireFields(t, get("/api/state/topology")["edges"], "source target edge_type")
	requireFields(t, get("/api/metrics"), `total_messages_processed total_brokers total_publishers total_subscribers
		throughput_msgs_per_sec topology_generation fetched_at sample_interval_seconds`)
	requireFields(t, get("/api/metrics")["brokers"], "broker_id host port peer_count subscriber_count messages_processed uptime_seconds snapshot_state")
	requireFields(t, get("/api/metrics")["subscribers"], "subscriber_id broker_id total_received latency_us")
	requireFields(t, get("/api/snapshots")["brokers"], `broker_id broker_address snapshot_id timestamp age_seconds peer_count
		subscriber_count seen_message_count snapshot_state`)
	requireFields(t, ask[any](o, "GET /api/broker-snapshot-status"), "broker_id hostname snapshot_id timestamp snapshot_state")
	requireFields(t, get("/api/assignment?subscriber_id=2"), "subscriber_id broker_host broker_port")
	requireFields(t, get("/api/assignments")["assignments"], "subscriber_id broker_id")

	if a := ask[api.Assignment](o, "GET /api/assignment?subscriber_id=2"); loopback(a.BrokerPort) != o.broker(2).Address {
		t.Errorf("subscriber-2 is assigned to %+v", a)
	}
	o.await("show every connection", func() bool {
		count := map[string]int{}
		for _, edge := range ask[api.Topology](o, "GET /api/state/topology").Edges {
			count[edge.Type]++
		}
		return count["peer"] == 3 && count["publish"] >= 2 && count["subscribe"] == 3
	})
	round := ask[api.Round](o, `POST /api/snapshots {"initiator_broker_id":2}`)
	if round.Status != "complete" || !round.Consistent || round.InitiatorBrokerID != 2 || len(round.BrokerStates) != 3 {
		t.Errorf("the round is %+v", round)
	}
	for _, held := range ask[api.Snapshots](o, "GET /api/snapshots").Brokers {
		if !held.Fresh || held.PeerCount != 2 || held.SubscriberCount != 1 {
			t.Errorf("after the round: %+v", held)
		}
	}
	requireComponentsFields(o)
	for eventType := range strings.FieldsSeq(`broker_added publisher_added subscriber_added component_status_changed
		message_published message_delivered snapshot_initiated snapshot_complete`) {
		o.await("send "+eventType, func() bool { return len(events.types(eventType)) > 0 })
	}
	pids := o.pids()
	o.stop()
	requireGone(t, o.dataDir, pids)
}

func TestComponentsAreAddedAndRemovedWithoutLoss(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0)
	events := o.listen()
	for id := 1; id <= 3; id++ {
		added := ask[api.ComponentAnswer](o, `POST /api/brokers {"broker_id":null}`)
		if c := added.Component; added.Action != "created" || c.ID != id || c.Status != api.Running || c.PID == nil {
			t.Fatalf("added %+v", added)
		}
	}
	o.refuses(`POST /api/brokers {"broker_id":2}`, http.StatusConflict, "already exists")
	ask[api.ComponentAnswer](o, `POST /api/subscribers {"subscriber_id":7,"broker_id":2,"range_low":0,"range_high":0}`)
	old := o.broker(2)
	text := lines(1, 1000, 100)
	pub := command{args: []string{"pub", "orders.new", "--lines", "--ack", "accepted", "--server", old.Address}, stdin: strings.NewReader(text)}
	pub.start(t).succeeds()
	o.awaitMetric("aether_messages_published_total 1000")
	if total := ask[api.Metrics](o, "GET /api/metrics").TotalMessagesProcessed; total != 1000 {
		t.Errorf("1000 messages are counted as %d", total)
	}

	removed := ask[api.ComponentAnswer](o, "DELETE /api/brokers/2")
	kept, _ := filepath.Glob(filepath.Join(o.dataDir, "removed", "*"))
	if removed.Action != "removed" || isRunning(*old.PID) || len(kept) != 0 || len(o.state().Brokers) != 2 {
		t.Fatalf("after %+v the brokers are %+v, and %q was kept", removed, o.state().Brokers, kept)
	}
	events.awaitExactly("subscriber_reconnected", "broker_removed")
	o.await("move subscriber-7 to broker-1", func() bool { return o.brokerOf("subscriber-7").ID == 1 })
	o.awaitMetric(`aether_component_up{component_id="2",component_type="broker"} 0`)
	o.awaitMetric(`aether_broker_peer_count{broker_id="1"} 1`)

	again := ask[api.ComponentAnswer](o, "POST /api/brokers").Component
	if again.ID != 2 || again.Incarnation == old.Incarnation {
		t.Fatalf("the id came back as %+v", again)
	}
	requireSame(t, "the new broker's journal", run(t, "sub", "orders.>", "--from", "start", "--count", "1000", "--server", again.Address), text)
	for _, eventType := range []string{"peer_evicted", "peer_joined"} {
		o.await("send "+eventType, func() bool { return len(events.types(eventType)) > 0 })
	}

	if p := ask[api.ComponentAnswer](o, `POST /api/publishers {"broker_ids":[3],"interval":0.01}`).Component; p.PublishInterval != 0.01 {
		t.Errorf("added %+v", p)
	}
	o.await("show publisher-1 at work on broker-3", func() bool {
		edge := api.Edge{Source: "publisher-1", Target: "broker-3", Type: "publish"}
		return slices.Contains(ask[api.Topology](o, "GET /api/state/topology").Edges, edge) &&
			ask[api.Metrics](o, "GET /api/metrics").Throughput > 0
	})
	if s := ask[api.ComponentAnswer](o, `POST /api/subscribers {"broker_id":0}`).Component; *s.BrokerID != 2 || *s.RangeLow != 0 || *s.RangeHigh != 255 {
		t.Errorf("a subscriber of any broker takes %d-%d at broker-%d", *s.RangeLow, *s.RangeHigh, *s.BrokerID)
	}
	for _, path := range []string{"publishers/1", "subscribers/1", "brokers/1", "brokers/2"} {
		ask[api.ComponentAnswer](o, "DELETE /api/"+path)
	}
	events.awaitExactly("publisher_removed", "subscriber_removed")
	if all := o.recoveries(); len(all) != 0 {
		t.Errorf("removals were taken for deaths: %+v", all)
	}

	// The last broker leaves its subscriber nowhere to go.
	ask[api.ComponentAnswer](o, "POST /api/brokers/3/kill")
	events.awaitExactly("broker_declared_dead", "broker_recovery_failed")
	o.awaitStderr(`"error_kind":"no_surviving_brokers"`)
	for _, path := range []string{"brokers/3", "subscribers/7"} {
		ask[api.ComponentAnswer](o, "DELETE /api/"+path)
	}
	kept, _ = filepath.Glob(filepath.Join(o.dataDir, "removed", "*", "broker-3"))
	if left := componentPIDs(t, o.dataDir); len(left) != 1 || len(kept) != 1 {
		t.Errorf("processes %v are left, and the last broker's data is in %q", left, kept)
	}
}

func TestBrokersThatOthersStartOrRemove(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, meshDir(t))
	own := &broker{id: 4, port: freePort(t), statusPort: freePort(t), dataDir: t.TempDir(), flags: []string{"--join", demo.broker(1).Address}}
	own.launch(t)
	shows := func(status api.ComponentStatus) {
		t.Helper()
		demo.await(fmt.Sprint("show the unmanaged broker as ", status), func() bool {
			return slices.ContainsFunc(demo.state().Brokers, func(c api.Component) bool {
				return c.ID == 4 && !c.Managed && c.Address == own.addr() && c.Status == status
			})
		})
	}
	shows(api.Running)
	demo.refuses("DELETE /api/brokers/4", http.StatusConflict, "member remove")
	demo.refuses(`POST /api/brokers {"broker_id":4}`, http.StatusConflict, "unmanaged")
	added := ask[api.ComponentAnswer](demo, "POST /api/brokers").Component
	if added.ID != 5 {
		t.Errorf("the next broker got id %d", added.ID)
	}

	// One that is taken off the roster stays away.
	run(t, "member", "remove", "--yes", added.Incarnation, "--server", demo.broker(1).Address)
	demo.await("let broker-5 go", func() bool {
		return !slices.ContainsFunc(demo.state().Brokers, func(c api.Component) bool { return c.ID == added.ID })
	})

	own.kill()
	shows(api.Stopped)
	demo.awaitMetric(`aether_component_up{component_id="` + strconv.Itoa(own.id) + `",component_type="broker"} 0`)
}

func TestAnOrchestratorJoinsARunningMesh(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 2)
	run(t, "pub", "orders.new", "earlier", "--server", mesh[0].addr())
	o := startOrchestrator(t, meshDir(t), 0, "--join", mesh[0].addr())
	o.await("find both brokers", func() bool { return len(o.state().Brokers) == 2 })
	added := ask[api.ComponentAnswer](o, "POST /api/brokers").Component
	if added.ID != 3 {
		t.Errorf("its own broker got id %d", added.ID)
	}
	requireSame(t, "its journal", run(t, "sub", "orders.>", "--from", "start", "--count", "1", "--server", added.Address), "earlier\n")
}
