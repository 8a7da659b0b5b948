package stream

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/node/internal/network"
	"github.com/aether/aether/node/internal/wire"
)

const (
	chunkBytes = 64 << 10
	// writeBytes bounds one write, so that the logic hears of room while a
	// long queue is still draining.
	writeBytes = 1 << 20
	// closePatience is how long a closed connection gets to send its last frames.
	closePatience = 250 * time.Millisecond
)

// chunks are shared by all connections, so that an idle one holds none.
var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// piece is queued bytes: part of a pooled chunk, or a shared batch.
type piece struct {
	data  []byte
	chunk *[chunkBytes]byte
}

// conn is a wire.Conn. The loop's lock guards all but its atomic fields.
type conn struct {
	loop    *Loop
	raw     net.Conn
	handler wire.Handler

	queue      []piece
	queued     int
	idle       bool // the writer waits for wake
	wake       chan struct{}
	frameLimit int
	closed     bool
	received   atomic.Uint64

	// A frame too large for the usual buffer takes its size from the allowance,
	// if there is one. Only the reader touches reserved.
	allowance *Allowance
	reserved  int64
	paused    atomic.Bool
	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
}

func newConn(loop *Loop, raw net.Conn, allowance *Allowance) *conn {
	c := &conn{loop: loop, raw: raw, wake: make(chan struct{}, 1), frameLimit: wire.HandshakeBytes, allowance: allowance}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *conn) Queued() int             { return c.queued }
func (c *conn) Received() uint64        { return c.received.Load() }
func (c *conn) Paused() bool            { return c.paused.Load() }
func (c *conn) SetFrameLimit(bytes int) { c.frameLimit = bytes }

// Raw returns the connection beneath one that a Loop has made.
func Raw(c wire.Conn) net.Conn { return c.(*conn).raw }

func (c *conn) Send(head, tail []byte) {
	if c.closed {
		return
	}
	c.queued += len(head) + len(tail)
	if c.copyIn(head); len(tail) >= wire.SharedBytes {
		c.queue = append(c.queue, piece{data: tail})
	} else {
		c.copyIn(tail)
	}
	c.wakeWriter()
}

func (c *conn) copyIn(data []byte) {
	for len(data) > 0 {
		if n := len(c.queue); n == 0 || c.queue[n-1].chunk == nil || len(c.queue[n-1].data) == chunkBytes {
			chunk, _ := chunks.Get().(*[chunkBytes]byte)
			c.queue = append(c.queue, piece{data: chunk[:0], chunk: chunk})
		}
		last := &c.queue[len(c.queue)-1]
		n := min(len(data), chunkBytes-len(last.data))
		last.data, data = append(last.data, data[:n]...), data[n:]
	}
}

func (c *conn) wakeWriter() {
	if c.idle {
		c.idle = false
		c.wake <- struct{}{}
	}
}

func (c *conn) Close() {
	if !c.closed {
		c.closed = true
		c.cancel()
		_ = c.raw.SetDeadline(time.Now().Add(closePatience)) // fails only on a connection that is gone
		c.wakeWriter()
	}
}

// fail tells the handler, unless it has closed the connection itself.
func (c *conn) fail(err error) {
	if !c.closed {
		c.handler.Closed(err)
		c.Close()
	}
}

// write sends the queue until the connection is closed and that is empty.
func (c *conn) write() {
	var taken []piece
	var vector [][]byte
	for written, more := 0, true; more; {
		c.loop.Do(func() {
			if c.queued -= written; written > 0 && !c.closed {
				c.handler.Drained()
			}
			taken, written = c.take(taken[:0])
			more = written > 0 || !c.closed
			c.idle = written == 0 && more
		})
		if written == 0 && more {
			<-c.wake
			continue
		}
		vector = vector[:0]
		for _, p := range taken {
			vector = append(vector, p.data)
		}
		err := network.WriteBuffers(c.raw, vector)
		for _, p := range taken {
			if p.chunk != nil {
				chunks.Put(p.chunk)
			}
		}
		if clear(taken); err != nil {
			// The reader reports the break, after any last words of the other side.
			_ = c.raw.SetReadDeadline(time.Now().Add(closePatience))
			return
		}
	}
	if half, ok := c.raw.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // the reader closes the rest
	}
}

// take moves the front of the queue to dst.
func (c *conn) take(dst []piece) (_ []piece, bytes int) {
	n := 0
	for ; n < len(c.queue) && bytes < writeBytes; n++ {
		bytes += len(c.queue[n].data)
	}
	dst = append(dst, c.queue[:n]...)
	rest := copy(c.queue, c.queue[n:])
	clear(c.queue[rest:])
	c.queue = c.queue[:rest]
	return dst, bytes
}
