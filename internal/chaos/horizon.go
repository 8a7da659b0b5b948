package chaos

import (
	"maps"
	"sync"

	"github.com/aether/aether/internal/history"
)

const (
	// overheadBytes is more than a journal adds to a message, even in a batch of one.
	overheadBytes = 128
	// A mark is made for each sixteenth of the retention, and the last eight are kept.
	marksPerRetention, marksKept = 16, 8
)

// horizon knows which acked messages are too new for retention to have dropped:
// those that have been followed by less than half a journal. Without it, a run
// that is long enough to fill the journals would have to believe any gap that
// blames retention.
type horizon struct {
	retentionBytes int

	mu        sync.Mutex
	acked     sequences
	marks     []sequences // copies of acked, oldest first
	droppable sequences
	sinceMark int
}

type sequences map[history.Publication]uint64

func newHorizon(retentionBytes int) *horizon {
	return &horizon{retentionBytes: retentionBytes, acked: sequences{}}
}

func (h *horizon) ack(id history.Publication, sequence uint64, payloadBytes int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acked[id] = sequence
	if h.sinceMark += payloadBytes + overheadBytes; h.sinceMark < h.retentionBytes/marksPerRetention {
		return
	}
	if h.sinceMark, h.marks = 0, append(h.marks, maps.Clone(h.acked)); len(h.marks) > marksKept {
		h.droppable, h.marks = h.marks[0], h.marks[1:]
	}
}

// tell passes a gap on to a reader whose rules allow retention. The part that
// retention cannot explain goes as lost.
func (h *horizon) tell(r *history.Reader, id history.Publication, first, last uint64, reason string) (explained bool) {
	h.mu.Lock()
	from, to := first, min(last, h.acked[id])
	if reason == "retention" {
		from = max(first, h.droppable[id]+1)
	}
	h.mu.Unlock()
	if from > to {
		r.Gap(id, first, last, reason)
		return true
	}
	if first < from {
		r.Gap(id, first, from-1, reason)
	}
	if r.Gap(id, from, to, "lost"); to < last {
		r.Gap(id, to+1, last, reason)
	}
	return false
}

func (h *horizon) ackedSoFar() sequences {
	h.mu.Lock()
	defer h.mu.Unlock()
	return maps.Clone(h.acked)
}
