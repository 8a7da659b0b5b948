package sim

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

// puppet is an MQTT 5 client inside its broker, which acknowledges nothing.
type puppet struct {
	wire.Stream
	broker *Broker
	parser wire.Parser
	heard  []byte
	// Once it has stalled, what it is sent stays queued.
	stalled bool
	queued  int
}

func (p *puppet) Send(head, payload []byte) {
	if p.stalled {
		p.queued += len(head) + len(payload)
	} else {
		p.heard = append(append(p.heard, head...), payload...)
	}
}

func (p *puppet) Queued() int    { return p.queued }
func (*puppet) Received() uint64 { return 0 }
func (*puppet) Paused() bool     { return false }
func (*puppet) Pause()           {}
func (*puppet) Resume()          {}
func (*puppet) Rest()            {}
func (*puppet) Close()           {}

func framed(first byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

func subscribeTo(filter string) []byte { return framed(0x82, []byte{0, 1, 0}, text(filter), []byte{1}) }

func unsubscribeFrom(filter string) []byte { return framed(0xa2, []byte{0, 1, 0}, text(filter)) }

func publishOf(m packet.Message, id uint16) []byte {
	return append((&packet.Publish{Message: m, ID: id}).AppendHead(nil, packet.V5), m.Payload...)
}

// sessionProperties ask for a session of 18 hours.
var sessionProperties = []byte{5, 0x11, 0, 1, 0, 0}

// puppet takes what follows the keep-alive in its CONNECT.
func (m mesh) puppet(user *auth.User, flags byte, rest ...[]byte) *puppet {
	p := &puppet{broker: m.Brokers[0]}
	p.broker.Do(func() {
		p.parser = p.broker.Engine.MQTT().Accept(p, func() auth.Caller {
			if user == nil {
				return auth.Trusted
			}
			return auth.Caller{User: user}
		})
	})
	p.say(framed(0x10, text("MQTT"), []byte{5, flags, 0, 0}, slices.Concat(rest...)))
	m.awaitDevices("it has its CONNACK", func() bool { return len(p.heard) > 0 })
	return p
}

func (p *puppet) say(packets ...[]byte) {
	p.broker.Do(func() { p.parser.Parse(slices.Concat(packets...)) })
}

func (p *puppet) hangUp() { p.broker.Do(func() { p.parser.Closed(nil) }) }

func loneBroker(t *testing.T) mesh {
	m := newMesh(t, 1, 1, func(c *engine.Config) { c.Joins = false })
	m.MaxDiskDelay = time.Microsecond
	return m
}

// With all 65,535 in use, the search for a free one would never end.
func TestASessionCannotGatherEveryPacketID(t *testing.T) {
	t.Parallel()
	m := loneBroker(t)
	var burst []byte
	for id := range uint16(1024) {
		burst = append(burst, publishOf(packet.Message{Topic: "a", QoS: 1}, id+1)...)
	}
	for range 12 {
		p := m.puppet(nil, 0, sessionProperties, text("hoarder"))
		p.say(subscribeTo("a"), burst)
		p.say(unsubscribeFrom("a"))
		p.hangUp()
	}
	const flightBytes = 22
	longest := 0
	for _, e := range m.Brokers[0].Engine.Guests().Table.List("session/") {
		longest = max(longest, len(e.Value))
	}
	if flights := longest / flightBytes; flights < 512 || flights > 6*1024 {
		t.Errorf("the session has about %d messages in flight", flights)
	}
}

// It weighs the whole heap, so it does not run in parallel.
func TestSubscriptionsThatEndBehindAStalledOneAreFreed(t *testing.T) {
	m := loneBroker(t)
	p := m.puppet(nil, 2, []byte{3, 0x21, 0, 1}, text("staller"))
	for i, topic := range []string{"kept/a", "kept/b"} {
		p.say(publishOf(packet.Message{Topic: topic, Payload: []byte("x"), QoS: 1, Retain: true}, uint16(i+1)))
	}
	p.say(subscribeTo("kept/#"))
	before, filter := liveHeapBytes(), strings.Repeat("x", 4000)
	for range 2000 {
		p.say(subscribeTo(filter), unsubscribeFrom(filter))
	}
	if grown := liveHeapBytes() - before; grown > 4<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	p.hangUp()
}

func TestGroupsThatComeAndGoDoNotFillTheTable(t *testing.T) {
	t.Parallel()
	m := loneBroker(t)
	p, long := m.puppet(nil, 2, []byte{0}, text("fickle")), strings.Repeat("x", 4000)
	for n := range 4500 {
		filter := fmt.Sprintf("$share/%d/%s", n, long)
		p.say(subscribeTo(filter))
		p.say(unsubscribeFrom(filter))
	}
	if used := m.Brokers[0].Engine.Guests().Table.Usage("queue/").WithTombstones; used > 17<<20 {
		t.Errorf("their cursors take %d bytes", used)
	}
	member := m.device(&device{id: "member", filter: "$share/late/work"})
	m.awaitDevices("another group has a member", func() bool { return member.subscribed })
	p.say(publishOf(packet.Message{Topic: "work", Payload: []byte("job")}, 0))
	m.awaitDevices("that has its job", func() bool { return member.counts()["job"] == 1 })
}

func TestAWillThatWaitsIsDroppedWithItsUser(t *testing.T) {
	t.Parallel()
	m := loneBroker(t)
	b, watcher := m.Brokers[0], m.device(&device{id: "watcher", filter: "gone"})
	m.awaitDevices("the watcher is there", func() bool { return watcher.subscribed })
	for i, name := range []string{"kept", "removed"} {
		user := &auth.User{User: admin.User{Name: name, Role: admin.RoleAdmin}, Token: auth.Hash{byte(i + 1)}}
		b.Do(func() { b.Engine.MergeTokens(auth.Record{Token: user.Token, User: &user.User}) })
		delayed := []byte{5, 0x18, 0, 0, 0, 5}
		m.puppet(user, 0x04, sessionProperties, text(name), delayed, text("gone"), text(name)).hangUp()
	}
	b.Do(func() { b.Engine.RemoveUser("removed") })
	m.Run(10 * time.Second)
	if got := watcher.counts(); len(got) != 1 || got["kept"] != 1 {
		t.Errorf("the wills that fired are %v", got)
	}
}
