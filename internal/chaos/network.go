package chaos

import (
	"bytes"
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Linux routes all of 127/8 to loopback. A broker listens on 127.0.0.1 and
// advertises the same port of proxyHost, so all that peers and clients send it
// comes through here, and the broker needs no setting for tests.
var (
	proxyHost  = netip.AddrFrom4([4]byte{127, 0, 0, 2})
	clientHost = netip.AddrFrom4([4]byte{127, 0, 0, 3})
)

const (
	chunkBytes = 32 << 10
	// chunksInFlight is the window of a delayed stream.
	chunksInFlight = 256
)

// clients stands in a route where a broker's id would.
const clients = 0

// route is one direction between two parties.
type route struct{ from, to int }

func (r route) touches(id int) bool { return r.from == id || r.to == id }

// trouble delays some routes, or with no delay silences them.
type trouble struct {
	affects func(route) bool
	delay   time.Duration
	mended  chan struct{}
}

// network carries TCP and UDP to the brokers. As on a real one, a cut drops
// packets, and holds a stream's bytes back without a reset.
type network struct {
	brokers []*broker
	fronts  []atomic.Pointer[sockets] // in the same order
	trouble atomic.Pointer[trouble]

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newNetwork(brokers []*broker) *network {
	n := &network{brokers: brokers, fronts: make([]atomic.Pointer[sockets], len(brokers))}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n
}

// front opens the proxy for a broker's port, in place of that for its last.
func (n *network) front(b *broker) error {
	s, err := listen(netip.AddrPortFrom(proxyHost, b.current().port))
	if err != nil {
		return err
	}
	if old := n.fronts[b.id-1].Swap(&s); old != nil {
		old.close()
	}
	n.running.Go(func() { n.acceptStreams(s.streams, b) })
	n.running.Go(func() { n.relayPackets(s.packets, b) })
	return nil
}

func (n *network) close() {
	n.cancel()
	for i := range n.fronts {
		if s := n.fronts[i].Load(); s != nil {
			s.close()
		}
	}
	n.running.Wait()
}

func (n *network) disturb(affects func(route) bool, delay time.Duration) (mend func()) {
	t := &trouble{affects: affects, delay: delay, mended: make(chan struct{})}
	n.trouble.Store(t)
	return func() {
		n.trouble.Store(nil)
		close(t.mended)
	}
}

func (n *network) troubleOn(r route) *trouble {
	if t := n.trouble.Load(); t != nil && t.affects(r) {
		return t
	}
	return nil
}

// relayPackets passes each on from its sender's own front, so that the answer
// comes through a proxy too.
func (n *network) relayPackets(in *net.UDPConn, to *broker) {
	for buffer := make([]byte, chunkBytes); ; {
		size, source, err := in.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		for i, from := range n.brokers {
			out := n.fronts[i].Load()
			if out == nil || from.current().port != source.Port() || !to.running() {
				continue
			}
			packet := bytes.Clone(buffer[:size])
			send := func() { _, _ = out.packets.WriteToUDPAddrPort(packet, netip.AddrPortFrom(loopback, to.current().port)) }
			if t := n.troubleOn(route{from.id, to.id}); t == nil {
				send()
			} else if t.delay > 0 {
				time.AfterFunc(t.delay, send)
			}
		}
	}
}

func (n *network) acceptStreams(l *net.TCPListener, to *broker) {
	for {
		conn, err := l.Accept()
		if err == nil {
			n.running.Go(func() { n.relayStream(conn, to) })
		} else if errors.Is(err, net.ErrClosed) || !sleep(n.ctx.Done(), pollInterval) {
			return
		}
	}
}

func (n *network) relayStream(near net.Conn, to *broker) {
	defer near.Close()
	if !to.running() {
		return
	}
	from, known := n.caller(near)
	if !known {
		return
	}
	far, err := new(net.Dialer).DialContext(n.ctx, "tcp", to.addr())
	if err != nil {
		return
	}
	defer far.Close()
	defer context.AfterFunc(n.ctx, func() { _, _ = near.Close(), far.Close() })()
	var directions sync.WaitGroup
	directions.Go(func() { n.pump(near, far, route{from, to.id}) })
	directions.Go(func() { n.pump(far, near, route{to.id, from}) })
	directions.Wait()
}

// caller asks the kernel and not the bytes, so it knows nothing of the protocol.
// It does not know one that has hung up already, or is no part of the run.
func (n *network) caller(conn net.Conn) (id int, known bool) {
	source, target := netip.MustParseAddrPort(conn.RemoteAddr().String()), netip.MustParseAddrPort(conn.LocalAddr().String())
	if source.Addr() == clientHost {
		return clients, true
	}
	socket, found := findSocket(source, target)
	for _, b := range n.brokers {
		if p := b.current().process; found && p != nil && hasSocket(p.PID(), socket) {
			return b.id, true
		}
	}
	return 0, false
}

// pump reads ahead of what it writes, so that a delay does not also throttle.
func (n *network) pump(from, to net.Conn, r route) {
	type chunk struct {
		data []byte
		read time.Time
	}
	chunks := make(chan chunk, chunksInFlight)
	go func() {
		defer close(chunks)
		for buffer := make([]byte, chunkBytes); ; {
			size, err := from.Read(buffer)
			if chunks <- (chunk{bytes.Clone(buffer[:size]), time.Now()}); err != nil {
				return // after a last chunk, which makes the hang-up wait its turn too
			}
		}
	}()
	for c := range chunks {
		if t := n.troubleOn(r); t != nil && t.delay > 0 {
			sleep(t.mended, time.Until(c.read.Add(t.delay)))
		} else if t != nil {
			<-t.mended
		}
		if _, err := to.Write(c.data); err != nil {
			_ = from.SetReadDeadline(time.Now()) // ends the reader, and so this loop
		}
	}
	if half, ok := to.(*net.TCPConn); ok {
		_ = half.CloseWrite() // fails only on a connection that is gone
	}
}
