package sim

import (
	"bytes"
	"maps"
	"slices"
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

func TestABrokerThatCatchesUpRevivesNoReleasedReceipt(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 1, 3, nil)
	first, late := m.Brokers[0], m.Brokers[2]
	m.Run(time.Second)
	late.Kill()
	writer := m.device(&device{id: "writer", persistent: true, home: first})
	writer.publish(packet.Message{Topic: "a", QoS: 2})
	m.awaitDevices("it is released", func() bool { return len(writer.acked) == 1 && len(writer.outgoing) == 0 })
	m.Run(70 * time.Second)
	late.Start()
	m.await("it has the message", time.Minute, func() bool { return late.Engine.Status().Gossip.Repaired > 0 })
	m.Run(time.Second)
	for i, b := range m.Brokers {
		if receipts := b.Engine.Guests().Table.List("receipt/"); len(receipts) > 0 {
			t.Errorf("broker %d has %d receipts", i, len(receipts))
		}
	}
}

func TestAFilterAddedWhileBehindBringsNothingOlderAfterAReconnect(t *testing.T) {
	t.Parallel()
	m := loneBroker(t)
	writer := m.puppet(nil, 2, []byte{0}, text("writer"))
	publish := func(topic, payload string) {
		writer.say(publishOf(packet.Message{Topic: topic, Payload: []byte(payload), QoS: 1}, 1))
	}
	sessionWithWindowOfOne := slices.Concat([]byte{8}, sessionProperties[1:], windowOfOne[1:])
	reader := m.puppet(nil, 0, sessionWithWindowOfOne, text("reader"))
	reader.say(subscribeTo("a"))
	publish("a", "in flight")
	publish("a", "waiting")
	publish("b", "before")
	reader.say(subscribeTo("b"))
	publish("b", "after")
	m.Run(time.Second)
	reader.hangUp()
	back := m.device(&device{id: "reader", persistent: true})
	m.awaitDevices("it has caught up", func() bool { return back.counts()["after"] > 0 })
	if want := map[string]int{"in flight": 1, "waiting": 1, "after": 1}; !maps.Equal(back.counts(), want) {
		t.Errorf("it got %v", back.counts())
	}
}
