package logging

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	serviceKey   = "service_name"
	componentKey = "component_type"
	idKey        = "component_id"
)

// entry is one line, before it has a format.
type entry struct {
	time    time.Time
	level   slog.Level
	logger  string
	message string
	fields  []slog.Attr
}

// sink is one destination.
type sink interface {
	wants(slog.Level) bool
	write(*entry) error
}

// stream is the sink for a console or a file.
type stream struct {
	level  slog.Level
	format func(dst []byte, e *entry) []byte

	mu  sync.Mutex
	out io.Writer
}

func (s *stream) wants(level slog.Level) bool { return level >= s.level }

func (s *stream) write(e *entry) error {
	line := s.format(make([]byte, 0, 512), e)
	s.mu.Lock()
	defer s.mu.Unlock()
	_, err := s.out.Write(line)
	return err
}

// handler differs from slog's own in that a key appears once in a line, with
// the value that was set last: the orchestrator's logger has a component_type,
// and so have its lines about a broker. Groups become dotted keys.
type handler struct {
	sinks  []sink
	fields []slog.Attr
	prefix string
}

func (h *handler) Enabled(_ context.Context, level slog.Level) bool {
	return slices.ContainsFunc(h.sinks, func(s sink) bool { return s.wants(level) })
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{sinks: h.sinks, fields: setFields(slices.Clone(h.fields), h.prefix, attrs...), prefix: h.prefix}
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{sinks: h.sinks, fields: h.fields, prefix: nest(h.prefix, name)}
}

func (h *handler) Handle(_ context.Context, r slog.Record) (err error) {
	e := entry{time: r.Time, level: r.Level, logger: loggerName(r.PC), message: r.Message, fields: slices.Clone(h.fields)}
	for attr := range r.Attrs {
		e.fields = setFields(e.fields, h.prefix, attr)
	}
	for _, s := range h.sinks {
		if s.wants(r.Level) {
			err = errors.Join(err, s.write(&e))
		}
	}
	return err
}

func nest(prefix, group string) string {
	if group == "" {
		return prefix
	}
	return prefix + group + "."
}

func setFields(fields []slog.Attr, prefix string, attrs ...slog.Attr) []slog.Attr {
	for _, attr := range attrs {
		value := attr.Value.Resolve()
		if value.Kind() == slog.KindGroup {
			fields = setFields(fields, nest(prefix, attr.Key), value.Group()...)
			continue
		}
		key := prefix + attr.Key
		if slices.Contains(fixedKeys, key) {
			key += "_"
		}
		if i := slices.IndexFunc(fields, func(f slog.Attr) bool { return f.Key == key }); i >= 0 {
			fields[i].Value = value
		} else if attr.Key != "" {
			fields = append(fields, slog.Attr{Key: key, Value: value})
		}
	}
	return fields
}

// loggerName names the package that logged, such as aether.membership.
func loggerName(pc uintptr) string {
	frame, _ := runtime.CallersFrames([]uintptr{pc}).Next()
	function, _, _ := strings.Cut(frame.Function, "[") // type arguments have slashes too
	pkg, _, _ := strings.Cut(function[strings.LastIndexByte(function, '/')+1:], ".")
	if pkg == "" || pkg == "main" {
		return "aether"
	}
	return "aether." + pkg
}
