package logging

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlplog/otlploghttp"
	otellog "go.opentelemetry.io/otel/log"
	sdklog "go.opentelemetry.io/otel/sdk/log"
	"go.opentelemetry.io/otel/sdk/resource"
)

const (
	logsPath = "/v1/logs"
	// maxQueuedLines counts those being sent too.
	maxQueuedLines = 2048
	// maxDebugLinesPerSecond keeps a line for each message from setting the pace
	// of a publisher.
	maxDebugLinesPerSecond = 500
	// exportInterval is about how much a killed process leaves unsent.
	exportInterval = 500 * time.Millisecond
	exportTimeout  = 5 * time.Second
	flushTimeout   = 500 * time.Millisecond
	noticeInterval = 5 * time.Minute
)

var errQueueFull = errors.New("the collector takes lines more slowly than they are logged")

// export is the sink that sends lines to an OpenTelemetry collector. Logging
// only queues a line or drops it, and never waits for the collector.
type export struct {
	provider *sdklog.LoggerProvider
	logger   otellog.Logger
	queue    *queue
	debug    allowance
	sampled  allowance
}

// newExport tells local, which must not lead back here, of lines that are lost.
func newExport(endpoint, service string, local *slog.Logger) (*export, error) {
	target, err := logsURL(endpoint)
	if err != nil {
		return nil, err
	}
	client, err := otlploghttp.New(context.Background(), otlploghttp.WithEndpointURL(target), otlploghttp.WithRetry(otlploghttp.RetryConfig{
		Enabled: true, InitialInterval: exportInterval, MaxInterval: exportTimeout / 2, MaxElapsedTime: exportTimeout,
	}))
	if err != nil {
		return nil, fmt.Errorf("export logs to %s: %w (check the OTEL_EXPORTER_OTLP_* variables)", target, err)
	}
	q := &queue{Exporter: client, target: target, local: local, warnings: allowance{most: 1, period: noticeInterval}}
	q.abandoned, q.abandon = context.WithCancel(context.Background())
	provider := sdklog.NewLoggerProvider(
		sdklog.WithResource(describeProcess(service)),
		sdklog.WithProcessor(sdklog.NewBatchProcessor(q,
			sdklog.WithMaxQueueSize(maxQueuedLines), sdklog.WithExportInterval(exportInterval), sdklog.WithExportTimeout(exportTimeout))),
	)
	return &export{
		provider: provider, logger: provider.Logger("aether"), queue: q,
		debug:   allowance{most: maxDebugLinesPerSecond, period: time.Second},
		sampled: allowance{most: 1, period: noticeInterval},
	}, nil
}

// logsURL takes a collector's base URL, or that of its route for logs.
func logsURL(endpoint string) (string, error) {
	u, err := url.Parse(endpoint)
	switch {
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return "", errors.New("logging.otel_endpoint is not a URL such as http://127.0.0.1:4318")
	case u.User != nil || u.RawQuery != "":
		return "", errors.New("logging.otel_endpoint takes no user or query (put credentials in OTEL_EXPORTER_OTLP_HEADERS)")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), logsPath) + logsPath
	return u.String(), nil
}

func describeProcess(service string) *resource.Resource {
	attrs := []attribute.KeyValue{
		attribute.String("service.name", service),
		attribute.String("service.namespace", "aether"),
		attribute.String("service.instance.id", strings.ToLower(rand.Text())),
		attribute.Int("process.pid", os.Getpid()),
	}
	if host, err := os.Hostname(); err == nil {
		attrs = append(attrs, attribute.String("host.name", clean(host)))
	}
	return resource.NewSchemaless(attrs...)
}

// wants turns a flood of debug lines down before the caller has built them.
func (x *export) wants(level slog.Level) bool { return level >= slog.LevelInfo || x.debug.remains() }

func (x *export) write(e *entry) error {
	room := int64(maxQueuedLines)
	if e.level < slog.LevelInfo {
		if !x.debug.take() {
			return nil
		}
		room /= 2 // the rest is kept for lines that matter more
		if !x.debug.remains() && x.sampled.take() {
			x.queue.local.Info("only some debug lines are exported", "lines_per_second", maxDebugLinesPerSecond)
		}
	}
	if x.queue.admit(room) {
		x.logger.Emit(context.Background(), otlpRecord(e))
	}
	return nil
}

// Close sends what it can within flushTimeout.
func (x *export) Close() error {
	defer x.queue.abandon()
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := x.provider.Shutdown(ctx); err != nil {
		x.queue.lose(x.queue.lines.Load(), err)
	}
	return nil
}

// queue keeps count of the lines in the SDK's queue, which would drop the
// oldest in silence, and of those that the collector did not take.
type queue struct {
	sdklog.Exporter
	target string
	local  *slog.Logger

	lines, lost atomic.Int64
	warnings    allowance
	// abandoned ends a request that would outlast the logger.
	abandoned context.Context
	abandon   context.CancelFunc
}

func (q *queue) admit(room int64) bool {
	if q.lines.Add(1) <= room {
		return true
	}
	q.lines.Add(-1)
	q.lose(1, errQueueFull)
	return false
}

// Export never fails, since the SDK would print every failure.
func (q *queue) Export(ctx context.Context, records []sdklog.Record) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(q.abandoned, cancel)()
	if err := q.Exporter.Export(ctx, records); err != nil && q.abandoned.Err() == nil {
		q.lose(int64(len(records)), err)
	}
	q.lines.Add(-int64(len(records)))
	return nil
}

func (q *queue) lose(lines int64, cause error) {
	if lost := q.lost.Add(lines); lines > 0 && q.warnings.take() {
		q.local.Warn("log lines are not reaching the collector (start it, or unset logging.otel_endpoint)",
			"event_type", "log_export_failed", "endpoint", q.target, "lost_lines", lost, "error", clean(cause.Error()))
	}
}
