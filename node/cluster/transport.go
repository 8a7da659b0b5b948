package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	pooledStreams = 3
	// maxAppendBytes bounds the time for which a member writes an append and
	// answers no heartbeat. An entry that is larger goes alone.
	maxAppendBytes = 2 << 20
	// An append may have to cross a slow network and a slow disk, so it gets
	// this many times the silence that ends a leadership.
	appendPatience = 5
)

// transport is Raft's own over the node's streams, with the changes that its
// methods describe.
type transport struct {
	// NetworkTransport takes the calls of others. Its own each get a new stream.
	*raft.NetworkTransport
	n       *Node
	logger  hclog.Logger
	streams *raftStreams
	// started is closed once n.raft is set.
	started chan struct{}
	// calls are those of other members, on their way to Raft.
	calls chan raft.RPC
	// received is the end of the last snapshot that Raft was passed.
	received atomic.Pointer[position]

	mu sync.Mutex
	// pools keep streams open to the members. Raft's transport can only close all
	// of its own, so each address has one.
	pools map[raft.ServerAddress]*raft.NetworkTransport
	// sent counts heartbeats, and answered has each member's latest.
	sent     uint64
	answered map[string]heartbeat
	answers  signal
}

type heartbeat struct{ term, number uint64 }

func newTransport(n *Node, logger hclog.Logger) *transport {
	t := &transport{
		n: n, logger: logger, streams: newRaftStreams(n), started: make(chan struct{}), calls: make(chan raft.RPC),
		pools: map[raft.ServerAddress]*raft.NetworkTransport{}, answered: map[string]heartbeat{},
	}
	t.NetworkTransport = t.over(t.streams, 0)
	return t
}

func (t *transport) over(streams *raftStreams, pooled int) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: streams, Logger: t.logger, MaxPool: pooled,
		Timeout: appendPatience * t.n.cfg.silence(), MsgpackUseNewTimeFormat: true,
		// Raft's pipeline can block for ever once an append is refused, and with
		// it Shutdown. Entries that hold many commands make up for it.
		MaxRPCsInFlight: 1,
	})
}

// to returns what calls an address, which has a pool only while it is a member's.
func (t *transport) to(target raft.ServerAddress) *raft.NetworkTransport {
	<-t.started
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pools[target] == nil && hasAddress(t.n.servers(), target) {
		t.pools[target] = t.over(newRaftStreams(t.n), pooledStreams)
	}
	return cmp.Or(t.pools[target], t.NetworkTransport)
}

func hasAddress(servers []raft.Server, address raft.ServerAddress) bool {
	return slices.ContainsFunc(servers, func(s raft.Server) bool { return s.Address == address })
}

// keepOnly lets go of all other members, and of the addresses that these have left.
func (t *transport) keepOnly(servers []raft.Server) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for address, pool := range t.pools {
		if !hasAddress(servers, address) {
			_ = pool.Close() // it is always nil
			pool.CloseStreams()
			delete(t.pools, address)
		}
	}
	maps.DeleteFunc(t.answered, func(id string, _ heartbeat) bool {
		return !slices.ContainsFunc(servers, func(s raft.Server) bool { return string(s.ID) == id })
	})
}

func (t *transport) Close() error {
	t.keepOnly(nil)
	return t.NetworkTransport.Close()
}

func (t *transport) LocalAddr() raft.ServerAddress { return t.n.self.raftAddress() }

// SetHeartbeatHandler declines Raft's fast path, which changes the term and the
// role beside its main loop. A deposed leader could then write an entry under
// its successor's term.
func (*transport) SetHeartbeatHandler(func(raft.RPC)) {}

func (t *transport) Consumer() <-chan raft.RPC { return t.calls }

// passCalls runs until the node stops.
func (t *transport) passCalls() {
	for {
		select {
		case call := <-t.NetworkTransport.Consumer():
			if request, ok := call.Command.(*raft.InstallSnapshotRequest); ok {
				t.install(call, request)
			} else {
				t.pass(call)
			}
		case <-t.n.running.Done():
			return
		}
	}
}

// pass gives Raft nothing once the node has stopped, perhaps with its log half cut.
func (t *transport) pass(call raft.RPC) {
	if t.n.Err() != nil {
		return
	}
	select {
	case t.calls <- call:
	case <-t.n.running.Done():
	}
}

// exchange returns Raft's answer to a call, unless the node stops first.
func (t *transport) exchange(command any, data io.Reader) (_ raft.RPCResponse, answered bool) {
	answers := make(chan raft.RPCResponse, 1)
	t.pass(raft.RPC{Command: command, Reader: data, RespChan: answers})
	select {
	case answer := <-answers:
		return answer, true
	case <-t.n.running.Done():
		return raft.RPCResponse{}, false
	}
}

