package test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/test/internal/mqttwire"
)

// startMQTTMesh is startMesh for three brokers with an MQTT port each.
func startMQTTMesh(t *testing.T, flags ...string) []*broker {
	t.Helper()
	var mesh []*broker
	for id := 1; id <= 3; id++ {
		mesh = append(mesh, &broker{id: id, port: freePort(t), statusPort: freePort(t), dataDir: t.TempDir()})
	}
	for _, b := range mesh {
		b.flags = slices.Concat([]string{"--mqtt-port", strconv.Itoa(freePort(t)), "--join", servers(mesh...)}, flags)
	}
	launchAll(t, mesh)
	return mesh
}

func launchAll(t *testing.T, mesh []*broker) {
	t.Helper()
	for _, b := range mesh {
		b.launch(t)
	}
	for _, b := range mesh {
		b.awaitReady(len(mesh) - 1)
	}
}

func (b *broker) mqtt(version byte, connect packets.Connect) *mqttwire.Client {
	b.t.Helper()
	return mqttwire.Dial(b.t, loopback(b.status().MQTTPort), version).Connect(connect)
}

func (b *broker) resumeMQTT(id string) *mqttwire.Client {
	b.t.Helper()
	c := b.mqtt(mqttwire.V311, packets.Connect{ClientID: id})
	if !c.Connack.SessionPresent {
		b.t.Fatalf("broker %d does not know the session %s", b.id, id)
	}
	return c
}

var passingMQTT = packets.Connect{CleanStart: true}

func TestMQTTSessionsOutliveAKilledBroker(t *testing.T) {
	t.Parallel()
	const total = 300
	mesh := startMQTTMesh(t)
	steady := mesh[0].mqtt(mqttwire.V311, packets.Connect{ClientID: "steady"}).Subscribe("readings", 1)
	exact := mesh[0].mqtt(mqttwire.V311, packets.Connect{ClientID: "exact"}).Subscribe("orders", 2)
	sender := mesh[0].mqtt(mqttwire.V311, packets.Connect{ClientID: "sender"})
	publisher, sent := mesh[1].mqtt(mqttwire.V5, passingMQTT), 0
	publish := func(until int) {
		for ; sent < until; sent++ {
			publisher.Send(&packets.Publish{Topic: "readings", QoS: 1, PacketID: publisher.NextID(), Payload: fmt.Append(nil, sent)})
		}
	}

	publish(total / 3)
	next := 0
	for ; next < total/6; next++ {
		steady.Expect(strconv.Itoa(next))
	}
	order := &packets.Publish{Topic: "orders", QoS: 2, PacketID: 7, Payload: []byte("once")}
	sender.Send(order)
	mqttwire.Await[*packets.Pubrec](sender)
	delivered := exact.Peek()
	exact.Send(&packets.Pubrec{PacketID: delivered.PacketID})
	mqttwire.Await[*packets.Pubrel](exact)
	publish(2 * total / 3)
	mesh[0].kill()
	publish(total)

	// What it had acked may come again, but nothing may be skipped.
	for steady = mesh[2].resumeMQTT("steady"); next < total; {
		n, err := strconv.Atoi(string(steady.Receive().Payload))
		if err != nil || n > next {
			t.Fatalf("got reading %d and %v, want %d", n, err, next)
		}
		next = max(next, n+1)
	}

	sender, order.Duplicate = mesh[2].resumeMQTT("sender"), true
	sender.Send(order)
	mqttwire.Await[*packets.Pubrec](sender)
	sender.Send(&packets.Pubrel{PacketID: order.PacketID})
	mqttwire.Await[*packets.Pubcomp](sender)
	sender.Publish("orders", 2, "end")
	exact = mesh[1].resumeMQTT("exact")
	exact.Send(&packets.Pubcomp{PacketID: mqttwire.Await[*packets.Pubrel](exact).PacketID})
	exact.Expect("end")
}

func TestMQTTAWillFiresWhenItsBrokerIsKilledUnlessTheClientReturns(t *testing.T) {
	t.Parallel()
	mesh := startMQTTMesh(t)
	watcher := mesh[1].mqtt(mqttwire.V5, passingMQTT).Subscribe("gone/+", 1)
	willing := func(id string, keepAlive uint16) packets.Connect {
		return packets.Connect{ClientID: id, CleanStart: true, KeepAlive: keepAlive, WillTopic: "gone/" + id, WillMessage: []byte(id), WillQOS: 1}
	}
	// The will that must not fire would be due first.
	mesh[0].mqtt(mqttwire.V311, willing("returns", 4))
	mesh[0].mqtt(mqttwire.V311, willing("lost", 5)).Publish("hello", 1, "")
	killed := time.Now()
	mesh[0].kill()
	mesh[2].mqtt(mqttwire.V311, willing("returns", 0))

	watcher.Expect("lost")
	if waited := time.Since(killed); waited < 7*time.Second {
		t.Errorf("the will fired after %v, before one and a half keep-alives", waited)
	}
	// Each survivor could have fired it.
	for _, b := range mesh[1:] {
		b.mqtt(mqttwire.V5, passingMQTT).Publish("gone/end", 1, "end")
		watcher.Expect("end")
	}
}

func TestMQTTRetainedMessagesSurviveRetentionAndARestartOfAll(t *testing.T) {
	t.Parallel()
	mesh := startMQTTMesh(t, "--config", configFile(t, "retention:\n  bytes: 1MiB\n"))
	mesh[1].mqtt(mqttwire.V311, packets.Connect{ClientID: "keeper"}).Subscribe("later", 1).Disconnect()
	publisher := mesh[0].mqtt(mqttwire.V5, passingMQTT)
	publisher.Retain("state/cleared", "stale")
	publisher.Retain("state/cleared", "")
	publisher.Retain("state/kept", "old")
	publisher.Retain("state/kept", "new")
	publisher.Publish("filler", 1, slices.Repeat([]string{strings.Repeat("x", 128<<10)}, 32)...)
	for _, b := range mesh {
		b.await("drop its oldest messages", func() bool { return b.status().Journal.Bytes < 2<<20 })
	}
	publisher.Retain("state/last", "just acked")
	for _, b := range mesh {
		b.kill()
	}
	launchAll(t, mesh)

	for _, b := range mesh {
		c := b.mqtt(mqttwire.V311, passingMQTT).Subscribe("state/cleared", 1).Subscribe("state/kept", 1)
		if !c.Expect("new").Retain {
			t.Errorf("broker %d sent the message without RETAIN", b.id)
		}
		c.Subscribe("state/last", 1).Expect("just acked")
	}
	mesh[0].mqtt(mqttwire.V5, passingMQTT).Publish("later", 1, "for the session")
	mesh[2].resumeMQTT("keeper").Expect("for the session")
}
