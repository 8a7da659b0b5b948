package test

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/history"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

func auditMesh(w *witness, mesh []*broker) {
	w.t.Helper()
	var places []place
	for _, b := range mesh {
		b.awaitReady(len(mesh) - 1)
		places = append(places, b.place())
	}
	w.audit(places...)
}

// roaming is a client that knows the whole mesh, and fails over.
func roaming(mesh ...*broker) place { return place{Servers: strings.Split(servers(mesh...), ",")} }

func TestAWipedBrokerThatStartsFirstTakesNothingFromTheOthers(t *testing.T) {
	t.Parallel()
	mesh, w := startMesh(t, 3), newWitness(t)
	wiped := mesh[0]
	w.writer(wiped.place(), client.Durable).write(500, 100)
	for _, b := range mesh {
		b.kill()
	}
	wiped.dataDir = t.TempDir()
	wiped.launch(t)
	wiped.awaitReady(0) // it has given up on its peers, and serves an empty journal

	w.reader(wiped.place(), history.Rules{})
	w.writer(wiped.place(), client.Accepted).write(10, 100)
	if health := wiped.status().Health; !strings.Contains(health.Detail, "2 copies are needed") {
		t.Errorf("health = %+v; want it not to take itself for a mesh of one", health)
	}
	mesh[1].launch(t)
	mesh[2].launch(t)
	auditMesh(w, mesh)
}

// copyOf stops a broker to copy its directory, and returns one that would run on the copy.
func copyOf(t *testing.T, original *broker) *broker {
	original.stop()
	twin := &broker{id: original.id, port: freePort(t), statusPort: freePort(t), dataDir: t.TempDir(), flags: original.flags}
	if err := os.CopyFS(twin.dataDir, os.DirFS(original.dataDir)); err != nil {
		t.Fatal(err)
	}
	return twin
}

func TestACopiedDataDirectoryIsRefusedBesideItsOriginal(t *testing.T) {
	t.Parallel()
	mesh, w := startMesh(t, 3), newWitness(t)
	original, publisher := mesh[0], w.writer(mesh[0].place(), client.Durable)
	publisher.write(100, 100)
	twin := copyOf(t, original)
	original.launch(t)
	original.awaitReady(2)
	unharmed := func() {
		t.Helper()
		publisher.write(100, 100)
		for _, b := range mesh[1:] {
			b.await("be linked to the original", func() bool { return slices.Contains(b.status().Peers, original.addr()) })
		}
	}

	for range 2 { // a refusal must not change the directory so that the next start gets by
		twin.launch(t)
		twin.fails("is a copy of that of the broker at "+original.addr(), "empty --data-dir")
	}
	unharmed()

	// Once the original has moved, the copy cannot find it, and only the peers know.
	original.stop()
	original.port = freePort(t)
	original.launch(t)
	original.awaitReady(2)
	publisher = w.writer(original.place(), client.Durable)
	twin.launch(t)
	twin.await("say in its health that it is a copy", func() bool {
		var s admin.Status
		return getJSON(twin.url("/status"), &s) == nil && strings.Contains(s.Health.Detail, "stop the copy and empty it")
	})
	if err := getJSON(twin.url("/readyz"), new(admin.Health)); err == nil || !strings.Contains(err.Error(), fmt.Sprint(http.StatusServiceUnavailable)) {
		t.Errorf("the copy's /readyz: %v, want 503", err)
	}
	unharmed()
	twin.stop()
	auditMesh(w, mesh)
}

func TestABrokerComesBackOnAnotherAddress(t *testing.T) {
	t.Parallel()
	mesh, w := startMesh(t, 3), newWitness(t)
	moved, before := mesh[2], mesh[2].status().Incarnation
	follower := w.reader(roaming(moved), history.Rules{})
	publisher := w.writer(roaming(mesh...), client.Durable)
	publisher.write(100, 100)
	follower.awaitMessages(t, 100)
	moved.kill()
	publisher.write(100, 100)

	// It is told of nobody, and nobody of it.
	moved.port, moved.statusPort, moved.flags = freePort(t), freePort(t), nil
	moved.launch(t)
	moved.awaitReady(2)
	for _, b := range mesh {
		b.await("have the same incarnation at the new address", func() bool {
			members := b.status().Members
			return len(members) == 3 && members[2].Incarnation == before && members[2].Address == moved.addr() && members[2].Linked && members[2].Alive
		})
	}
	w.writer(moved.place(), client.Durable).write(100, 100)
	auditMesh(w, mesh)
}

func TestWithOneHostOfTwoDownTheErrorNamesTheRemedyAndTheRemedyWorks(t *testing.T) {
	t.Parallel()
	mesh, w := make([]*broker, 2), newWitness(t)
	for i := range mesh {
		mesh[i] = &broker{id: i + 1, port: freePort(t), statusPort: freePort(t), dataDir: t.TempDir()}
	}
	for _, b := range mesh {
		b.flags = []string{"--join", servers(mesh...), "--host-id", fmt.Sprint("host-", b.id)}
		b.launch(t)
	}
	up, down := mesh[0], mesh[1]
	up.awaitReady(1)
	publisher := w.writer(up.place(), client.Durable)
	requireCopies := func(want int) {
		t.Helper()
		if ack := publisher.write(100, 100); ack.Copies != want || ack.Level != client.Durable {
			t.Fatalf("the ack is %+v, want a durable one of %d copies", ack, want)
		}
	}
	requireCopies(2)

	down.kill()
	up.awaitReady(0)
	refused := make([]byte, history.MinPayloadBytes) // its outcome is unknown, so the audit may meet it
	history.Message{Writer: 99, Number: 1}.Fill(refused)
	command{args: []string{"pub", "refused", "--file", configFile(t, string(refused)), "--server", up.addr()}, env: []string{"AETHER_CLIENT_ACK_TIMEOUT=3s"}}.
		start(t).fails("only broker-1 is in reach and 2 copies are needed", "lower min_copies")

	up.stop()
	up.flags = append(up.flags, "--config", configFile(t, "min_copies: 1\n"))
	up.launch(t)
	requireCopies(1)

	down.launch(t)
	up.awaitReady(1)
	requireCopies(2)
	auditMesh(w, mesh)
}

func TestEveryBrokerIsReplacedInTurnByAnEmptyOneUnderLoad(t *testing.T) {
	t.Parallel()
	mesh, w := startMesh(t, 3), newWitness(t)
	follower := w.reader(roaming(mesh[1], mesh[2], mesh[0]), history.Rules{})
	stop := w.writer(roaming(mesh...), client.Durable).keepWriting()
	for _, b := range mesh {
		follower.awaitMessages(t, follower.messages.Load()+500)
		old := b.status().Incarnation
		b.kill()
		b.dataDir = t.TempDir()
		b.launch(t)
		b.awaitReady(2)
		run(t, "member", "remove", "--yes", old, "--server", b.addr())
	}
	follower.awaitMessages(t, follower.messages.Load()+500)
	stop()
	auditMesh(w, mesh)
	for _, b := range mesh {
		b.await("have only the new brokers on its roster", func() bool { return len(b.status().Members) == 3 })
	}
}
