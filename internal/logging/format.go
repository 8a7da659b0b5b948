package logging

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const timestampLayout = "2006-01-02T15:04:05.000000Z07:00"

// fixedKeys are in every JSON line. A caller's field of such a name gains an
// underscore.
var fixedKeys = []string{"timestamp", "level", "logger", "thread", "message"}

// describe gives a level's name and its ANSI colour.
func describe(level slog.Level) (name, colour string) {
	switch {
	case level >= slog.LevelError:
		return "error", "31"
	case level >= slog.LevelWarn:
		return "warning", "33"
	case level >= slog.LevelInfo:
		return "info", "32"
	}
	return "debug", "36"
}

func appendJSON(dst []byte, e *entry) []byte {
	dst = append(dst, '{')
	if !e.time.IsZero() {
		dst = appendMember(dst, "timestamp", e.time.UTC().Format(timestampLayout))
	}
	level, _ := describe(e.level)
	dst = appendMember(dst, "level", level)
	dst = appendMember(dst, "logger", e.logger)
	// Goroutines have no names, but log pipelines count on the field.
	dst = appendMember(dst, "thread", "main")
	dst = appendMember(dst, "message", e.message)
	for _, field := range e.fields {
		dst = appendMember(dst, field.Key, plain(field.Value))
	}
	return append(dst[:len(dst)-1], "}\n"...)
}

func appendMember(dst []byte, key string, value any) []byte {
	dst = append(appendValue(dst, key), ':')
	return append(appendValue(dst, value), ',')
}

func appendValue(dst []byte, value any) []byte {
	out := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false) // filters are full of >
	if err := encoder.Encode(value); err != nil {
		return appendValue(dst, fmt.Sprint(value))
	}
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

// plain turns whatever can describe itself, such as an error, an id or a
// duration, into its text.
func plain(v slog.Value) any {
	switch value := v.Any().(type) {
	case time.Time:
		return value.UTC().Format(timestampLayout)
	case error, fmt.Stringer:
		return fmt.Sprint(value) // which survives a nil pointer
	default:
		return value
	}
}

// textFormat is for a person at a terminal, who knows which process it is.
type textFormat struct{ colour bool }

const faint = "2"

func (f textFormat) append(dst []byte, e *entry) []byte {
	level, colour := describe(e.level)
	dst = f.paint(dst, faint, e.time.Format("15:04:05.000 "))
	dst = f.paint(dst, colour, fmt.Sprintf("%-8s", strings.ToUpper(level)))
	dst = append(dst, quoteIf(e.message, isUnprintable)...)
	for _, field := range e.fields {
		if field.Key != serviceKey && field.Key != componentKey && field.Key != idKey {
			dst = f.paint(dst, faint, " "+field.Key+"=")
			dst = append(dst, quoteIf(fmt.Sprint(plain(field.Value)), breaksField)...)
		}
	}
	return append(dst, '\n')
}

func (f textFormat) paint(dst []byte, colour, text string) []byte {
	if !f.colour {
		return append(dst, text...)
	}
	return append(dst, "\x1b["+colour+"m"+text+"\x1b[0m"...)
}

// quoteIf keeps what a client sent from forging a line or steering the terminal.
func quoteIf(s string, needsQuotes func(rune) bool) string {
	if s == "" || strings.ContainsFunc(s, needsQuotes) {
		return strconv.Quote(s)
	}
	return s
}

func isUnprintable(r rune) bool { return r == unicode.ReplacementChar || !unicode.IsPrint(r) }

func breaksField(r rune) bool { return r == ' ' || r == '"' || isUnprintable(r) }
