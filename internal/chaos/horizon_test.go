package chaos

import (
	"testing"

	"github.com/aether/aether/internal/history"
)

func TestAGapMayBlameRetentionOnlyForOldMessages(t *testing.T) {
	// A journal holds 160 of these messages, and of 200 the first 120 are old.
	const payloadBytes, acked, old = 72, 200, 120
	for name, c := range map[string]struct {
		last     uint64
		reason   string
		wantLost uint64
	}{
		"old ones":          {old, "retention", 0},
		"one that is new":   {old + 1, "retention", 1},
		"and never acked":   {acked + 50, "retention", acked - old},
		"old, but not that": {old, "lost", old},
	} {
		t.Run(name, func(t *testing.T) {
			checker, h, id := history.New(), newHorizon(160*(payloadBytes+overheadBytes)), history.Publication{1}
			reader := checker.Reader("reader", history.Rules{Retention: true})
			for n := uint64(1); n <= acked; n++ {
				checker.Acked(id, n, history.Message{Number: n})
				h.ack(id, n, payloadBytes)
			}
			explained := h.tell(reader, id, 1, c.last, c.reason)
			if lost := checker.Judge().Counts[history.Lost]; lost != c.wantLost || explained != (c.wantLost == 0) {
				t.Errorf("%d lost and explained = %t, want %d lost", lost, explained, c.wantLost)
			}
			if len(h.marks) > marksKept {
				t.Errorf("it keeps %d marks", len(h.marks))
			}
		})
	}
}
