package sim

import (
	"testing"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/env"
)

// deaf is a client that ignores its broker's answers.
type deaf struct{}

func (deaf) Frame([]byte) {}
func (deaf) Drained()     {}
func (deaf) Closed(error) {}

// publishRaw sends one batch of a fixed publication, as a client with no session would.
func (m mesh) publishRaw(to *Broker, first, last uint64) {
	id := frontier.ID{1}
	var batch wire.Builder
	for seq := first; seq <= last; seq++ {
		batch.Add(&wire.Entry{Sequence: seq, Subject: "test.all"})
	}
	p := &process{world: m.World, machine: new(machine), flush: func() {}}
	d := dialer{p, func(to *Broker, c wire.Conn) wire.Handler { return to.Engine.AcceptClient(c, auth.Trusted) }}
	d.Dial(to.Address(), func(c wire.Conn) wire.Handler {
		s := wire.Sender{Conn: c}
		s.Send(&wire.Hello{Version: wire.Version, PingInterval: time.Second})
		s.Send(&wire.Open{Publication: id, Level: wire.Accepted})
		s.Send(&wire.Publish{Batch: batch.Finish(id, p.Wall())})
		return deaf{}
	}, func(err error) { m.t.Error(err) })
}

func TestBatchesThatConflictAreNotFetchedInATightLoop(t *testing.T) {
	m := newMesh(t, 1, 2, nil)
	m.Split([]Host{m.Brokers[0]}, []Host{m.Brokers[1]})
	m.Run(4 * time.Second)
	m.publishRaw(m.Brokers[0], 1, 5)
	m.publishRaw(m.Brokers[1], 4, 8)
	m.Run(time.Second)
	m.Heal()
	repaired := func() uint64 { return m.Brokers[0].Engine.Status().Gossip.Repaired }
	m.await("a repair", time.Minute, func() bool { return repaired() > 0 })
	if m.Run(100 * env.TickInterval); repaired() > 110 {
		t.Errorf("one batch was fetched %d times in 100 ticks", repaired())
	}
}
