package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/aether/aether/internal/network"
)

const (
	handshakeTimeout = 10 * time.Second
	// spareStreams are for members, operators and clients that reconnect.
	spareStreams = 1024
	acceptPause  = 50 * time.Millisecond
)

// door is the node's port. It stays open when the node stops by itself, so that
// whoever asks is told why.
type door struct {
	// listener is nil for a node without a port, and mux for a shared one.
	listener net.Listener
	mux      *network.Mux
	address  string

	ctx    context.Context
	cancel context.CancelFunc
	visits sync.WaitGroup
}

func (d *door) listen(cfg Config) error {
	if cfg.Listen == "" {
		if cfg.streams != nil {
			d.address = cfg.Advertise
		}
		return nil
	}
	host, port, err := net.SplitHostPort(cfg.Listen)
	if err != nil {
		return fmt.Errorf("cannot listen on %q (write host:port)", cfg.Listen)
	}
	if err := network.CheckExposure(host, cfg.Insecure); err != nil {
		return err
	}
	l, err := cfg.Network.Listen(net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return fmt.Errorf("%w (choose another address to listen on)", err)
	}
	d.mux = network.NewMux(l, network.KindRaft)
	d.listener = d.mux.Listener(network.KindRaft)
	advertise, bound := cfg.Advertise, network.Port(l.Addr())
	if advertisedHost, advertisedPort, err := net.SplitHostPort(advertise); err == nil {
		advertise = advertisedHost
		bound, _ = strconv.Atoi(advertisedPort) // zero is refused below
	}
	addresses, err := network.Advertised(host, advertise, bound)
	if err != nil {
		return err
	}
	d.address = addresses[0]
	return checkAddresses(d.address)
}

func (d *door) open(maxStreams int, visit func(net.Conn)) {
	room := make(chan struct{}, maxStreams)
	d.visits.Go(func() {
		for {
			conn, err := d.listener.Accept()
			if err != nil {
				if errors.Is(err, net.ErrClosed) || !pause(d.ctx, acceptPause, nil) {
					return
				}
				continue
			}
			select {
			case room <- struct{}{}:
			default:
				_ = conn.Close()
				continue
			}
			d.visits.Go(func() {
				stop := context.AfterFunc(d.ctx, func() { _ = conn.Close() })
				visit(conn)
				stop()
				_ = conn.Close()
				<-room
			})
		}
	})
}

func (d *door) close() {
	d.cancel()
	// Nothing can be done about a listener that fails to close.
	if d.listener != nil {
		_ = d.listener.Close()
	}
	if d.mux != nil {
		_ = d.mux.Close()
	}
	d.visits.Wait()
}

// visit answers a hello, and serves the stream until it ends.
func (n *Node) visit(conn net.Conn) {
	var h hello
	if conn.SetDeadline(time.Now().Add(handshakeTimeout)) != nil || decode(conn, maxHandshakeBytes, &h) != nil {
		return
	}
	var serve func(net.Conn)
	var session SessionID
	r, err := n.reign.Load(), n.admit(&h)
	if err == nil {
		serve, session, err = n.route(&h, r)
	}
	w := n.welcome()
	if session != 0 {
		w.session, w.term = session, r.term
	}
	if err != nil {
		w.code, w.reason = codeOf(err), err.Error()
	}
	w.reason, w.status.Trouble = clip(w.reason), clip(w.status.Trouble)
	if _, err := conn.Write(encode(w)); err == nil && serve != nil && conn.SetDeadline(time.Time{}) == nil {
		serve(conn)
	}
}

// clip keeps a welcome within its limit, whatever a service gave as its reason to halt.
func clip(text string) string {
	if len(text) <= maxReasonBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxReasonBytes], "") + "..."
}

func (n *Node) welcome() *welcome {
	w := &welcome{
		version: protocolVersion, from: n.self, founder: *n.founder.Load(), status: n.Status(),
		leadershipTimeout: n.cfg.LeadershipTimeout, sessionTimeout: n.cfg.SessionTimeout,
		appointment: n.dir.identity().appointment,
	}
	if w.appointment.leader != "" {
		w.logEnd = n.logEnd()
	}
	return w
}

