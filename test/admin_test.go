package test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/node/admin"
)

// runJSON runs aether with --json on the broker, and decodes what it prints.
func runJSON[T any](t testing.TB, b *broker, args ...string) T {
	t.Helper()
	var v T
	if err := json.Unmarshal([]byte(run(t, append(args, "--json", "--server", b.addr())...)), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

// With five brokers, no one of them holds every part.
func TestSnapshotsUnderLoadAreConsistentAndOutliveABroker(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 5, "--snapshot-interval", "off")
	pub := publish(t, mesh[0], "load", lines(1, 500_000, 0), "--rate", "2000")
	mesh[4].await("receive messages", func() bool { return mesh[4].status().MessagesProcessed > 0 })

	var id string
	for i, b := range mesh[:3] {
		id = strings.TrimSpace(run(t, "snapshot", "take", "--server", b.addr()))
		if out := run(t, "snapshot", "verify", id, "--server", mesh[i+1].addr()); !strings.Contains(out, id+": consistent across 5 brokers") {
			t.Errorf("verify printed %q", out)
		}
	}
	if !pub.running() {
		t.Fatal("the load ended before the snapshots did")
	}
	pub.kill()

	mesh[2].kill()
	mesh[0].awaitReady(3)
	type listed struct {
		admin.Round
		PartsHeld int `json:"parts_held"`
	}
	rounds := runJSON[[]listed](t, mesh[0], "snapshot", "list")
	if len(rounds) == 0 || rounds[0].SnapshotID != id || rounds[0].PartsHeld != 5 || rounds[0].InitiatorBrokerID != 3 {
		t.Fatalf("after its initiator died, the list is %+v; want all of %s first", rounds, id)
	}
	for _, m := range rounds[0].Members {
		if len(m.Holders) != 2 || slices.Contains(m.Holders, m.Address) {
			t.Errorf("the part of %s is on %v, want two peers", m.Address, m.Holders)
		}
	}
	if verified := runJSON[listed](t, mesh[0], "snapshot", "verify"); verified.SnapshotID != id {
		t.Errorf("verify took %s for the newest, want %s", verified.SnapshotID, id)
	}
}

func TestMemberRemove(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 4)
	awaitRoster := func(b *broker, want string) {
		t.Helper()
		b.await("have the roster "+want, func() bool {
			var ids []int
			for _, m := range runJSON[[]admin.Member](t, b, "member", "list") {
				ids = append(ids, m.BrokerID)
			}
			return fmt.Sprint(ids) == want
		})
	}
	sub := subscribe(t, mesh[3], "news", "--count", "200")
	publish(t, mesh[3], "news", lines(1, 100, 0), "--ack", "accepted").succeeds()

	// A running broker hands over its clients and its messages, and exits.
	run(t, "member", "remove", "--yes", "4", "--server", mesh[0].addr())
	mesh[3].succeeds()
	awaitRoster(mesh[1], "[1 2 3]")
	requireSame(t, "what the others hold", run(t, "sub", "news", "--from", "start", "--count", "100", "--server", mesh[1].addr()), lines(1, 100, 0))
	sub.awaitStdout(lines(1, 100, 0))
	publish(t, mesh[0], "news", lines(101, 200, 0)).succeeds()
	sub.succeeds()
	requireSame(t, "its subscriber's output", sub.stdout(), lines(1, 200, 0))

	// A dead one stays on the roster until it is removed.
	mesh[2].kill()
	mesh[0].awaitReady(1)
	awaitRoster(mesh[0], "[1 2 3]")
	run(t, "member", "remove", "--yes", mesh[2].addr(), "--server", mesh[0].addr())
	awaitRoster(mesh[1], "[1 2]")

	// Should it come back, it learns that it was removed.
	mesh[2].launch(t)
	mesh[2].succeeds()
	awaitRoster(mesh[0], "[1 2]")
}
