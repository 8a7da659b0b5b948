package sim

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

// Each line of a script is what one connection of the same persistent session sends.
func FuzzMQTTSessions(f *testing.F) {
	message := func(qos byte, id uint16) []byte {
		return publishOf(packet.Message{Topic: "a/b", Payload: []byte("x"), QoS: qos, Retain: true}, id)
	}
	const newLine = "\xff\xff\xff"
	f.Add(slices.Concat(subscribeTo("a/#"), message(1, 1), []byte(newLine), framed(0x40, []byte{0, 1}), unsubscribeFrom("a/#")))
	f.Add(slices.Concat(framed(0x82, []byte{0, 1, 0}, text("#"), []byte{2}), message(2, 7), framed(0x50, []byte{0, 1}), []byte(newLine),
		framed(0x62, []byte{0, 7}), framed(0x70, []byte{0, 1}), framed(0xe0, []byte{4})))
	f.Add(slices.Concat(subscribeTo("$share/g/a/+"), []byte(newLine), message(0, 0), message(1, 2), framed(0xc0), []byte(newLine)))
	f.Fuzz(func(t *testing.T, script []byte) {
		m := loneBroker(t)
		for _, line := range bytes.SplitN(script, []byte(newLine), 8) {
			p := m.puppet(nil, 0, sessionProperties, text("fuzzed"))
			if p.heard[3] != 0 {
				t.Fatalf("the CONNACK is %q", p.heard)
			}
			for range 4 { // it may pause, and a puppet is not resumed
				p.broker.Do(func() { used, _ := p.parser.Parse(line); line = line[used:] })
				m.Run(200 * time.Millisecond)
			}
		}
		bystander := m.device(&device{id: "bystander", filter: "bystander", qos: 1})
		m.awaitDevices("a bystander has subscribed", func() bool { return bystander.subscribed })
		bystander.publish(packet.Message{Topic: "bystander", Payload: []byte("mine"), QoS: 1})
		m.awaitDevices("it has its own message", func() bool { return bystander.counts()["mine"] > 0 && len(bystander.acked) == 1 })
	})
}
