package logging

import (
	"log/slog"
	"math"
	"reflect"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	otellog "go.opentelemetry.io/otel/log"
)

// maxValueBytes makes the bound on queued lines a bound on memory.
const maxValueBytes = 2048

// otlpRecord has the message as its body, and the fields of the JSON line as
// attributes. The service's name is the resource's.
func otlpRecord(e *entry) (r otellog.Record) {
	level, _ := describe(e.level)
	r.SetTimestamp(e.time)
	r.SetSeverity(otellog.SeverityInfo + otellog.Severity(e.level)) // both scales have four steps to a level
	r.SetSeverityText(strings.ToUpper(level))
	r.SetBody(attribute.StringValue(clean(e.message)))
	r.AddAttributes(attribute.String("level", level), attribute.String("logger", e.logger))
	for _, field := range e.fields {
		if field.Key != serviceKey {
			r.AddAttributes(attribute.KeyValue{Key: attribute.Key(clean(field.Key)), Value: otlpValue(field.Value)})
		}
	}
	return r
}

func otlpValue(v slog.Value) attribute.Value {
	switch kind := v.Kind(); {
	case kind == slog.KindBool:
		return attribute.BoolValue(v.Bool())
	case kind == slog.KindInt64:
		return attribute.Int64Value(v.Int64())
	case kind == slog.KindUint64 && v.Uint64() <= math.MaxInt64:
		return attribute.Int64Value(int64(v.Uint64()))
	case kind == slog.KindFloat64:
		return attribute.Float64Value(v.Float64())
	}
	value := plain(v)
	if text := reflect.ValueOf(value); text.Kind() == reflect.String {
		return attribute.StringValue(clean(text.String()))
	}
	return attribute.StringValue(clean(string(appendValue(nil, value))))
}

// clean bounds text and makes it UTF-8. One bad byte in a name that a client
// chose would otherwise fail the whole request that carries it.
func clean(text string) string {
	if len(text) > maxValueBytes {
		text = text[:maxValueBytes] + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
