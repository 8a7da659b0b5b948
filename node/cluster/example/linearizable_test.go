package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"go.uber.org/goleak"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/cluster"
	"github.com/aether/aether/node/cluster/internal/faults"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var strikes = flag.Int("strikes", 12, "faults to inflict in the test of linearizability")

const (
	leadershipTimeout = 600 * time.Millisecond
	// patience only bounds a test that is failing.
	patience = time.Minute
	clients  = "clients"
)

// model is one counter for each name. Every request is waited for until it is
// answered, so a number that is skipped is as wrong as one that comes twice.
var model = porcupine.Model{
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		byName := map[any][]porcupine.Operation{}
		for _, op := range history {
			byName[op.Input] = append(byName[op.Input], op)
		}
		for _, part := range byName {
			parts = append(parts, part)
		}
		return parts
	},
	Init: func() any { return 0 },
	Step: func(last, _, got any) (bool, any) { return got == last.(int)+1, got },
}

// world is three members, and the history of what they have answered.
type world struct {
	t       *testing.T
	net     *faults.Network
	configs []cluster.Config
	nodes   []*cluster.Node
	began   time.Time

	mu      sync.Mutex
	history []porcupine.Operation
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, net: faults.New(network.NewMemory()), began: time.Now()}
	peers := []string{"127.0.0.1:7001", "127.0.0.1:7002", "127.0.0.1:7003"}
	for i, address := range peers {
		w.configs = append(w.configs, cluster.Config{
			DataDir: t.TempDir(), Name: address, Listen: address, Peers: peers, Network: w.net.Host(address),
			LeadershipTimeout: leadershipTimeout, SessionTimeout: patience,
		})
		w.nodes = append(w.nodes, nil)
		w.start(i)
		t.Cleanup(func() { w.kill(i) })
	}
	w.await("all three vote", func() bool {
		members := w.nodes[w.leader()].Status().Members
		return len(members) == 3 && members[1].Voter && members[2].Voter
	})
	return w
}

func (w *world) start(i int) {
	w.net.Heal()
	node, err := cluster.Start(w.t.Context(), w.configs[i], &sequencer{})
	if err != nil {
		w.t.Fatal(err)
	}
	w.nodes[i] = node
}

// kill cuts a member off first, so that it has no last words.
func (w *world) kill(i int) {
	w.net.Isolate(w.configs[i].Name)
	if err := w.nodes[i].Close(); err != nil {
		w.t.Error(err)
	}
}

func (w *world) await(what string, done func() bool) {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatal("gave up waiting until ", what)
		}
	}
}

func (w *world) leader() (i int) {
	w.await("there is a leader", func() bool {
		i = slices.IndexFunc(w.nodes, func(n *cluster.Node) bool { return n.Status().Ready })
		return i >= 0
	})
	return i
}

func (w *world) connect() *cluster.Client {
	c, err := cluster.Connect(w.t.Context(), cluster.ClientOptions{Members: w.configs[0].Peers, Dial: w.net.Host(clients).Dial, NewLeaderTimeout: patience})
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = c.Close() })
	return c
}

// record notes one call, from its start to its answer.
func (w *world) record(name string, call func(context.Context, []byte) ([]byte, error)) {
	ctx, cancel := context.WithTimeout(w.t.Context(), patience)
	defer cancel()
	op := porcupine.Operation{Input: name, Call: int64(time.Since(w.began))}
	reply, err := call(ctx, []byte(name))
	op.Return = int64(time.Since(w.began))
	number, parseErr := strconv.Atoi(string(reply))
	if op.Output = number; errors.Join(err, parseErr) != nil {
		w.t.Errorf("%q, %v", reply, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history = append(w.history, op)
}

func (w *world) answered() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.history)
}

func (w *world) progress() {
	goal := w.answered() + 100
	w.await("requests are answered", func() bool { return w.answered() >= goal })
}

func (w *world) verdict() porcupine.CheckResult {
	return porcupine.CheckOperationsTimeout(model, w.history, patience)
}

// strike inflicts one fault, sees the cluster get over it, and heals it.
func (w *world) strike(kind int) {
	leader := w.leader()
	follower := (leader + 1 + rand.N(2)) % 3
	name := w.configs[leader].Name
	switch kind % 6 {
	case 0:
		w.kill(leader)
		w.progress()
		w.start(leader)
	case 1:
		w.net.Isolate(name)
		w.progress()
	case 2:
		// The others commit what it sends, and it never learns so.
		w.net.Mute(faults.AnyHost, name)
		w.progress()
	case 3:
		// It keeps the clients that the majority cannot serve.
		for _, other := range w.configs {
			w.net.Mute(name, other.Name)
		}
		w.progress()
	case 4:
		w.kill(follower)
		w.progress()
		w.kill(leader)
		w.start(follower)
		w.progress()
		w.start(leader)
	case 5:
		for i := range w.nodes {
			w.kill(i)
		}
		for i := range w.nodes {
			w.start(i)
		}
	}
	w.net.Heal()
	w.progress()
}

func TestSequencerIsLinearizableUnderKillsAndPartitions(t *testing.T) {
	w := newWorld(t)
	var enough atomic.Bool
	var callers sync.WaitGroup
	stop := func() {
		enough.Store(true)
		callers.Wait()
	}
	defer stop()
	for range 3 {
		client := w.connect()
		for range 3 {
			callers.Go(func() {
				for !enough.Load() && !t.Failed() {
					w.record(fmt.Sprint("name ", rand.N(3)), client.Request)
					time.Sleep(rand.N(4 * time.Millisecond))
				}
			})
		}
	}
	for kind := range *strikes {
		w.strike(kind)
	}
	stop()
	if verdict := w.verdict(); verdict != porcupine.Ok {
		t.Fatalf("the history of %d requests is %s", len(w.history), verdict)
	}
	t.Logf("%d requests under %d faults", len(w.history), *strikes)
}

// The same lost reply gives a sound history when the client sends the request
// again by itself, and a wrong one when the caller does so, past the dedup.
func TestCheckFailsWithoutDedup(t *testing.T) {
	for dedup, want := range map[bool]porcupine.CheckResult{true: porcupine.Ok, false: porcupine.Illegal} {
		bubble.Test(t, func(t *testing.T) {
			w := newWorld(t)
			client := w.connect()
			first, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			var caller sync.WaitGroup
			defer caller.Wait()
			applied := w.nodes[w.leader()].Status().Applied
			w.net.Mute(faults.AnyHost, clients)
			caller.Go(func() {
				w.record("orders", func(ctx context.Context, name []byte) ([]byte, error) {
					if reply, err := client.Request(first, name); err == nil {
						return reply, nil
					}
					return client.Request(ctx, name)
				})
			})
			w.await("the reply is lost", func() bool {
				return w.nodes[w.leader()].Status().Applied > applied && client.State() == cluster.AwaitingNewLeader
			})
			if !dedup {
				giveUp()
			}
			w.net.Heal()
			caller.Wait()
			if verdict := w.verdict(); verdict != want {
				t.Fatalf("with dedup %v, the history %v is %s", dedup, w.history, verdict)
			}
		})
	}
}
