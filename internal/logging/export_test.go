package logging

import (
	"errors"
	"io"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/logging/otlptest"
)

// exporting is a broker's logger whose console shows only warnings.
type exporting struct {
	*slog.Logger
	io.Closer
	t       *testing.T
	console string
}

func exportTo(t *testing.T, endpoint string) exporting {
	t.Helper()
	console, err := os.Create(filepath.Join(t.TempDir(), "console"))
	if err != nil {
		t.Fatal(err)
	}
	logger, closer, err := New(Options{Level: "warning", OTLPEndpoint: endpoint, Component: "broker", Fields: []any{"broker_id", 2}}, console)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := errors.Join(closer.Close(), console.Close()); err != nil {
			t.Error(err)
		}
	})
	return exporting{logger, closer, t, console.Name()}
}

func (x exporting) warnings() int {
	return strings.Count(read(x.t, x.console), `"event_type":"log_export_failed"`)
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func arrived(collector *otlptest.Receiver, body string) bool {
	return slices.ContainsFunc(collector.Records(), func(r otlptest.Record) bool { return r.Body == body })
}

func TestExportedRecord(t *testing.T) {
	type kind string
	collector := otlptest.Start(t, nil)
	x := exportTo(t, collector.URL)
	began := time.Now()
	x.Debug("bad \xff byte", "name", "a\xffb", "long", strings.Repeat("x", 1<<20), "error", io.EOF, "after", time.Second,
		"ok", true, "ratio", 0.5, "small", uint64(7), "huge", uint64(math.MaxUint64), "kind", kind("start"), "peers", []string{"a"})
	x.Warn("second")
	await(t, "both lines", func() bool { return len(collector.Records()) == 2 })

	first, second := collector.Records()[0], collector.Records()[1]
	want := map[string]string{
		"level": "debug", "logger": "aether.logging", "component_type": "broker", "broker_id": "2",
		"name": "a\uFFFDb", "long": strings.Repeat("x", maxValueBytes) + "…", "error": "EOF", "after": "1s",
		"ok": "true", "ratio": "0.5", "small": "7", "huge": "18446744073709551615", "kind": "start", "peers": `["a"]`,
	}
	if !maps.Equal(first.Attributes, want) {
		t.Errorf("the attributes are %.80q, want %.80q", first.Attributes, want)
	}
	if first.Body != "bad \uFFFD byte" || first.Time.Before(began) || first.Severity != "SEVERITY_NUMBER_DEBUG" || second.Severity != "SEVERITY_NUMBER_WARN" {
		t.Errorf("got %q at %v, with severities %s and %s", first.Body, first.Time, first.Severity, second.Severity)
	}
	if r := first.Resource; r["service.name"] != "aether-broker" || r["service.namespace"] != "aether" || r["service.instance.id"] == "" {
		t.Errorf("the resource is %v", r)
	}
}

func TestCloseSendsWhatIsQueued(t *testing.T) {
	collector := otlptest.Start(t, nil)
	// A busy machine may overrun the flush, which then warns.
	await(t, "a flush in time", func() bool {
		x := exportTo(t, collector.URL)
		x.Info(x.console)
		if err := x.Close(); err != nil || x.warnings() == 0 && !arrived(collector, x.console) {
			t.Fatalf("the last line was lost in silence (%v)", err)
		}
		return x.warnings() == 0
	})
}

func TestLogsURL(t *testing.T) {
	for endpoint, want := range map[string]string{
		"http://c:4318":          "http://c:4318/v1/logs",
		"http://c:4318/":         "http://c:4318/v1/logs",
		"https://c/otlp":         "https://c/otlp/v1/logs",
		"http://c:4318/v1/logs/": "http://c:4318/v1/logs",
		"c:4318":                 "",
		"http://me:secret@c":     "",
		"http://c?key=secret":    "",
	} {
		if got, err := logsURL(endpoint); got != want || (err != nil) != (want == "") || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("logsURL(%q) = %q, %v, want %q", endpoint, got, err, want)
		}
	}
}

