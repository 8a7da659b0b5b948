//go:build manual

package test

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/internal/tailnet"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

const (
	trustRunTime      = 3 * time.Second
	trustPayloadBytes = 128
	// A message crosses to its broker, to two peers, and to the subscriber.
	copiesSent = 4
)

// BenchmarkTrust is make bench-trust. Each round measures three brokers on hosts of
// their own over each transport, and one bare tsnet connection.
func BenchmarkTrust(b *testing.B) {
	transports := []string{"tcp", "tls", "tsnet"}
	rounds := map[string][]bench.Figures{}
	var bare []float64
	for b.Loop() {
		for _, transport := range transports {
			withCleanup(b, func(t testing.TB) { rounds[transport] = append(rounds[transport], measureOver(t, transport)) })
		}
		withCleanup(b, func(t testing.TB) { bare = append(bare, measureBareTsnet(t)) })
		slices.Reverse(transports)
	}
	middle := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	median := func(transport string, figure bench.Figure) float64 {
		var values []float64
		for _, round := range rounds[transport] {
			values = append(values, round[figure])
		}
		return middle(values)
	}
	fmt.Printf("\n| Median of %d | TCP | TLS | tsnet |\n|---|---|---|---|\n", len(bare))
	for _, f := range []bench.Figure{bench.MessagesPerSecond, bench.DeliveryP50, bench.DeliveryP99, bench.AckP50, bench.AckP99, bench.IdleRSS, bench.LoadedRSS} {
		fmt.Printf("| %s | %s | %s | %s |\n", f.Label(), f.Format(median("tcp", f)), f.Format(median("tls", f)), f.Format(median("tsnet", f)))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*median("tls", bench.MessagesPerSecond)/median("tcp", bench.MessagesPerSecond), "tls-%")
	b.ReportMetric(middle(bare)/1e6, "bare-tsnet-MB/s")
	b.ReportMetric(100*median("tsnet", bench.MessagesPerSecond)*trustPayloadBytes*copiesSent/middle(bare), "tsnet-%")
}

// early is a testing.TB whose cleanups run before the benchmark's end.
type early struct {
	testing.TB
	cleanups []func()
}

func (e *early) Cleanup(f func()) { e.cleanups = append(e.cleanups, f) }

func (e *early) TempDir() string {
	dir := e.TB.TempDir()
	e.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func withCleanup(b *testing.B, run func(testing.TB)) {
	e := &early{TB: b}
	defer func() {
		for _, f := range slices.Backward(e.cleanups) {
			f()
		}
	}()
	run(e)
}

func measureOver(t testing.TB, transport string) bench.Figures {
	s := newSites(t, 4)
	env := append(s.Env(), "TS_AUTHKEY="+s.AuthKey)
	var brokers []*process
	var join string
	for i, h := range s.hosts[:3] {
		args := map[string][]string{
			"tcp":   {"--host", h.ip, "--insecure"},
			"tls":   {"--host", h.ip, "--mesh-key-file", s.key.file},
			"tsnet": {"--tailnet", "--mesh-key-file", s.key.file},
		}[transport]
		p := h.start(command{env: env, args: append([]string{"broker", "--broker-id", strconv.Itoa(i + 1), "--host-id", h.name, "--join=" + join}, args...)})
		if p.awaitStderr("broker_started"); i == 0 {
			join = regexp.MustCompile(`"address":"([^"]+:8000)"`).FindStringSubmatch(p.stderr())[1]
		}
		brokers = append(brokers, p)
	}
	for _, p := range brokers {
		p.await("link to both peers", func() bool { return strings.Count(p.stderr(), "peer_joined") >= 2 })
	}
	options, args := client.Options{Servers: []string{join}}, []string{"bench", "--json", "--duration", trustRunTime.String(), "--size", strconv.Itoa(trustPayloadBytes)}
	if own := join; transport != "tcp" {
		if transport == "tsnet" {
			own, args = "127.0.0.1:8000", append(args, "--tailnet", "--tailnet-dir", t.TempDir())
		}
		benches := []string{"bench.>"}
		options.Pin, options.Token = s.key.Pin(), s.key.tokenFor(t, s.hosts[0].dial, own, admin.User{Name: "bench", Role: admin.RoleViewer, Publish: benches, Subscribe: benches})
	}
	idle := largest(brokers, "VmRSS:")
	run := s.hosts[3].start(command{env: env, args: append(args, "--server", options.ConnectionString())})
	run.succeeds()
	var report struct{ Figures bench.Figures }
	if err := json.Unmarshal([]byte(run.stdout()), &report); err != nil {
		t.Fatal(err)
	}
	report.Figures[bench.IdleRSS], report.Figures[bench.LoadedRSS] = idle, largest(brokers, "VmHWM:")
	return report.Figures
}

// largest is a figure of /proc/PID/status, in megabytes.
func largest(processes []*process, field string) (most float64) {
	for _, p := range processes {
		most = max(most, float64(p.procNumber(p.proc("status"), field)<<10)/1e6)
	}
	return most
}

var bareTsnet = flag.String("bare-tsnet", "", "be one end of BenchmarkTrust's bare connection: listen, or the `address` to send to")

func measureBareTsnet(t testing.TB) (bytesPerSecond float64) {
	s := newSites(t, 2)
	self, _ := os.Executable()
	end := func(h *host, role string) *process {
		return h.start(command{program: self, args: []string{"-test.run=^TestBareTsnet$", "-bare-tsnet=" + role}, env: append(s.Env(), "TS_AUTHKEY="+s.AuthKey)})
	}
	sink := end(s.hosts[0], "listen")
	sink.awaitStdout("\n")
	end(s.hosts[1], strings.TrimSpace(sink.stdout()))
	sink.succeeds()
	bytesPerSecond, _ = strconv.ParseFloat(strings.Fields(sink.stdout())[1], 64)
	return bytesPerSecond
}

// TestBareTsnet is a process of BenchmarkTrust's.
func TestBareTsnet(t *testing.T) {
	if *bareTsnet == "" {
		t.Skip("this needs -bare-tsnet")
	}
	node, err := tailnet.Open(t.Context(), tailnet.Config{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer node.Close()
	buffer := make([]byte, 256<<10)
	var conn net.Conn
	if *bareTsnet != "listen" {
		eventually(t, "the other end", func() bool { conn, err = node.Dial(t.Context(), *bareTsnet); return err == nil })
		for _ = conn.SetDeadline(time.Now().Add(3 * trustRunTime)); err == nil; {
			_, err = conn.Write(buffer)
		}
		return
	}
	l, err := node.Listen("127.0.0.1:1")
	if err == nil {
		fmt.Printf("%s:1\n", node.Address())
		conn, err = l.Accept()
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range []time.Duration{time.Second, trustRunTime} { // the first warms it up
		_ = conn.SetDeadline(time.Now().Add(d))
		if n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, buffer); d == trustRunTime {
			fmt.Println(float64(n) / d.Seconds())
		}
	}
}
