package web

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/jsonl"
	"github.com/aether/aether/internal/wire"
)

func TestAPayloadInPiecesIsWrittenAsAWholeOneIs(t *testing.T) {
	t.Parallel()
	for _, unit := range []string{"x", "é€😀<\u2028", "\r\n\nid: \"\\", "\xff\x00"} {
		for _, size := range []int{0, pieceBytes, pieceBytes + 1, 5*pieceBytes + 2} {
			payload, at := bytes.Repeat([]byte(unit), (size+len(unit)-1)/len(unit)), time.Unix(1, 0)
			var got, want strings.Builder
			e := newEvents(&got)
			e.message(frontier.ID{1}, at, &wire.Entry{Sequence: 2, Subject: "a", Payload: payload})
			line := jsonl.Line{Message: jsonl.Message{Subject: "a", Publication: jsonl.ID{1}, Sequence: 2, Time: at, Payload: payload}}
			if e.Flush() != nil || jsonl.NewWriter(&want).Write(line) != nil || got.String() != "data: "+want.String() {
				t.Errorf("%d bytes of %q: got %.200q, want %.200q", size, unit, got.String(), want.String())
			}
		}
	}
}

func TestParseFrom(t *testing.T) {
	t.Parallel()
	now := time.Unix(5000, 0)
	for text, want := range map[string]int64{
		"15m": 4100, "-1h": 1400, "7d": 5000 - 7*86400, "77s": 4923, "1769850000": 1769850000,
		"1970-01-01T01:00:09 01:00": 9, "1970-01-01T00:00:09Z": 9,
	} {
		var request wire.Subscribe
		if refusal := parseFrom(text, now, &request); refusal != nil || request.Start != wire.FromTime || request.Time != want*1e9 {
			t.Errorf("%q: got %d and %v, want %d s", text, request.Time, refusal, want)
		}
	}
	for _, text := range []string{"soon", "0", "77", "NaN", "1e400", "99999999999999", "9999-01-01T00:00:00Z", "2026-01-31 09:00"} {
		if parseFrom(text, now, new(wire.Subscribe)) == nil {
			t.Errorf("took %q", text)
		}
	}
}
