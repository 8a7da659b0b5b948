package broker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

func TestMain(m *testing.M) {
	// Memberlist's last probe runs out by itself, a moment after Close.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited a minute for %s", what)
		}
	}
}

func start(t *testing.T, cfg broker.Config) *broker.Broker {
	t.Helper()
	if cfg.DataDir == "" {
		cfg.DataDir = t.TempDir()
	}
	b := must(broker.Start(cfg))
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

func startMesh(t *testing.T, n int) (mesh []*broker.Broker) {
	t.Helper()
	var join []string
	for id := 1; id <= n; id++ {
		mesh = append(mesh, start(t, broker.Config{BrokerID: id, Join: join, SnapshotInterval: -1}))
		join = []string{mesh[0].Addr()}
	}
	for _, b := range mesh {
		eventually(t, "the brokers to meet", func() bool { s := b.Status(); return s.PeerCount == n-1 && s.Health.Ready })
	}
	return mesh
}

func connect(t *testing.T, name string, b *broker.Broker) *client.Client {
	c := must(client.Connect(t.Context(), client.Options{Name: name, Servers: []string{b.Addr()}}))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func TestARestartOnAnotherPortKeepsIdentityMessagesAndPeers(t *testing.T) {
	t.Parallel()
	peer := startMesh(t, 1)[0]
	cfg := broker.Config{BrokerID: 2, DataDir: t.TempDir(), Join: []string{peer.Addr()}}
	b := start(t, cfg)
	must(connect(t, "", b).Publish(t.Context(), "kept", nil))
	if _, err := broker.Start(cfg); err == nil || !strings.Contains(err.Error(), "locked") {
		t.Errorf("a second broker on the directory: %v", err)
	}
	before := b.Status()
	if err := b.Close(); err != nil {
		t.Fatal(err)
	}

	cfg.Join = nil // only the saved roster can lead it back
	b = start(t, cfg)
	if s := b.Status(); s.Incarnation != before.Incarnation || s.SeenMessageIDs != 1 {
		t.Errorf("it came back as %s with %d messages", s.Incarnation, s.SeenMessageIDs)
	}
	eventually(t, "the peer to see it at its new address", func() bool {
		m := peer.Status().Members
		return len(m) == 2 && m[1].Address == b.Addr() && m[1].Linked && m[1].Alive
	})
}

func TestAStrangerOnARememberedAddressIsNotTakenIn(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for memberlist's last probes
		lan := network.NewMemory()
		gone := start(t, broker.Config{Port: 1, Network: lan})
		b := start(t, broker.Config{Port: 2, Network: lan})
		joiner := start(t, broker.Config{Port: 3, Network: lan, Join: []string{gone.Addr(), b.Addr()}})
		eventually(t, "the brokers to meet", func() bool { return b.Status().PeerCount == 2 })
		if err := errors.Join(joiner.Close(), gone.Close()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Minute)
		stranger := start(t, broker.Config{Port: 1, Network: lan})
		if time.Sleep(time.Minute); stranger.Status().PeerCount > 0 {
			t.Errorf("the stranger is linked to %v", stranger.Status().Peers)
		}
	})
}

func TestRecoveryOverHTTP(t *testing.T) {
	t.Parallel()
	ctx, mesh := t.Context(), startMesh(t, 3)
	dead := mesh[2].Addr()
	c := connect(t, "watcher", mesh[2])
	must(c.Subscribe(ctx, "a.>", client.SubscribeOptions{Range: &client.Range{Low: 5, High: 9}}))
	must(c.Publish(ctx, "a.b", nil))
	round := must(admin.New(mesh[0].Addr(), admin.Options{}).TakeSnapshot(ctx))
	var parts []admin.Snapshot
	for _, b := range mesh {
		parts = append(parts, must(admin.New(b.Addr(), admin.Options{}).Snapshots(ctx))...)
	}
	if err := admin.VerifyRound(parts); err != nil || !round.Consistent || len(parts) != 9 {
		t.Fatalf("%d parts of %+v: %v", len(parts), round, err)
	}
	parts[4].Part[len(parts[4].Part)-1] ^= 1
	if admin.VerifyRound(parts) == nil || admin.VerifyRound(parts[:2]) == nil {
		t.Error("Verify passed a flipped bit or a missing part")
	}
	if err := mesh[2].Close(); err != nil {
		t.Fatal(err)
	}

	replica := must(admin.New(mesh[1].Addr(), admin.Options{}).SnapshotOf(ctx, dead))
	if subs := replica.RemoteSubscribers["watcher"]; len(subs) != 1 || subs[0].Low != 5 || len(replica.PeerBrokers) != 2 || replica.SeenMessageCount != 1 {
		t.Errorf("the replica: %+v", replica)
	}
	replacement := start(t, broker.Config{BrokerID: 3, Join: []string{mesh[0].Addr()}})
	if report := must(admin.New(replacement.Addr(), admin.Options{}).Recover(ctx, dead)); report.SnapshotID != round.SnapshotID || report.Subscribers != 1 {
		t.Errorf("the recovery: %+v", report)
	}
	eventually(t, "the subscriber to come home", func() bool { return c.Stats().Broker == replacement.Addr() })
	eventually(t, "the dead incarnation to leave the roster", func() bool { return len(mesh[0].Status().Members) == 3 })
}

func TestSubjectsCoverWhatEnteredAtAnotherBroker(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 2)
	c := connect(t, "", mesh[0])
	must(c.Publish(t.Context(), "a.b", []byte("first")))
	must(c.Publish(t.Context(), "a.b", []byte("second")))
	list := must(admin.New(mesh[1].Addr(), admin.Options{}).Subjects(t.Context())).List
	if len(list) != 1 || list[0].Subject != "a.b" || list[0].Messages != 2 || string(list[0].Last) != "second" {
		t.Errorf("got %+v", list)
	}
}