func TestABadCollectorSlowsNothingAndIsReportedOnce(t *testing.T) {
	answer := func(status int) string {
		return otlptest.Start(t, func(w http.ResponseWriter, _ *http.Request) bool {
			w.WriteHeader(status)
			return false
		}).URL
	}
	gone := httptest.NewServer(nil)
	endpoints := map[string]string{
		"stalled": otlptest.Start(t, otlptest.Stall).URL, "refusing": answer(http.StatusBadRequest),
		"overloaded": answer(http.StatusServiceUnavailable), "dead": gone.URL,
	}
	gone.Close()
	for name, endpoint := range endpoints {
		t.Run(name, func(t *testing.T) {
			x := exportTo(t, endpoint)
			began := time.Now()
			for i := range 4 * maxQueuedLines {
				x.Info("a line", "n", i)
			}
			// Waiting for a single request would take exportTimeout.
			if err := x.Close(); err != nil || time.Since(began) > exportTimeout*4/5 {
				t.Errorf("logging and closing took %v: %v", time.Since(began), err)
			}
			if x.warnings() != 1 {
				t.Errorf("want one warning, got:\n%s", read(t, x.console))
			}
		})
	}
}

func TestExportResumesWhenTheCollectorDoes(t *testing.T) {
	var up atomic.Bool
	collector := otlptest.Start(t, func(w http.ResponseWriter, _ *http.Request) bool {
		ok := up.Load()
		if !ok {
			http.Error(w, "no such tenant", http.StatusForbidden)
		}
		return ok
	})
	x := exportTo(t, collector.URL)
	x.Info("lost")
	await(t, "a warning", func() bool { return x.warnings() > 0 })
	if said := read(t, x.console); !strings.Contains(said, "no such tenant") || !strings.Contains(said, `"lost_lines":1,`) || !strings.Contains(said, `"broker_id":2`) {
		t.Errorf("the warning is %s", said)
	}
	up.Store(true)
	// More than the queue holds, which it must therefore make room for.
	await(t, "lines to flow again", func() bool {
		for range 100 {
			x.Info("again")
		}
		return len(collector.Records()) > maxQueuedLines
	})
}

func TestDebugLinesLeaveRoomInTheQueue(t *testing.T) {
	resume := make(chan struct{})
	collector := otlptest.Start(t, func(_ http.ResponseWriter, req *http.Request) bool {
		select {
		case <-resume:
		case <-req.Context().Done():
		}
		return true
	})
	x := exportTo(t, collector.URL)
	for range maxQueuedLines / 2 {
		x.Info("filler")
	}
	x.Debug("shed")
	x.Info("kept")
	close(resume)
	await(t, "the last line", func() bool { return arrived(collector, "kept") })
	if arrived(collector, "shed") || x.warnings() != 1 {
		t.Errorf("want the debug line dropped with a warning, got %d warnings", x.warnings())
	}
}

func TestAFloodOfDebugLinesIsTurnedDownBeforeItIsBuilt(t *testing.T) {
	x := exportTo(t, otlptest.Start(t, nil).URL)
	began, built := time.Now(), 0
	for range 100 * maxDebugLinesPerSecond {
		if x.Enabled(t.Context(), slog.LevelDebug) {
			built++
			x.Debug("published")
		}
	}
	if most := maxDebugLinesPerSecond * (1 + int(time.Since(began).Seconds())); built < maxDebugLinesPerSecond || built > most {
		t.Errorf("%d lines were built, want %d to %d", built, maxDebugLinesPerSecond, most)
	}
	if !x.Enabled(t.Context(), slog.LevelInfo) {
		t.Error("the flood shut out info lines")
	}
}

func TestAllowanceIsRenewedEachPeriod(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a := allowance{most: 2, period: time.Minute}
		for period := range 3 {
			got := []bool{a.take(), a.remains(), a.take(), a.remains()}
			time.Sleep(a.period - time.Second)
			if got = append(got, a.take()); !slices.Equal(got, []bool{true, true, true, false, false}) {
				t.Errorf("period %d: %v", period, got)
			}
			time.Sleep(2 * time.Second)
		}
	})
}
