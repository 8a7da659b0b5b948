package cluster

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// chunkBytes must be taken within a connection's patience.
const chunkBytes = 64 << 10

// patientConn fails when no bytes move for too long, however long a large
// message takes as a whole.
type patientConn struct {
	net.Conn
	patience time.Duration
}

func (c *patientConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.patience)) // if this fails, so does the read
	return c.Conn.Read(p)
}

func (c *patientConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		_ = c.SetWriteDeadline(time.Now().Add(c.patience)) // if this fails, so does the write
		var n int
		n, err = c.Conn.Write(p[written:min(len(p), written+chunkBytes)])
		written += n
	}
	return written, err
}

// raftStreams is the raft.StreamLayer. Its streams end when the node stops,
// which Raft would leave to their timeouts.
type raftStreams struct {
	n        *Node
	incoming chan net.Conn
	closing  sync.Once
	closed   chan struct{}
}

func newRaftStreams(n *Node) *raftStreams {
	return &raftStreams{n: n, incoming: make(chan net.Conn), closed: make(chan struct{})}
}

func (s *raftStreams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, _, err := s.n.dialMember(s.n.running, peerAt(address), purposeRaft)
	if err != nil {
		return nil, err
	}
	return s.wrap(conn), nil
}

// serve hands a stream to Raft, and returns when that is done with it.
func (s *raftStreams) serve(conn net.Conn) {
	accepted := &acceptedStream{raftStream: s.wrap(conn)}
	select {
	case s.incoming <- accepted:
	case <-accepted.ctx.Done():
	}
	<-accepted.ctx.Done()
}

func (s *raftStreams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.incoming:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *raftStreams) Close() error {
	s.closing.Do(func() { close(s.closed) })
	return nil
}

func (*raftStreams) Addr() net.Addr { return &net.TCPAddr{} }

func (s *raftStreams) wrap(conn net.Conn) *raftStream {
	ctx, cancel := context.WithCancel(s.n.running)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return &raftStream{patientConn{conn, appendPatience * s.n.cfg.silence()}, ctx, cancel}
}

type raftStream struct {
	patientConn
	ctx    context.Context
	cancel context.CancelFunc
}

// SetDeadline takes the time that Raft allows a request, which is more for a
// large snapshot, as the time for which nothing need move.
func (s *raftStream) SetDeadline(deadline time.Time) error {
	s.patience = time.Until(deadline)
	return nil
}

func (s *raftStream) Close() error {
	s.cancel()
	return nil
}

// acceptedStream may rest between requests, but not within one. Raft reads a
// snapshot in its main loop with no deadline, so a leader that was cut off
// halfway would keep this member from voting for another.
type acceptedStream struct {
	*raftStream
	inRequest bool
}

func (s *acceptedStream) Read(p []byte) (int, error) {
	if s.inRequest {
		return s.raftStream.Read(p)
	}
	s.inRequest = true
	_ = s.SetReadDeadline(time.Time{}) // if this fails, so does the read
	return s.Conn.Read(p)
}

func (s *acceptedStream) Write(p []byte) (int, error) {
	s.inRequest = false
	return s.raftStream.Write(p)
}
