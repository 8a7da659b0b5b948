package cluster

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	pooledStreams = 3
	// An append may have to cross a slow network and a slow disk, so it gets
	// this many times the silence that ends a leadership.
	appendPatience = 5
)

// transport is Raft's own over the node's streams, with the changes that its
// methods describe.
type transport struct {
	*raft.NetworkTransport
	n       *Node
	streams *raftStreams
	// started is closed once n.raft is set.
	started chan struct{}

	mu sync.Mutex
	// sent counts heartbeats, and answered has each member's latest.
	sent     uint64
	answered map[string]heartbeat
	answers  signal
}

type heartbeat struct{ term, number uint64 }

func newTransport(n *Node, logger hclog.Logger) *transport {
	t := &transport{n: n, started: make(chan struct{}), answered: map[string]heartbeat{}}
	t.streams = &raftStreams{n: n, incoming: make(chan net.Conn), closed: make(chan struct{})}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: t.streams, Logger: logger, MaxPool: pooledStreams,
		Timeout: appendPatience * n.cfg.silence(), MsgpackUseNewTimeFormat: true,
	})
	return t
}

func (t *transport) LocalAddr() raft.ServerAddress { return t.n.self.raftAddress() }

// SetHeartbeatHandler declines Raft's fast path, which changes the term and the
// role beside its main loop. A deposed leader could then write an entry under
// its successor's term.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	number := t.nextHeartbeat()
	err := t.NetworkTransport.AppendEntries(id, target, args, resp)
	switch isHeartbeat := args.PrevLogEntry == 0 && len(args.Entries) == 0; {
	case err != nil && !isHeartbeat:
		t.awaitReturn(string(id), args.Term)
	case err == nil && isHeartbeat && resp.Success:
		t.n.contacts.heard(string(id), "")
		t.mu.Lock()
		t.answered[string(id)] = heartbeat{args.Term, number}
		t.mu.Unlock()
		t.answers.fire()
	}
	return err
}

func (t *transport) InstallSnapshot(id raft.ServerID, target raft.ServerAddress, args *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	err := t.NetworkTransport.InstallSnapshot(id, target, args, resp, data)
	if err != nil {
		t.awaitReturn(string(id), args.Term)
	}
	return err
}

func (t *transport) nextHeartbeat() uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sent++
	return t.sent
}

// follows reports whether a member has accepted a heartbeat of the term that was
// sent after the one given.
func (t *transport) follows(id string, after heartbeat) bool {
	last := t.lastAnswered(id)
	return last.term == after.term && last.number > after.number
}

func (t *transport) lastAnswered(id string) heartbeat {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.answered[id]
}

// awaitReturn holds a failure back until the member answers again. Raft doubles
// its pause with each one, and would leave a member that returns waiting for 10 s.
func (t *transport) awaitReturn(id string, term uint64) {
	<-t.started
	for failed := (heartbeat{term, t.nextHeartbeat()}); ; {
		answer := t.answers.wait()
		member, _ := t.n.recorded(id)
		if member.id == "" || !t.n.leads(term) || t.follows(id, failed) || !pause(t.n.running, t.n.cfg.silence(), answer) {
			return
		}
	}
}

// tellCommitted lets a member apply an entry of this leader's term now, and not
// when Raft next has something to send it.
func (t *transport) tellCommitted(to peer, term, index uint64) {
	header := raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(t.n.self.id), Addr: []byte(t.LocalAddr())}
	request := raft.AppendEntriesRequest{RPCHeader: header, Term: term, PrevLogEntry: index, PrevLogTerm: term, LeaderCommitIndex: index}
	// Raft's own next append makes up for a failure.
	_ = t.NetworkTransport.AppendEntries(raft.ServerID(to.id), to.raftAddress(), &request, new(raft.AppendEntriesResponse))
}

var errNotAppointed = errors.New("another member is the appointed leader")

// RequestPreVote is where an appointment takes hold: every election but a
// transfer starts with it.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	ctx, cancel := context.WithTimeout(t.n.running, t.n.cfg.silence())
	defer cancel()
	if t.n.changed.until(ctx, t.n.mayCampaign) != nil {
		return errNotAppointed
	}
	err := t.NetworkTransport.RequestPreVote(id, target, args, resp)
	// The first to miss the leader is refused by those who have yet to, and it
	// may be the only one whose log can win. A pooled stream may also be stale.
	if (err != nil || !resp.Granted) && pause(ctx, t.n.cfg.silence()/2, nil) {
		err = t.NetworkTransport.RequestPreVote(id, target, args, resp)
	}
	return err
}

// raftStreams is the raft.StreamLayer. Its streams end when the node stops,
// which Raft would leave to their timeouts.
type raftStreams struct {
	n        *Node
	incoming chan net.Conn
	closing  sync.Once
	closed   chan struct{}
}

func (s *raftStreams) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	conn, _, err := s.n.dialMember(s.n.running, peerAt(address), purposeRaft)
	if err != nil {
		return nil, err
	}
	return s.tie(conn), nil
}

// serve hands a stream to Raft, and returns when that is done with it.
func (s *raftStreams) serve(conn net.Conn) {
	tied := s.tie(conn)
	select {
	case s.incoming <- tied:
	case <-tied.ctx.Done():
	}
	<-tied.ctx.Done()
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

func (s *raftStreams) tie(conn net.Conn) tiedConn {
	ctx, cancel := context.WithCancel(s.n.running)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return tiedConn{conn, ctx, cancel}
}

type tiedConn struct {
	net.Conn
	ctx    context.Context
	cancel context.CancelFunc
}

func (c tiedConn) Close() error {
	c.cancel()
	return nil
}
