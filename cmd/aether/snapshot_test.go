package main

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aether/aether/node/admin"
)

func TestRoundsAreOrderedByAgeAndNotByClock(t *testing.T) {
	part := func(id, incarnation string, timestamp float64, age *float64) admin.Snapshot {
		return admin.Snapshot{SnapshotID: id, Incarnation: incarnation, AgeSeconds: age, Round: admin.Round{SnapshotID: id, Timestamp: timestamp}}
	}
	var got []string
	for _, r := range groupRounds([]admin.Snapshot{
		part("before-restart", "a", 9e9, nil),
		part("old", "c", 2e9, new(40.0)),
		part("new", "a", 5, nil),
		part("new", "a", 5, new(10.0)),
		part("new", "b", 5, new(11.0)),
	}) {
		got = append(got, fmt.Sprint(r.SnapshotID, " ", r.PartsHeld))
	}
	if want := []string{"new 2", "old 1", "before-restart 1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
