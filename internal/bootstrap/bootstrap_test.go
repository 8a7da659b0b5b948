package bootstrap

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/membership"
	"github.com/aether/aether/internal/metrics/metricstest"
	"github.com/aether/aether/internal/network"
)

// inMemory runs a test in simulated time.
func inMemory(t *testing.T, test func(*testing.T, *network.Memory)) {
	bubble.Test(t, func(t *testing.T) {
		// Memberlist does not wait for its last probe, and the bubble must.
		t.Cleanup(func() { time.Sleep(time.Minute) })
		test(t, network.NewMemory())
	})
}

func start(t *testing.T, n network.Network) *Bootstrap {
	t.Helper()
	b, err := Start(Config{Port: 7000, Network: n, AllowedHosts: []string{"proxy.test"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Error(err)
		}
	})
	return b
}

// join starts a member that knows only of the bootstrap node.
func join(t *testing.T, n network.Network, role membership.Role, port int) *membership.List {
	t.Helper()
	endpoint, err := network.Bind(n, "", port)
	if err != nil {
		t.Fatal(err)
	}
	mux := network.NewMux(endpoint.Stream, network.KindMembership)
	list, err := membership.Start(membership.Config{
		Self: membership.Member{Incarnation: uint64(port), Role: role, Addresses: []string{endpoint.Stream.Addr().String()}},
		Join: []string{"127.0.0.1:7000"}, Network: n, Streams: mux.Listener(network.KindMembership), Packets: endpoint.Packet,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = list.Close(), mux.Close() })
	return list
}

// statusClient reaches the status port, whatever host a URL names.
func statusClient(n network.Network) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return n.Dial(ctx, "127.0.0.1:17000") },
	}}
}

func call(t *testing.T, n network.Network, method, path, body string, answer any) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://127.0.0.1:17000"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	response, err := statusClient(n).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(answer); err != nil {
		t.Fatal(err)
	}
	return response.StatusCode
}

func awaitBrokers(t *testing.T, n network.Network, want ...string) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		var s Status
		call(t, n, http.MethodGet, "/status", "", &s)
		if slices.Equal(s.RegisteredBrokers, want) && s.BrokerCount == len(want) {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the status is %+v, want the brokers %q", s, want)
		}
	}
}

func TestBrokersMeetThroughItAndOutliveIt(t *testing.T) {
	inMemory(t, func(t *testing.T, n *network.Memory) {
		b := start(t, n)
		first, second := join(t, n, membership.RoleBroker, 8001), join(t, n, membership.RoleBroker, 8002)
		join(t, n, membership.RoleAgent, 8003)
		awaitBrokers(t, n, "127.0.0.1:8001", "127.0.0.1:8002")

		_ = b.Close()
		time.Sleep(time.Minute)
		if alive := first.Alive(); len(alive) != 3 {
			t.Fatalf("without the bootstrap node, the members are %+v", alive)
		}

		start(t, n)
		awaitBrokers(t, n, "127.0.0.1:8001", "127.0.0.1:8002")
		_ = second.Close()
		awaitBrokers(t, n, "127.0.0.1:8001")
	})
}

func TestRoutes(t *testing.T) {
	inMemory(t, func(t *testing.T, n *network.Memory) {
		b := start(t, n)
		join(t, n, membership.RoleBroker, 8001)
		join(t, n, membership.RoleBroker, 8002)
		awaitBrokers(t, n, "127.0.0.1:8001", "127.0.0.1:8002")
		if b.Addr() != "127.0.0.1:7000" || b.StatusAddr() != "127.0.0.1:17000" || b.Status().PID != os.Getpid() {
			t.Errorf("at %s and %s: %+v", b.Addr(), b.StatusAddr(), b.Status())
		}
		for _, c := range []struct {
			method, path, body string
			code               int
			field, want        string
		}{
			{"GET", "/status", "", 200, "host", "127.0.0.1"},
			{"GET", "/healthz", "", 200, "status", "ok"},
			{"GET", "/readyz", "", 200, "status", "ok"},
			{"GET", "/nothing", "", 404, "error", "not_found"},
			{"GET", "/deregister", "", 405, "error", "method_not_allowed"},
			{"DELETE", "/deregister", `{"host": "127.0.0.1", "port": 8001}`, 200, "status", "deregistered"},
			{"DELETE", "/deregister", `{"host": "127.0.0.1", "port": 9}`, 200, "status", "deregistered"},
			{"DELETE", "/deregister", `{"host": "127.0.0.1", "port": 70000}`, 400, "error", "bad_request"},
			{"DELETE", "/deregister", `{"port": 8002}`, 400, "error", "bad_request"},
			{"DELETE", "/deregister", `[`, 400, "error", "bad_request"},
		} {
			var answer map[string]any
			if code := call(t, n, c.method, c.path, c.body, &answer); code != c.code || answer[c.field] != c.want {
				t.Errorf("%s %s %s: %d %v", c.method, c.path, c.body, code, answer)
			}
		}
		awaitBrokers(t, n, "127.0.0.1:8002")
	})
}

func TestAFailedStartHoldsNoPort(t *testing.T) {
	inMemory(t, func(t *testing.T, n *network.Memory) {
		for want, cfg := range map[string]Config{
			"--insecure":       {Host: "0.0.0.0"},
			"unknown preset":   {Preset: "moon"},
			"bad join address": {Join: []string{"nowhere"}},
			"--status-port":    {StatusPort: 7000},
			"--advertise":      {Advertise: "a:1"},
		} {
			cfg.Port, cfg.Network = 7000, n
			if _, err := Start(cfg); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		start(t, n)
		if _, err := Start(Config{Port: 7000, Network: n}); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a second node on the port: %v", err)
		}
	})
}

func TestMetricsAreServedOnlyUnderAnAllowedName(t *testing.T) {
	inMemory(t, func(t *testing.T, n *network.Memory) {
		if _, err := Start(Config{Network: n, AllowedHosts: []string{"*"}}); err == nil || !strings.Contains(err.Error(), "allowed_hosts") {
			t.Fatalf("with a bad allowed host: %v", err)
		}
		start(t, n)
		join(t, n, membership.RoleBroker, 8000)
		time.Sleep(5 * time.Second)
		metricstest.Scrape(t, statusClient(n), "http://proxy.test/metrics").Expect(t, metricstest.Samples{"aether_bootstrap_brokers": 1})
		response, err := statusClient(n).Get("http://other.test/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		var refusal map[string]string
		err = json.NewDecoder(response.Body).Decode(&refusal)
		if err != nil || response.StatusCode != http.StatusForbidden || !strings.Contains(refusal["detail"], "allowed_hosts") {
			t.Errorf("under another name: %s %v (%v)", response.Status, refusal, err)
		}
	})
}