// admit refuses a stream that is meant for somebody else, or comes from a
// former member.
func (n *Node) admit(h *hello) error {
	cluster := n.dir.identity().cluster
	switch {
	case h.version != protocolVersion:
		return refuse(codeRefused, "%v speaks version %d of the cluster protocol", n.self, protocolVersion)
	case h.cluster != "" && cluster != "" && h.cluster != cluster:
		return refuse(codeForeign, "%v belongs to the cluster %s, not to %s", n.self, cluster, h.cluster)
	case n.machine.wasRemoved(h.from.id):
		return errRemoved
	case h.to != "" && h.to != n.self.id:
		return refuse(codeRefused, "%s is now the address of the member %s, not of %s", n.self.address, n.self.id, h.to)
	case n.Err() != nil && (h.purpose != purposeGreet || h.from.id != ""):
		return refuse(codeNotLeader, "%v has stopped: %v", n.self, n.Err())
	case h.purpose == purposeRaft && (cluster == "" || h.cluster == ""):
		return refuse(codeRefused, "%v has not joined a cluster yet", n.self)
	case h.from.id != "" && cluster != "" && h.cluster == cluster:
		n.contacts.heard(h.from.id, h.from.address)
		return n.learn(h.appointment)
	}
	return nil
}

// route returns what serves a stream, which is nil if the welcome is all.
func (n *Node) route(h *hello, r *reign) (func(net.Conn), SessionID, error) {
	switch h.purpose {
	case purposeGreet:
		return nil, 0, nil
	case purposeInvite:
		n.inviter.Store(&h.from.address)
		n.changed.fire()
		return nil, 0, nil
	case purposeRaft:
		return n.transport.streams.serve, 0, nil
	case purposeAdmin:
		return func(conn net.Conn) { newServer(n.door.ctx, conn, n.cfg).serve(n.cfg, n.administer) }, 0, nil
	case purposeLeader, purposeSession:
		// A caller that has seen a later term knows more than this leader does.
		if r == nil || r.term < h.term {
			return nil, 0, refuse(codeNotLeader, "%v does not lead", n.self)
		}
		if h.purpose == purposeSession {
			return r.attach(h)
		}
		if h.from.id != "" && h.cluster != "" {
			return func(conn net.Conn) { r.serveMember(conn, h) }, 0, nil
		}
	}
	return nil, 0, refuse(codeRefused, "%v takes no such stream (run the same build everywhere)", n.self)
}

// dialMember opens a stream to a member, or to whoever is at an address if the
// id is empty, and takes in what the welcome has to tell.
func (n *Node) dialMember(ctx context.Context, to peer, why purpose) (net.Conn, *welcome, error) {
	ctx, cancel := context.WithTimeout(ctx, n.cfg.silence())
	defer cancel()
	me, address := n.dir.identity(), n.contacts.addressOf(to)
	conn, w, err := dial(ctx, n.cfg.Network.Dial, address, hello{
		purpose: why, cluster: me.cluster, to: to.id, from: n.self, boot: me.boot, appointment: me.appointment,
	})
	switch ours := w != nil && me.cluster != "" && w.status.ClusterID == me.cluster; {
	case ours && w.code == codeRemoved:
		n.leave()
	case ours && err == nil:
		n.contacts.heard(w.from.id, w.from.address)
		if err := n.learn(w.appointment); err != nil {
			n.stop(err)
		}
	case !errors.Is(ctx.Err(), context.Canceled) && (why != purposeLeader || !errors.Is(err, ErrNotLeader)):
		n.contacts.lost(to.id, address)
	}
	return conn, w, err
}

// greet is dialMember for the welcome alone.
func (n *Node) greet(ctx context.Context, to peer, why purpose) (*welcome, error) {
	conn, w, err := n.dialMember(ctx, to, why)
	if err == nil {
		_ = conn.Close()
	}
	return w, err
}
