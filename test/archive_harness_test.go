//go:build unix

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/aether/aether/node/admin"
)

// startArchive starts aether archive on the broker.
func (b *broker) startArchive(args ...string) *process {
	b.t.Helper()
	return start(b.t, slices.Concat([]string{"archive"}, args, []string{"--server", b.addr()})...)
}

// archive requires that it exits 0, and returns its standard output.
func (b *broker) archive(args ...string) string {
	b.t.Helper()
	p := b.startArchive(args...)
	p.succeeds()
	return p.stdout()
}

// recording describes one with its segments.
func (b *broker) recording(name string) (r admin.Recording) {
	b.t.Helper()
	if err := json.Unmarshal([]byte(b.archive("show", name, "--json")), &r); err != nil {
		b.t.Fatal(err)
	}
	return r
}

// awaitRecording waits for an entry of the broker's catalog, and starts no process to poll it.
func (b *broker) awaitRecording(name, what string, done func(admin.Recording) bool) (r admin.Recording) {
	b.t.Helper()
	defer func() {
		if b.t.Failed() {
			b.t.Logf("%s was last seen as %+v", name, r)
		}
	}()
	b.await("see "+name+" "+what, func() bool {
		var list []admin.Recording
		_ = getJSON(b.url("/archive"), &list) // then the list is empty
		i := slices.IndexFunc(list, func(r admin.Recording) bool { return r.Name == name })
		if i >= 0 {
			r = list[i]
		}
		return i >= 0 && done(r)
	})
	return r
}

// awaitPosition waits until a recording that is in reach has come at least that far.
func (b *broker) awaitPosition(name string, position int) admin.Recording {
	b.t.Helper()
	return b.awaitRecording(name, fmt.Sprint("reach position ", position), func(r admin.Recording) bool {
		return r.State != admin.RecordingUnavailable && r.StopPosition >= uint64(position)
	})
}

// requireRecorded stops a recording once it has come to the end of the text, and
// requires that it holds just that.
func (b *broker) requireRecorded(name, want string) {
	b.t.Helper()
	b.awaitPosition(name, strings.Count(want, "\n"))
	b.archive("stop", name)
	requireSame(b.t, "the recording "+name, b.archive("replay", name), want)
	if b.archive("verify", name); b.recording(name).Gaps > 0 {
		b.t.Errorf("%s has gaps", name)
	}
}

func segmentFiles(t testing.TB, r admin.Recording) (contents []string) {
	t.Helper()
	for _, s := range r.Segments {
		data, err := os.ReadFile(filepath.Join(r.Directory, s.File))
		if err != nil {
			t.Fatal(err)
		}
		contents = append(contents, string(data))
	}
	return contents
}

// flow publishes the numbered lines from 1 on, to the subject "flow".
type flow struct{ *process }

func startFlow(t testing.TB, b *broker, perSecond int) flow {
	t.Helper()
	args := []string{"pub", "flow", "--lines", "--print-acked", "--rate", strconv.Itoa(perSecond), "--server", b.addr()}
	return flow{command{args: args, stdin: new(endlessLines)}.start(t)}
}

// advance waits for more acks, and returns how many there have been.
func (f flow) advance(more int) (acked int) {
	f.t.Helper()
	goal := strings.Count(f.stdout(), "\n") + more
	f.await(fmt.Sprint("get ", goal, " acks"), func() bool {
		acked = strings.Count(f.stdout(), "\n")
		return acked >= goal
	})
	return acked
}

// finish returns all that was published.
func (f flow) finish() string {
	f.t.Helper()
	f.signal(syscall.SIGINT)
	f.fails("interrupted")
	return lines(1, strings.Count(f.stdout(), "\n"), 0)
}

// link is a TCP proxy on loopback that a test can cut.
type link struct {
	net.Listener

	mu    sync.Mutex
	isCut bool
	conns []net.Conn
}

func startLink(t testing.TB, to string) *link {
	t.Helper()
	listener, err := net.Listen("tcp", loopback(freePort(t)))
	if err != nil {
		t.Fatal(err)
	}
	l := &link{Listener: listener}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			far := l.dial(near, to)
			if far == nil {
				near.Close()
				continue
			}
			for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
				running.Go(func() {
					_, _ = io.Copy(way[0], way[1]) // each end learns of a break by its own
					way[0].Close()
				})
			}
		}
	})
	t.Cleanup(func() {
		l.Close()
		l.setCut(true)
		running.Wait()
	})
	return l
}

// dial returns nil while the link is cut or the far end is down.
func (l *link) dial(near net.Conn, to string) net.Conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.isCut {
		return nil
	}
	far, err := net.Dial("tcp", to)
	if err != nil {
		return nil
	}
	l.conns = append(l.conns, near, far)
	return far
}

func (l *link) setCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.isCut, l.conns = cut, nil
}
