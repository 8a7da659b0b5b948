package cluster

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tape appends each command to its state and answers with the whole of it.
type tape struct {
	text     string
	restored bool
}

func (t *tape) Apply(command []byte) []byte {
	t.text += string(command)
	return []byte(t.text)
}

func (t *tape) Snapshot() ([]byte, error) { return []byte(t.text), nil }

func (t *tape) Restore(snapshot []byte) error {
	t.text, t.restored = string(snapshot), true
	return nil
}

func start(t *testing.T, dir string) (*Node, *tape) {
	t.Helper()
	machine := &tape{}
	n, err := Start(t.Context(), Config{DataDir: dir}, machine)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = n.Close() })
	return n, machine
}

func submit(t *testing.T, n *Node, command, want string) {
	t.Helper()
	got, err := n.Submit(t.Context(), []byte(command))
	if err != nil || string(got) != want {
		t.Fatalf("Submit(%q) = %q, %v; want %q", command, got, err, want)
	}
}

func TestStateIsRebuiltFromSnapshotAndLog(t *testing.T) {
	dir := t.TempDir()
	n, _ := start(t, dir)
	submit(t, n, "a", "a")
	submit(t, n, "b", "ab")
	if err := n.raft.Snapshot().Error(); err != nil {
		t.Fatal(err)
	}
	submit(t, n, "c", "abc")
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}

	n, machine := start(t, dir)
	if machine.text != "abc" || !machine.restored {
		t.Fatalf("after Start the machine is %+v, want abc by way of a snapshot", machine)
	}
	submit(t, n, "d", "abcd")
}

func TestDataDirIsLocked(t *testing.T) {
	dir := t.TempDir()
	start(t, dir)
	if _, err := Start(t.Context(), Config{DataDir: dir}, &tape{}); !errors.Is(err, ErrLocked) {
		t.Fatalf("second Start: %v, want ErrLocked", err)
	}
}

func TestCloseKeepsExactlyWhatWasAnswered(t *testing.T) {
	dir := t.TempDir()
	n, _ := start(t, dir)
	var writers sync.WaitGroup
	answered := make([]int, 8)
	busy := make(chan struct{}, len(answered))
	for i := range answered {
		writers.Go(func() {
			for {
				if _, err := n.Submit(t.Context(), []byte{'a' + byte(i)}); err != nil {
					if !errors.Is(err, ErrClosed) {
						t.Error(err)
					}
					return
				}
				if answered[i]++; answered[i] == 1 {
					busy <- struct{}{}
				}
			}
		})
	}
	<-busy
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	writers.Wait()

	_, machine := start(t, dir)
	for i, want := range answered {
		if got := strings.Count(machine.text, string(rune('a'+i))); got != want {
			t.Errorf("writer %d had %d answers, and the log holds %d of its commands", i, want, got)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	n, _ := start(t, dir)
	last := n.raft.LastIndex()
	if err := n.Close(); err != nil {
		t.Fatal(err)
	}
	store, err := openStore(dir)
	if err != nil {
		t.Fatal(err)
	}
	var previous raft.Log
	err = errors.Join(
		store.GetLog(last, &previous),
		store.StoreLog(&raft.Log{Index: last + 1, Term: previous.Term, Data: []byte{format + 1}}),
		store.Close(),
	)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Start(t.Context(), Config{DataDir: dir}, &tape{}); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Fatalf("Start: %v, want a refusal that names the format", err)
	}
}
