package test

import (
	"testing"
	"time"
)

// patience bounds every wait. It is no goal: only a hang should reach it, even
// under the race detector on a busy machine.
const patience = 2 * time.Minute

// eventually polls until done. what completes the phrase "waiting for".
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v of waiting for %s", patience, what)
		}
		time.Sleep(pause)
	}
}
