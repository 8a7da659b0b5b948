package broker_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

func TestACopyInAnotherMeshOutlastsACutAndIsOnlyAddedTo(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		s.add(9, broker.Config{MeshID: "far"})
		c, far := s.connect(1), s.connect(9).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		wantCause(t, failure(a.Replicate(t.Context(), "all", address(8), following)), client.ErrUnavailable, "does not answer")
		must(far.Record(t.Context(), "taken", ">", client.RecordOptions{}))
		wantCause(t, failure(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{As: "taken"})), client.ErrRecordingExists, "no copy of this one")
		if r := must(a.Replicate(t.Context(), "all", address(9), following)); len(r.Replicas) != 1 {
			t.Errorf("it has the replicas %+v", r.Replicas)
		}
		followed := follow(t, far, "all")
		s.isolate(9, true)
		sent := publish(t, c, "x", 0, 60)
		awaitRecording(t, a, "all", "to have them", func(r client.Recording) bool { return r.StopPosition == 60 && r.Replicas[0].Problem != "" })
		wantCause(t, failure(a.Purge(t.Context(), "all", 60)), client.ErrWrongState, "has yet to fetch")
		s.isolate(9, false)
		awaitRecording(t, a, "all", "to be copied", func(r client.Recording) bool { return r.Replicas[0].Position == 60 })
		must(a.Purge(t.Context(), "all", 60))
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "the copy", must(followed()), sent)
		awaitRecording(t, a, "all", "to let go of its copy", func(r client.Recording) bool { return len(r.Replicas) == 0 })

		must(a.Extend(t.Context(), "all"))
		sent = append(sent, publish(t, c, "x", 60, 70)...)
		must(a.Stop(t.Context(), "all"))
		must(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{}))
		wantEqual(t, "the copy", replayed(t, far, "all", client.ReplayOptions{}), sent)
		must(a.Truncate(t.Context(), "all", 65))
		requireError(t, failure(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{})), "has been truncated")
		if r := must(far.Get(t.Context(), "all")); r.State != admin.RecordingStopped || r.StopPosition != 70 {
			t.Errorf("after a refusal the copy is %s at %d", r.State, r.StopPosition)
		}
	})
}

func TestACopyNeverGetsAheadOfTheReplicaThatTakesOver(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		s.add(9, broker.Config{MeshID: "far"})
		c, far := s.connect(3), s.connect(9).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", client.RecordOptions{Home: "1"}))
		must(a.Replicate(t.Context(), "all", "2", following))
		must(a.Replicate(t.Context(), "all", address(9), following))
		sent := publish(t, c, "x", 0, 5)
		time.Sleep(time.Second)
		s.isolate(2, true)
		sent = append(sent, publish(t, c, "x", 5, 6)...)
		time.Sleep(200 * time.Millisecond)
		s.kill(1)
		s.isolate(2, false)
		awaitHome(t, a, "all", "broker-2")
		sent = append(sent, publish(t, c, "x", 6, 20)...)
		awaitRecording(t, far, "all", "to go on", func(r client.Recording) bool { return r.StopPosition == 20 })
		wantEqual(t, "the copy", replayed(t, far, "all", client.ReplayOptions{}), sent)
	})
}

// slowLine delays each write to the far mesh. With buffered, a break shows only at the
// next read, as on a socket that has room.
type slowLine struct {
	network.Network
	buffered bool
}

type slowConn struct {
	net.Conn
	buffered bool
}

func (l slowLine) Dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := l.Network.Dial(ctx, addr)
	if err == nil && addr == address(9) {
		conn = slowConn{conn, l.buffered}
	}
	return conn, err
}

func (c slowConn) Write(p []byte) (int, error) {
	time.Sleep(20 * time.Millisecond)
	if n, err := c.Conn.Write(p); !c.buffered {
		return n, err
	}
	return len(p), nil
}

// halfCopied returns once a copy of 400 messages is under way.
func (s *site) halfCopied(buffered bool) (far *client.Archive, sent []string, done <-chan error) {
	t, cfg := s.t, s.configs[1]
	s.kill(1)
	cfg.Network = slowLine{cfg.Network, buffered}
	s.configs[1] = cfg
	s.start(1)
	s.awaitLinks(1)
	s.add(9, broker.Config{MeshID: "far"})
	c, far := s.connect(1), s.connect(9).Archive()
	a := c.Archive()
	must(a.Record(t.Context(), "all", ">", small))
	sent = publish(t, c, "x", 0, 400)
	must(a.Stop(t.Context(), "all"))
	result := make(chan error, 1)
	go func() { result <- failure(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{})) }()
	awaitRecording(t, far, "all", "to begin", func(r client.Recording) bool { return r.StopPosition > 0 && r.StopPosition < 400 })
	return far, sent, result
}

func TestReplicateFailsIfItsCopyIsStoppedHalfway(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		far, _, done := s.halfCopied(true)
		must(far.Stop(t.Context(), "all"))
		wantCause(t, <-done, client.ErrWrongState, "stopped")
		s.log.await(t, "gets no more")
	})
}

func TestReplicateSitsOutACutInTheMiddleOfAWrite(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		far, sent, done := s.halfCopied(false)
		s.isolate(9, true)
		time.Sleep(time.Second)
		s.isolate(9, false)
		must(0, <-done)
		wantEqual(t, "the copy", replayed(t, far, "all", client.ReplayOptions{}), sent)
	})
}

func TestACopyIsFollowedToItsNextHome(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		must(a.Replicate(t.Context(), "all", "2", client.ReplicateOptions{As: "copy", Follow: true}))
		sent := publish(t, c, "x", 0, 10)
		gone := s.brokers[2].Status().Incarnation
		must(0, s.admin(2).Drain(t.Context()))
		eventually(t, "the drain", func() bool { return s.brokers[2].Health().Status == "drained" })
		s.kill(2)
		must(0, s.admin(1).RemoveMember(t.Context(), gone))
		sent = append(sent, publish(t, c, "x", 10, 20)...)
		awaitRecording(t, a, "copy", "to have all", func(r client.Recording) bool { return r.StopPosition == 20 })
		wantEqual(t, "the copy", replayed(t, a, "copy", client.ReplayOptions{}), sent)
	})
}

func TestAPurgeSparesASegmentThatACopyHasNotSeenClosed(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		s.add(9, broker.Config{MeshID: "far"})
		c, far := s.connect(1), s.connect(9).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", client.RecordOptions{}))
		must(a.Replicate(t.Context(), "all", address(9), following))
		publish(t, c, "x", 0, 3)
		awaitRecording(t, a, "all", "to be copied", func(r client.Recording) bool { return r.Replicas[0].Position == 3 })
		s.isolate(9, true)
		must(a.Stop(t.Context(), "all"))
		wantCause(t, failure(a.Purge(t.Context(), "all", 3)), client.ErrWrongState, "has yet to fetch")
		s.isolate(9, false)
		awaitRecording(t, far, "all", "to be whole", func(r client.Recording) bool { return r.State == admin.RecordingStopped })
		must(a.Purge(t.Context(), "all", 3))
	})
}