func TestRunEndsOnceARemovedBrokerHasDrained(t *testing.T) {
	t.Parallel()
	peer := startMesh(t, 1)[0]
	ended := make(chan error, 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cfg := broker.Config{BrokerID: 2, DataDir: t.TempDir(), Join: []string{peer.Addr()}}
	b := must(broker.Start(cfg))
	go func() { ended <- b.Run(ctx) }()
	eventually(t, "it to join", func() bool { return len(peer.Status().Members) == 2 })
	if err := errors.Join(admin.New(peer.Addr(), admin.Options{}).RemoveMember(ctx, peer.Status().Members[1].Incarnation), <-ended, ctx.Err()); err != nil {
		t.Error(err)
	}
}

func TestRoutesRefuseBadRequestsByName(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 2)
	host, port, _ := net.SplitHostPort(mesh[1].Addr())
	for _, c := range []struct {
		request, body, origin string
		status                int
		code                  string
	}{
		{"GET /readyz", "", "", 200, ""},
		{"GET /healthz", "", "", 200, ""},
		{"GET /peer-snapshots", "", "", 200, ""},
		{"GET /nothing", "", "", 404, "not_found"},
		{"GET /snapshots/only-host", "", "", 400, "bad_path"},
		{"GET /snapshots/host/http", "", "", 400, "bad_port"},
		{"GET /snapshots/host/1", "", "", 404, "no_snapshot"},
		{"POST /recover", "{", "", 400, "bad_body"},
		{"POST /recover", `{"dead_broker_host": "h"}`, "", 400, "bad_body"},
		{"POST /recover", `{"dead_broker_host": "h", "dead_broker_port": 1}`, "", 500, "no_snapshot_available"},
		{"POST /recover", fmt.Sprintf(`{"dead_broker_host": %q, "dead_broker_port": %s}`, host, port), "", 409, "broker_alive"},
		{"POST /move", `{"client": "nobody", "to": "h:1"}`, "", 404, "no_client"},
		{"DELETE /members/xyz", "", "", 404, "no_member"},
		{"DELETE /durables/xyz", "", "", 404, "no_durable"},
		{"POST /drain", "", "http://elsewhere.test", 403, "foreign_origin"},
		{"POST /drain", "", "", 200, ""},
		{"GET /readyz", "", "", 503, ""},
		{"DELETE /drain", "", "", 200, ""},
		{"GET /readyz", "", "", 200, ""},
		{"DELETE /members/" + mesh[0].Status().Incarnation, "", "", 200, ""},
		{"DELETE /drain", "", "", 409, "broker_removed"},
	} {
		method, path, _ := strings.Cut(c.request, " ")
		request := must(http.NewRequestWithContext(t.Context(), method, "http://"+mesh[0].StatusAddr()+path, strings.NewReader(c.body)))
		if request.Close = true; c.origin != "" {
			request.Header.Set("Origin", c.origin)
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		var answer admin.Error
		err = errors.Join(json.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
		if err != nil || response.StatusCode != c.status || answer.Code != c.code {
			t.Errorf("%s %s: %d %+v (%v), want %d %s", c.request, c.body, response.StatusCode, answer, err, c.status, c.code)
		}
	}
}

func TestTheStatusPortAnswersOnlyToItsNamesAndTheMainPortToAny(t *testing.T) {
	t.Parallel()
	lan := network.NewMemory()
	start(t, broker.Config{Port: 1, StatusPort: 2, Network: lan, Advertise: "own.test", AllowedHosts: []string{"*.proxy.test"}})
	statusPort := func(ctx context.Context, _, _ string) (net.Conn, error) { return lan.Dial(ctx, "127.0.0.1:2") }
	mainPort := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return network.DialKind(ctx, lan.Dial, "127.0.0.1:1", network.KindHTTP)
	}
	for _, c := range []struct {
		dial    func(context.Context, string, string) (net.Conn, error)
		host    string
		refused bool
	}{{statusPort, "own.test", false}, {statusPort, "a.proxy.test", false}, {statusPort, "other.test", true}, {mainPort, "other.test", false}} {
		transport := &http.Transport{DisableKeepAlives: true, DialContext: c.dial}
		response, err := transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+c.host+"/status", nil)))
		if err != nil {
			t.Fatal(err)
		}
		var answer admin.Error
		err = errors.Join(json.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
		if err != nil || (response.StatusCode == http.StatusForbidden) != c.refused || strings.Contains(answer.Detail, "allowed_hosts") != c.refused {
			t.Errorf("%s: %s %+v (%v), want refused: %v", c.host, response.Status, answer, err, c.refused)
		}
	}
}

func TestValidateNamesTheSetting(t *testing.T) {
	for words, cfg := range map[string]broker.Config{
		"--insecure":               {Host: "0.0.0.0"},
		"allowed_hosts":            {AllowedHosts: []string{"http://a"}},
		"min_copies":               {MinCopies: 3},
		"default_ack":              {DefaultAck: client.Durable + 1},
		"retention.bytes":          {RetentionBytes: 5},
		"gossip.heartbeat_timeout": {HeartbeatInterval: time.Minute},
		"limits.message_bytes":     {Limits: broker.Limits{MessageBytes: -1}},
	} {
		cfg.Storage = broker.Memory
		if err := cfg.Validate(); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want an error that says %s", err, words)
		}
	}
}
