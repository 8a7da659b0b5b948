package sim

import (
	"bytes"
	"testing"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/gateway"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

func TestAQoS2RepeatWaitsForAMessageThatItsReceiptHasOutrun(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		m := newMesh(t, seed, 3, nil)
		m.MaxDelay, m.MaxDiskDelay = time.Millisecond, time.Millisecond
		first, second := m.Brokers[0], m.Brokers[1]
		m.Split([]Host{first}, []Host{second})
		m.Run(10 * time.Second)
		reader := m.device(&device{id: "reader", filter: "a", qos: 2, home: m.Brokers[2]})
		writer := m.device(&device{id: "writer", persistent: true, home: first})
		m.awaitDevices("both are there", func() bool { return reader.subscribed && writer.open })
		m.Run(time.Second) // the session has to go round too
		writer.publish(packet.Message{Topic: "a", Payload: []byte("once"), QoS: 2})
		writer.home = second
		writer.step(func() { writer.hangUp(); writer.dial() })
		m.awaitDevices("it is acked", func() bool { return len(writer.outgoing) == 0 })
		if m.Run(time.Second); len(reader.got) != 1 {
			t.Errorf("it came %d times", len(reader.got))
		}
	})
}

func TestARetainedMessageUnderDollarIsMendedBesideAWildcard(t *testing.T) {
	t.Parallel()
	m := loneBroker(t)
	writer := m.puppet(nil, 2, []byte{0}, text("writer"))
	retain := func(payload string) []byte {
		return publishOf(packet.Message{Topic: "$state", Payload: []byte(payload), Retain: true}, 0)
	}
	reader := m.puppet(nil, 2, []byte{0}, text("reader"))
	reader.say(subscribeAt("#", 1), subscribeAt("$state", 0))
	writer.say(retain("winner"))
	m.Run(time.Second)
	// The loser has a lower generation, as one has that was published earlier on another broker.
	reader.broker.Do(func() {
		e := wire.Entry{Subject: "$state", Headers: wire.AppendHeader(nil, wire.HeaderRetain, "1"), Payload: []byte("loser")}
		_, _ = reader.broker.Engine.Guests().Publish(wire.Accepted, &e, gateway.Note{})
	})
	if m.Run(2 * time.Second); !bytes.Contains(reader.heard, []byte("loser")) || !bytes.HasSuffix(reader.heard, []byte("winner")) {
		t.Errorf("it heard %q", reader.heard)
	}
}

func TestQoS0NeedsNoDisk(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 1, 1, func(c *engine.Config) { c.Joins, c.Self.Disk = false, false })
	m.Run(10 * time.Second)
	p := m.puppet(nil, 2, []byte{0}, text("p"))
	p.say(subscribeTo("a"), publishOf(packet.Message{Topic: "a", Payload: []byte("hello")}, 0))
	if m.Run(time.Second); !bytes.HasSuffix(p.heard, []byte("hello")) {
		t.Errorf("it heard %q", p.heard)
	}
}
