package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aether/aether/node/admin"
)

// broker is a broker that the test started by hand, with no orchestrator.
type broker struct {
	*process
	id               int
	port, statusPort int
	dataDir          string
	flags            []string
}

// startMesh starts brokers 1 to n with the flags, and waits until each is
// ready and linked to all the others.
func startMesh(t testing.TB, n int, flags ...string) []*broker {
	t.Helper()
	mesh := make([]*broker, n)
	for i := range mesh {
		mesh[i] = &broker{id: i + 1, port: freePort(t), statusPort: freePort(t), dataDir: t.TempDir()}
	}
	for _, b := range mesh {
		b.flags = slices.Concat([]string{"--join", servers(mesh...)}, flags)
		b.launch(t)
	}
	for _, b := range mesh {
		b.awaitReady(n - 1)
	}
	return mesh
}

// servers lists the brokers' addresses as --server and --join take them.
func servers(brokers ...*broker) string {
	addrs := make([]string, len(brokers))
	for i, b := range brokers {
		addrs[i] = b.addr()
	}
	return strings.Join(addrs, ",")
}

// launch starts the broker's process, or another after the last has exited.
func (b *broker) launch(t testing.TB) {
	t.Helper()
	b.process = start(t, slices.Concat([]string{
		"broker", "--broker-id", strconv.Itoa(b.id), "--host", "127.0.0.1", "--port", strconv.Itoa(b.port),
		"--status-port", strconv.Itoa(b.statusPort), "--data-dir", b.dataDir,
	}, b.flags)...)
}

func (b *broker) addr() string { return loopback(b.port) }

func (b *broker) url(path string) string { return "http://" + loopback(b.statusPort) + path }

func (b *broker) awaitReady(peers int) {
	b.t.Helper()
	b.await(fmt.Sprintf("be ready with %d peers", peers), func() bool {
		var s admin.Status
		return getJSON(b.url("/status"), &s) == nil && s.Health.Ready && s.PeerCount == peers
	})
}

func (b *broker) status() admin.Status {
	b.t.Helper()
	var s admin.Status
	if err := getJSON(b.url("/status"), &s); err != nil {
		b.t.Fatal(err)
	}
	return s
}

// httpClient keeps no connection, since the servers come and go.
var httpClient = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}

// getJSON decodes the answer to a GET. Any status but 200 is an error.
func getJSON(url string, into any) error {
	resp, err := httpClient.Get(url)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s: %s", url, resp.Status, body)
	}
	return json.Unmarshal(body, into)
}
