package guard

import (
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
)

func TestAStalledHandshakeGivesWayAndAFreshOneDoesNot(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var h handshakes
		var aborted []int
		began := time.Now()
		for i := range maxHandshakes + 2 {
			if _, err := h.enter(t.Context(), func() { aborted = append(aborted, i) }); err != nil {
				t.Fatal(err)
			}
		}
		if waited := time.Since(began); len(aborted) != 2 || aborted[1] != 1 || h.running.Len() != maxHandshakes || waited != handshakeGrace {
			t.Errorf("after %v, %d run and %v were aborted", waited, h.running.Len(), aborted)
		}
	})
}
