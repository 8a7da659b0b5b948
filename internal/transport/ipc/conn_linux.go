package ipc

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aether/aether/internal/network"
)

// sliceBytes is the most that a write shows the reader at once, so that both copy at the same time.
const sliceBytes = 64 << 10

// conn is a net.Conn over two rings.
type conn struct {
	in, out half
	region  []byte
	// origin is the connection over which it was agreed, and says who the caller is.
	origin net.Conn
	closed atomic.Bool
	ended  func()
}

// half is one direction. Its socket carries only bells, and the news that the other side has gone.
type half struct {
	sync.Mutex // keeps the region mapped, too
	ring
	spinner
	bell     network.Socket
	chime    [64]byte
	deadline atomic.Pointer[time.Time]
	shut     atomic.Bool
}

func newConn(region []byte, broker bool, in, out *net.UnixConn, origin net.Conn, ended func()) *conn {
	c := &conn{region: region, origin: origin, ended: ended}
	c.in.ring, c.out.ring = rings(region, broker)
	c.in.bell, c.out.bell = network.NewSocket(in), network.NewSocket(out)
	return c
}

func (c *conn) Read(p []byte) (int, error) {
	h := &c.in
	h.Lock()
	defer h.Unlock()
	n, err := c.await(h, (*ring).unread)
	if n = min(n, len(p)); n > 0 {
		h.take(p[:n])
		h.notify()
	}
	return n, err
}

func (c *conn) Write(p []byte) (written int, err error) {
	h := &c.out
	h.Lock()
	defer h.Unlock()
	for written < len(p) {
		n, err := c.await(h, (*ring).room)
		if errors.Is(err, io.EOF) {
			return written, unix.EPIPE
		} else if err != nil {
			return written, err
		}
		n = min(n, len(p)-written, sliceBytes)
		h.put(p[written:][:n])
		h.notify()
		written += n
	}
	return written, nil
}

// WriteNow implements network.Eager.
func (c *conn) WriteNow(p []byte) (n int, sent bool) {
	h := &c.out
	if !h.TryLock() {
		return 0, true
	}
	defer h.Unlock()
	if c.check(h) == nil {
		n, _ = h.room() // Write will report a fault
		n = min(n, len(p))
		h.put(p[:n])
		h.notify()
	}
	return n, true
}

// notify needs no answer: a bell that does not fit has others before it.
func (h *half) notify() {
	if h.rouse() {
		h.bell.WriteNow(h.chime[:1])
	}
}

// check is made before each look at a ring, since one that the other side keeps busy never sleeps.
func (c *conn) check(h *half) error {
	switch deadline := h.deadline.Load(); {
	case c.closed.Load() || h.shut.Load():
		return net.ErrClosed
	case deadline != nil && !deadline.IsZero() && time.Until(*deadline) <= 0:
		return os.ErrDeadlineExceeded
	}
	return nil
}

// await returns once a ring has bytes, or room. An end says that it is asleep and then looks
// again, and the other moves its position and then looks for a sleeper, so one sees the other.
func (c *conn) await(h *half, look func(*ring) (int, error)) (n int, err error) {
	if err := c.check(h); err != nil {
		return 0, err
	}
	ready := func() bool { n, err = look(&h.ring); return n > 0 || err != nil }
	if ready() {
		return n, err
	}
	began := time.Now()
	if h.spin(began, ready, yieldCore) {
		return n, err
	}
	defer h.own.asleep.Store(0)
	for h.doze(); !ready(); h.doze() {
		if _, failure := h.bell.Read(h.chime[:]); failure != nil && !ready() {
			if errors.Is(failure, unix.ECONNRESET) { // it left with a bell unread
				failure = io.EOF
			}
			return 0, failure
		}
	}
	h.slept(began)
	return n, err
}

// CloseWrite lets the other side read what is in the ring, and then the end.
func (c *conn) CloseWrite() error {
	c.out.shut.Store(true)
	return c.out.bell.CloseWrite()
}

func (c *conn) Close() error {
	if c.closed.Swap(true) {
		return net.ErrClosed
	}
	defer c.ended()
	err := errors.Join(c.in.bell.Close(), c.out.bell.Close())
	c.in.Lock()
	defer c.in.Unlock()
	c.out.Lock()
	defer c.out.Unlock()
	return errors.Join(err, unix.Munmap(c.region))
}

// NetConn lets a guard find out who the caller is.
func (c *conn) NetConn() net.Conn { return c.origin }

func (c *conn) LocalAddr() net.Addr  { return address{c.origin.LocalAddr()} }
func (c *conn) RemoteAddr() net.Addr { return address{c.origin.RemoteAddr()} }

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.in.setDeadline(t) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.out.setDeadline(t) }

func (h *half) setDeadline(t time.Time) error {
	h.deadline.Store(&t)
	return h.bell.SetReadDeadline(t)
}

type address struct{ net.Addr }

func (address) Network() string { return network.SharedMemory }