// install follows the leader's snapshot with an append of its anchor. Nothing
// else makes Raft forget a stale log that reaches as far as the snapshot.
func (t *transport) install(call raft.RPC, request *raft.InstallSnapshotRequest) {
	saved := position{request.LastLogTerm, request.LastLogIndex}
	t.received.Store(&saved)
	answer, answered := t.exchange(request, call.Reader)
	if !answered {
		return
	}
	if result, ok := answer.Response.(*raft.InstallSnapshotResponse); ok && result.Success {
		appended, _ := t.exchange(&raft.AppendEntriesRequest{RPCHeader: request.RPCHeader, Term: request.Term, Entries: []*raft.Log{anchor(saved)}}, nil)
		// Short of a later term, only the disk refuses it. Raft is then wrong about
		// where its log ends, and would refuse every append until it starts anew.
		if result, ok := appended.Response.(*raft.AppendEntriesResponse); ok && !result.Success && result.Term == request.Term {
			t.n.stop(errors.New("the log cannot be written after the leader's snapshot (check the disk, and start the member again)"))
		}
	}
	call.RespChan <- answer
}

func (t *transport) AppendEntries(id raft.ServerID, target raft.ServerAddress, args *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	// Raft gets this far if it takes a snapshot that ends just before the anchor for
	// its latest. Refused, it looks for the entry before, and then sends the newest.
	if len(args.Entries) > 0 && isAnchor(args.Entries[0]) {
		*resp = raft.AppendEntriesResponse{Term: args.Term, LastLog: args.PrevLogEntry, NoRetryBackoff: true}
		return nil
	}
	number := t.nextHeartbeat()
	err := appendInPieces(args, resp, func(piece *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
		return t.to(target).AppendEntries(id, target, piece, answer)
	})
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

// appendInPieces makes one append as several of up to maxAppendBytes. If only the
// first few succeed, it cuts the request down to those, from which Raft reads
// how far the member has come.
func appendInPieces(whole *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse, send func(*raft.AppendEntriesRequest, *raft.AppendEntriesResponse) error) error {
	if fitting(whole.Entries) == len(whole.Entries) {
		return send(whole, resp)
	}
	for piece, taken := *whole, 0; taken < len(whole.Entries); taken += len(piece.Entries) {
		rest := whole.Entries[taken:]
		piece.Entries = rest[:fitting(rest)]
		last := piece.Entries[len(piece.Entries)-1]
		// The member would apply whatever its log has up to there.
		piece.LeaderCommitIndex = min(whole.LeaderCommitIndex, last.Index)
		var answer raft.AppendEntriesResponse
		err := send(&piece, &answer)
		failed := err != nil || !answer.Success
		if failed && taken > 0 {
			whole.Entries = whole.Entries[:taken]
			return nil
		}
		if *resp = answer; failed {
			return err
		}
		piece.PrevLogEntry, piece.PrevLogTerm = last.Index, last.Term
	}
	return nil
}

// fitting is how many of the entries one append takes.
func fitting(entries []*raft.Log) int {
	size := 0
	for i, e := range entries {
		if size += len(e.Data); size > maxAppendBytes {
			return max(i, 1)
		}
	}
	return len(entries)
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
	_ = t.to(to.raftAddress()).AppendEntries(raft.ServerID(to.id), to.raftAddress(), &request, new(raft.AppendEntriesResponse))
}

var errNotAppointed = errors.New("another member is the appointed leader")

// RequestPreVote is where an appointment takes hold: every election but a
// transfer starts with it.
func (t *transport) RequestPreVote(id raft.ServerID, target raft.ServerAddress, args *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	<-t.started
	ctx, cancel := context.WithTimeout(t.n.running, t.n.cfg.silence())
	defer cancel()
	if t.n.changed.until(ctx, t.n.mayCampaign) != nil {
		return errNotAppointed
	}
	request := func() error { return t.to(target).RequestPreVote(id, target, args, resp) }
	err := t.pastStaleStreams(request)
	// The first to miss the leader is refused by those who have yet to, and it
	// may be the only one whose log can win.
	if err == nil && !resp.Granted && pause(ctx, t.n.cfg.silence()/2, nil) {
		err = request()
	}
	return err
}

func (t *transport) RequestVote(id raft.ServerID, target raft.ServerAddress, args *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return t.pastStaleStreams(func() error { return t.to(target).RequestVote(id, target, args, resp) })
}

// pastStaleStreams repeats a request that fails. Followers seldom talk, so their
// pools may hold streams from before a restart, and each would cost an election.
func (t *transport) pastStaleStreams(request func() error) error {
	err := request()
	for i := 0; i < pooledStreams && err != nil && t.n.leader().id == ""; i++ {
		err = request()
	}
	return err
}
