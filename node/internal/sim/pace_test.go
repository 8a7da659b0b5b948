package sim

import (
	"testing"
	"time"

	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

func TestAFloodIsPacedOnlyWhileAReaderIsFarBehind(t *testing.T) {
	t.Parallel()
	const messages, size = 1500, 32 << 10
	flood := func(readerBytesPerSecond int) (took, modestWait time.Duration, got int) {
		m := newMesh(t, 1, 2, func(c *engine.Config) { c.RetentionBytes, c.Ports.MQTT = 32<<20, 1883 })
		m.MaxDelay, m.MaxDiskDelay, m.BytesPerSecond = 10*time.Microsecond, 10*time.Microsecond, 300<<20
		reader := m.device(&device{id: "reader", filter: "flood", home: m.Brokers[1]})
		flooder, modest := m.device(&device{id: "flooder", home: m.Brokers[0]}), m.device(&device{id: "modest", home: m.Brokers[0]})
		m.awaitDevices("all are there", func() bool { return reader.subscribed && flooder.open && modest.open })
		reader.BytesPerSecond = readerBytesPerSecond
		p, start := packet.Publish{Message: packet.Message{Topic: "flood", Payload: make([]byte, size)}}, m.Now()
		for range messages {
			flooder.conn.Send(p.AppendHead(nil, packet.V5), p.Payload)
		}
		for flooder.publish(packet.Message{Topic: "end", QoS: 1}); len(flooder.acked) == 0; {
			sentAt := m.Now()
			for modest.publish(packet.Message{Topic: "modest", QoS: 1}); len(modest.outgoing) > 0; {
				m.Run(time.Millisecond)
			}
			modestWait = max(modestWait, m.Now()-sentAt)
		}
		took = m.Now() - start
		m.Run(time.Second)
		return took, modestWait, len(reader.got)
	}
	if took, _, got := flood(300 << 20); took > 250*time.Millisecond || got != messages {
		t.Errorf("with a quick reader the flood took %v, and %d messages came", took, got)
	}
	if took, wait, got := flood(45 << 20); took < 500*time.Millisecond || got != messages || wait > 20*time.Millisecond {
		t.Errorf("with a slow reader the flood took %v, %d messages came, and another publisher waited %v", took, got, wait)
	}
}
