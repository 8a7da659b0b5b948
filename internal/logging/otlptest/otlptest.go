// Package otlptest is an OTLP/HTTP log receiver for tests.
//
// It imports nothing of Aether's.
package otlptest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/protobuf/proto"
)

// Record is one log line, with its attributes as text.
type Record struct {
	Time                 time.Time
	Severity             string
	Body                 string
	Resource, Attributes map[string]string
}

// Receiver takes logs at /v1/logs.
type Receiver struct {
	URL string

	mu      sync.Mutex
	records []Record
}

// Start runs a receiver on loopback until the test ends. A gate, unless it is
// nil, sees each request first and says whether it is to be taken.
func Start(t testing.TB, gate func(http.ResponseWriter, *http.Request) bool) *Receiver {
	r := &Receiver{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/logs", func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil || gate != nil && !gate(w, req) {
			return
		}
		var logs collector.ExportLogsServiceRequest
		if err := proto.Unmarshal(body, &logs); err != nil {
			t.Errorf("a request is not OTLP: %v", err)
		}
		r.keep(&logs)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Stall is a gate that holds every request until its sender gives up.
func Stall(_ http.ResponseWriter, req *http.Request) bool {
	<-req.Context().Done()
	return false
}

// Records returns what has arrived so far.
func (r *Receiver) Records() []Record {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.records)
}

func (r *Receiver) keep(logs *collector.ExportLogsServiceRequest) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, source := range logs.ResourceLogs {
		resource := texts(source.GetResource().GetAttributes())
		for _, scope := range source.ScopeLogs {
			for _, line := range scope.LogRecords {
				r.records = append(r.records, Record{
					Time: time.Unix(0, int64(line.TimeUnixNano)), Severity: line.SeverityNumber.String(),
					Body: text(line.Body), Resource: resource, Attributes: texts(line.Attributes),
				})
			}
		}
	}
}

func texts(attrs []*common.KeyValue) map[string]string {
	all := map[string]string{}
	for _, attr := range attrs {
		all[attr.Key] = text(attr.Value)
	}
	return all
}

func text(v *common.AnyValue) string {
	switch value := v.GetValue().(type) {
	case *common.AnyValue_BoolValue:
		return fmt.Sprint(value.BoolValue)
	case *common.AnyValue_IntValue:
		return fmt.Sprint(value.IntValue)
	case *common.AnyValue_DoubleValue:
		return fmt.Sprint(value.DoubleValue)
	}
	return v.GetStringValue()
}
