package stream

import (
	"bytes"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/wire"
)

// lines echoes each line, and pauses after one that says so.
type lines struct {
	wire.Stream
	taken  []string
	closed error
}

func (l *lines) Drained()         {}
func (l *lines) Closed(err error) { l.closed = err }

func (l *lines) Parse(data []byte) (used, _ int) {
	for !l.Paused() {
		line, _, whole := bytes.Cut(data[used:], []byte("\n"))
		if !whole {
			break
		}
		used += len(line) + 1
		if l.taken = append(l.taken, string(line)); string(line) == "pause" {
			l.Pause()
		}
		l.Send(line, []byte("\n"))
	}
	return used, 0
}

func withLines(t *testing.T, test func(loop *Loop, l *lines, far net.Conn)) {
	t.Helper()
	bubble.Test(t, func(*testing.T) {
		loop, l := NewLoop(), new(lines)
		loop.Start(func() {}, func() {}, nil)
		near, far := net.Pipe()
		loop.AttachStream(near, NewAllowance(1<<20), func(s wire.Stream) wire.Parser { l.Stream = s; return l })
		test(loop, l, far)
		_ = far.Close()
		loop.Do(l.Close)
		loop.Stop()
	})
}

func TestAPausedStreamShowsItsBytesAgainBeforeItsEnd(t *testing.T) {
	withLines(t, func(loop *Loop, l *lines, far net.Conn) {
		_, _ = io.WriteString(far, "a\npause\nb\nunfinished")
		_, _ = io.ReadFull(far, make([]byte, len("a\npause\n")))
		_ = far.Close()
		synctest.Wait()
		if len(l.taken) != 2 || l.closed != nil {
			t.Fatalf("while paused it took %q and heard %v", l.taken, l.closed)
		}
		loop.Do(l.Resume)
		synctest.Wait()
		if strings.Join(l.taken, " ") != "a pause b" || l.closed == nil {
			t.Fatalf("it took %q and heard %v", l.taken, l.closed)
		}
	})
}

func TestAStreamCarriesUnitsOfAnySizeBetweenRests(t *testing.T) {
	withLines(t, func(loop *Loop, l *lines, far net.Conn) {
		for _, size := range []int{1, minParseBytes - 1, minParseBytes, scrapBytes, 3, chunkBytes, 3 * wire.SharedBytes / 4, 1} {
			line := strings.Repeat("x", size) + "\n"
			go func() { _, _ = io.WriteString(far, line) }()
			echo := make([]byte, len(line))
			if _, err := io.ReadFull(far, echo); err != nil || string(echo) != line {
				t.Fatalf("a line of %d bytes did not come back: %v", size, err)
			}
			synctest.Wait()
			loop.Do(l.Rest)
		}
	})
}
