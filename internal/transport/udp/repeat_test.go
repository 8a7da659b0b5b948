package udp

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/aether/aether/internal/bubble"
)

func TestOnlyAShortPathThatHasLostPacketsGetsRepeats(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		var stats quic.ConnectionStats
		var repeated []string
		r := &repeater{stats: func() quic.ConnectionStats { return stats }, send: func(packet, control []byte) {
			mu.Lock()
			defer mu.Unlock()
			repeated = append(repeated, string(packet)+string(control))
		}}
		burst := func(when, packets string, want ...string) {
			t.Helper()
			for _, p := range []byte(packets) {
				r.sent([]byte{p}, []byte("!"))
			}
			time.Sleep(time.Second)
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(repeated, want) {
				t.Errorf("%s it repeated %q, want %q", when, repeated, want)
			}
			repeated = nil
		}
		burst("with no loss", "abc")
		stats.PacketsLost++
		burst("after a loss", "abc", "b!", "c!")
		burst("after one more packet", "d", "d!")
		time.Sleep(lossMemory)
		burst("long after the loss", "abc")
		stats.PacketsLost, stats.MinRTT = 2, 2*maxRepeatRTT
		burst("on a long path", "abc")
	})
}
