package cluster

import (
	"context"
	"fmt"
	"net"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/aether/aether/internal/network"
)

// meter watches the streams that a member dials.
type meter struct {
	network.Network

	mu   sync.Mutex
	open map[string]int
	// longest is the most bytes that a stream has sent between two reads.
	longest int
}

func (m *member) metered() *meter {
	watched := &meter{Network: m.rig.net.Host(m.cfg.Name), open: map[string]int{}}
	m.cfg.Network = watched
	return watched
}

func (m *meter) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := m.Network.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	m.with(func() { m.open[address]++ })
	return &meteredConn{Conn: conn, meter: m, closed: sync.OnceFunc(func() { m.open[address]-- })}, nil
}

func (m *meter) with(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

type meteredConn struct {
	net.Conn
	meter  *meter
	sent   int
	closed func()
}

func (c *meteredConn) Read(p []byte) (int, error) {
	c.meter.with(func() { c.sent = 0 })
	return c.Conn.Read(p)
}

func (c *meteredConn) Write(p []byte) (int, error) {
	c.meter.with(func() {
		c.sent += len(p)
		c.meter.longest = max(c.meter.longest, c.sent)
	})
	return c.Conn.Write(p)
}

func (c *meteredConn) Close() error {
	c.meter.with(c.closed)
	return c.Conn.Close()
}

func TestMemberCatchesUpInAppendsOfBoundedSize(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		leader := r.members[0]
		sent := leader.metered()
		r.start()
		for range 4 {
			leader.submit("echo " + string(make([]byte, maxAppendBytes/3)))
		}
		leader.submit("one")
		late := r.add().start()
		r.whole(leader, late)
		late.has("one")
		sent.with(func() {
			if sent.longest > maxAppendBytes {
				t.Errorf("one append had %d bytes", sent.longest)
			}
		})
	})
}

func TestAppendThatFailsHalfwayCountsForWhatWasTaken(t *testing.T) {
	large := make([]byte, maxAppendBytes+1)
	for failing, want := range []string{
		"[10.1+2 to 12] gives 4 entries, false, the connection broke",
		"[10.1+2 to 12 12.2+1 to 13] gives 2 entries, true, <nil>",
		"[10.1+2 to 12 12.2+1 to 13 13.3+1 to 13] gives 3 entries, true, <nil>",
		"[10.1+2 to 12 12.2+1 to 13 13.3+1 to 13] gives 4 entries, true, <nil>",
	} {
		whole := raft.AppendEntriesRequest{PrevLogEntry: 10, PrevLogTerm: 1, LeaderCommitIndex: 13, Entries: []*raft.Log{
			{Index: 11, Term: 1}, {Index: 12, Term: 2}, {Index: 13, Term: 3, Data: large}, {Index: 14, Term: 3},
		}}
		var sent []string
		var resp raft.AppendEntriesResponse
		err := appendInPieces(&whole, &resp, func(piece *raft.AppendEntriesRequest, answer *raft.AppendEntriesResponse) error {
			answer.Success = len(sent) != failing
			sent = append(sent, fmt.Sprintf("%d.%d+%d to %d", piece.PrevLogEntry, piece.PrevLogTerm, len(piece.Entries), piece.LeaderCommitIndex))
			if !answer.Success && failing < 2 {
				return errBroken
			}
			return nil
		})
		if got := fmt.Sprintf("%s gives %d entries, %v, %v", sent, len(whole.Entries), resp.Success, err); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestNoStreamStaysOpenToARemovedMember(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		leader := r.members[0]
		leader.cfg.Peers = nil
		dialed := leader.metered()
		r.start()
		gone := r.add().start()
		r.whole(leader, gone)
		r.must(leader.RemoveMember(r.ctx, gone.cfg.Name))
		r.await("its streams are closed", func() (closed bool) {
			dialed.with(func() { closed = dialed.open[gone.Addr()] == 0 })
			return closed
		})
	})
}

func TestAnchorIsNeverSentOn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 2)
		leader := r.leader(r.members...)
		other := r.without(leader)[0]
		other.submit("one")
		end := other.logEnd()
		request := raft.AppendEntriesRequest{
			RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.self.id), Addr: []byte(leader.self.raftAddress())},
			Term:      end.term, PrevLogEntry: end.index, PrevLogTerm: end.term, Entries: []*raft.Log{anchor(position{end.term, end.index + 1})},
		}
		var answer raft.AppendEntriesResponse
		r.must(leader.transport.AppendEntries(raft.ServerID(other.self.id), other.self.raftAddress(), &request, &answer))
		if answer.Success || answer.Term != end.term || answer.LastLog != end.index || other.logEnd() != end {
			t.Fatalf("the answer is %+v, and the log went from %v to %v", answer, end, other.logEnd())
		}
	})
}

// lone is a transport whose test stands in for Raft.
func lone(t *testing.T) *transport {
	n := new(Node)
	n.running, n.stop = context.WithCancelCause(t.Context())
	n.transport = &transport{n: n, calls: make(chan raft.RPC, 1)}
	return n.transport
}

func TestRaftGetsNoCallOnceTheMemberHasStopped(t *testing.T) {
	tr := lone(t)
	tr.n.stop(errUnreadable)
	for range 64 {
		tr.pass(raft.RPC{})
	}
	if len(tr.calls) > 0 {
		t.Fatal("a call was passed on")
	}
}

func TestMemberStopsIfItCannotStoreTheAnchor(t *testing.T) {
	for answer, stops := range map[*raft.AppendEntriesResponse]bool{{Term: 5}: true, {Term: 5, Success: true}: false, {Term: 6}: false} {
		tr := lone(t)
		var answering sync.WaitGroup
		answering.Go(func() {
			(<-tr.calls).RespChan <- raft.RPCResponse{Response: &raft.InstallSnapshotResponse{Term: 5, Success: true}}
			(<-tr.calls).RespChan <- raft.RPCResponse{Response: answer}
		})
		tr.install(raft.RPC{RespChan: make(chan raft.RPCResponse, 1)}, &raft.InstallSnapshotRequest{Term: 5, LastLogTerm: 4, LastLogIndex: 9})
		answering.Wait()
		if err := tr.n.Err(); (err != nil) != stops {
			t.Errorf("after %+v its error is %v", answer, err)
		}
	}
}
