package main

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// say writes a line that is no result.
func say(cmd *cobra.Command, format string, args ...any) {
	fmt.Fprintf(cmd.ErrOrStderr(), format+"\n", args...)
}

func printJSON(w io.Writer, v any) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // filters end in >
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(v); err != nil {
		return err
	}
	// JSON lets DEL and the C1 controls through, and some terminals obey those.
	_, err := io.WriteString(w, rawInJSON.ReplaceAllStringFunc(text.String(), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}))
	return err
}

var rawInJSON = regexp.MustCompile(`[\x7f-\x{9f}]`)

// escapeControls writes as Go would whatever could drive a terminal, or is not
// UTF-8. It keeps tabs.
func escapeControls(text string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		piece := text[:size]
		if r != '\t' && isUnsafe(piece) {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		safe.WriteString(piece)
		text = text[size:]
	}
	return safe.String()
}

func isUnsafe(text string) bool {
	return !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) })
}

// printJSONList prints [] for an empty list, never null.
func printJSONList[T any](w io.Writer, list []T) error {
	return printJSON(w, append([]T{}, list...))
}

// table aligns rows of text.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer, headings ...any) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row quotes a cell that has control characters: other people choose names,
// and must not be able to drive the reader's terminal.
func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = fmt.Sprint(cell); isUnsafe(texts[i]) {
			texts[i] = strconv.Quote(texts[i])
		}
	}
	fmt.Fprintln(t, strings.Join(texts, "\t"))
}

// counted writes a number with its noun: 1 copy, 2 copies.
func counted[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func formatBytes(n int64) string {
	size, unit := float64(n), "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if size < 1024 {
			break
		}
		size, unit = size/1024, larger
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", size), ".0") + " " + unit
}

func formatSeconds(seconds float64) string {
	return time.Duration(seconds * float64(time.Second)).Round(time.Second).String()
}

func formatUnix(seconds float64) string {
	return time.Unix(int64(seconds), 0).Format(time.RFC3339)
}
