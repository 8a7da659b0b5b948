package deploy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// labLoad publishes numbers from the control machine, and reads them there.
type labLoad struct {
	pub             *exec.Cmd
	stop            chan struct{}
	acked, received tally
}

// tally follows a command that must print 1, 2, 3 and so on.
type tally struct {
	count  atomic.Int64
	wrong  atomic.Pointer[string]
	ended  chan struct{}
	stderr bytes.Buffer
}

func (y *tally) follow(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	lines, err := cmd.StdoutPipe()
	if cmd.Stderr, y.ended = &y.stderr, make(chan struct{}); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(y.ended)
		for s := bufio.NewScanner(lines); s.Scan(); {
			if want := strconv.FormatInt(y.count.Add(1), 10); s.Text() != want {
				y.wrong.CompareAndSwap(nil, new(s.Text()+" in place of "+want))
			}
		}
		_ = cmd.Wait() // its state is read later
	}()
	t.Cleanup(func() { <-y.ended })
}

// reach waits until the command has printed the numbers up to n, and nothing else.
func (y *tally) reach(t *testing.T, who string, n int64) {
	t.Helper()
	eventually(t, fmt.Sprintf("%s to reach message %d", who, n), func() bool {
		select {
		case <-y.ended:
			if y.count.Load() < n {
				t.Fatalf("%s ended at message %d of %d:\n%s", who, y.count.Load(), n, &y.stderr)
			}
		default:
		}
		return y.count.Load() >= n || y.wrong.Load() != nil
	})
	if wrong := y.wrong.Load(); wrong != nil {
		t.Fatalf("%s printed %s", who, *wrong)
	}
}

// startLoad sends 500 messages a second, and returns once they flow.
func startLoad(t *testing.T, l *lab) *labLoad {
	t.Helper()
	load := &labLoad{pub: l.client(t, "pub", "load", "--lines", "--print-acked"), stop: make(chan struct{})}
	input, err := load.pub.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	load.received.follow(t, l.client(t, "sub", "load", "--from", "start"))
	load.acked.follow(t, load.pub)
	go load.feed(input)
	load.requireFlow(t)
	return load
}

func (load *labLoad) feed(input io.WriteCloser) {
	defer input.Close()
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	for n := 0; ; {
		var lines []byte
		for range 25 {
			n++
			lines = fmt.Appendln(lines, n)
		}
		if _, err := input.Write(lines); err != nil {
			return
		}
		select {
		case <-pace.C:
		case <-load.stop:
			return
		}
	}
}

// requireFlow checks that messages are still acked, and that each so far came once and in order.
func (load *labLoad) requireFlow(t *testing.T) {
	t.Helper()
	n := load.acked.count.Load() + 1
	load.acked.reach(t, "the publisher", n)
	load.received.reach(t, "the subscriber", n)
}

// finish checks that all messages were acked and came, and returns their number.
func (load *labLoad) finish(t *testing.T) int64 {
	t.Helper()
	close(load.stop)
	if <-load.acked.ended; !load.pub.ProcessState.Success() {
		t.Fatalf("the publisher failed:\n%s", &load.acked.stderr)
	}
	n := load.acked.count.Load()
	load.acked.reach(t, "the publisher", n)
	load.received.reach(t, "the subscriber", n)
	if got := load.received.count.Load(); got != n {
		t.Fatalf("%d messages were acked, and %d came", n, got)
	}
	return n
}

// requireReplay checks that the mesh holds the load's first n messages.
func requireReplay(t *testing.T, l *lab, n int64) {
	t.Helper()
	var replay tally
	replay.follow(t, l.client(t, "sub", "load", "--from", "start", "--count", fmt.Sprint(n)))
	replay.reach(t, "a replay", n)
}
