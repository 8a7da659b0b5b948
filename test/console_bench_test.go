//go:build unix

package test

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"
)

// twentyTabs has every page, and four tails that the benchmark's load floods.
var twentyTabs = slices.Concat(
	slices.Repeat([]string{"/"}, 4),
	slices.Repeat([]string{"/console/recoveries", "/console/snapshots", "/console/metrics", "/console/events", "/console/messages"}, 2),
	[]string{
		"/console/messages?filter=bench.%3E", "/console/messages?filter=bench.*&format=hex", "/console/messages?filter=*.%3E&format=json",
		"/console/components/broker-1", "/console/components/broker-2", "/console/components/subscriber-1",
	},
)

// BenchmarkTwentyTabs runs aether bench against the demo, with and without the
// streams of 20 tabs, in pairs whose order alternates. The tabs are read and
// not painted, since that is the work of their readers' machines.
func BenchmarkTwentyTabs(b *testing.B) {
	dir := meshDir(b)
	demo := awaitDemo(command{
		args: []string{"demo", "--data-dir", dir, "--port", "0", "--broker-port", "0"}, env: []string{"AETHER_RETENTION_BYTES=256MiB"},
	}.start(b), dir)
	ask[any](demo, "POST /api/brokers/3/kill") // so that every page has something to show
	demo.awaitRecovery(1, 3, "replacement")
	var rates, cores [2]float64 // without tabs, and with
	measure := func(tabs int) float64 {
		if tabs == 1 {
			defer demo.stream(twentyTabs)()
		}
		began, cpu := time.Now(), demo.cpuSeconds()
		var report struct{ Figures map[string]float64 }
		out := run(b, "bench", "--server", demo.broker(1).Address+","+demo.broker(2).Address, "--measure", "throughput", "--json")
		if err := json.Unmarshal([]byte(out), &report); err != nil || report.Figures["messages_per_second"] == 0 {
			b.Fatalf("no throughput in %s (%v)", out, err)
		}
		rates[tabs] += report.Figures["messages_per_second"]
		cores[tabs] += (demo.cpuSeconds() - cpu) / time.Since(began).Seconds()
		return report.Figures["messages_per_second"]
	}
	measure(0) // so that every measured run has retention at work
	rates, cores = [2]float64{}, [2]float64{}

	var sum, squares, pairs float64
	for b.Loop() {
		var pair [2]float64
		first := int(pairs) % 2
		pair[first] = measure(first)
		pair[1-first] = measure(1 - first)
		cost := 100 * (1 - pair[1]/pair[0])
		sum, squares, pairs = sum+cost, squares+cost*cost, pairs+1
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(rates[0]/pairs, "msg/s-without")
	b.ReportMetric(rates[1]/pairs, "msg/s-with")
	b.ReportMetric(100*(1-rates[1]/rates[0]), "%-cost")
	b.ReportMetric(2*math.Sqrt((squares-sum*sum/pairs)/max(1, pairs-1)/pairs), "%-two-std-errors")
	b.ReportMetric(100*(cores[1]-cores[0])/pairs, "%-of-a-core-in-orchestrator")
}

// stream follows pages as their scripts do, until the returned function is called.
func (m *managed) stream(paths []string) (stop func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	var reading sync.WaitGroup
	for _, path := range paths {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, m.url+path, nil)
		req.Header.Set("Accept", "text/event-stream")
		resp, err := http.DefaultClient.Do(req)
		if err != nil || resp.Header.Get("Content-Type") != "text/event-stream" {
			m.t.Fatalf("stream %s: %v, %v", path, resp, err)
		}
		reading.Go(func() {
			defer resp.Body.Close()
			if n, err := io.Copy(io.Discard, resp.Body); ctx.Err() == nil || n < 1000 {
				m.t.Errorf("the stream of %s ended after %d bytes: %v", path, n, err)
			}
		})
	}
	return func() {
		cancel()
		reading.Wait()
	}
}

// cpuSeconds is the orchestrator's own.
func (m *managed) cpuSeconds() float64 {
	_, text := m.request("GET /metrics")
	found := regexp.MustCompile(`\nprocess_cpu_seconds_total (\S+)`).FindStringSubmatch(text)
	if found == nil {
		m.t.Fatal("/metrics has no process_cpu_seconds_total")
	}
	seconds, _ := strconv.ParseFloat(found[1], 64)
	return seconds
}
