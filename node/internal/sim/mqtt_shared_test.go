package sim

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

func subscribeAt(filter string, qos byte) []byte {
	return framed(0x82, []byte{0, 1, 0}, text(filter), []byte{qos})
}

// windowOfOne asks for a Receive Maximum of 1.
var windowOfOne = []byte{3, 0x21, 0, 1}

func TestAQoS0JobThatWasNotWrittenGoesToAnotherMember(t *testing.T) {
	t.Parallel()
	const jobs = 20
	for _, gated := range []bool{false, true} {
		m := loneBroker(t)
		slow := m.puppet(nil, 0, sessionProperties, text("slow"))
		slow.say(subscribeAt("$share/g/work", 0))
		other := m.device(&device{id: "other", filter: "$share/g/work"})
		m.awaitDevices("both are members", func() bool { return other.subscribed })
		if slow.stalled = !gated; gated { // behind a SUBACK that waits for the disk
			slow.broker.StallDisk(2 * time.Second)
			slow.say(subscribeTo("more"))
		}
		for n := range jobs {
			slow.say(publishOf(packet.Message{Topic: "work", Payload: fmt.Append(nil, n)}, 0))
		}
		if m.Run(time.Second); len(other.got) == jobs {
			t.Fatal("the slow member was dealt nothing")
		}
		slow.hangUp()
		if m.Run(3 * time.Second); len(other.got) != jobs || len(other.counts()) != jobs {
			t.Errorf("with gated %v, the other got %v", gated, other.counts())
		}
	}
}

func TestReceiveMaximumBoundsWhatAMemberIsDealtOnlyAboveQoS0(t *testing.T) {
	t.Parallel()
	const jobs = 10
	m := loneBroker(t)
	p := m.puppet(nil, 2, windowOfOne, text("narrow"))
	p.say(subscribeAt("$share/g/work", 0))
	job := publishOf(packet.Message{Topic: "work", Payload: []byte("job")}, 0)
	p.stalled = true
	if p.say(bytes.Repeat(job, jobs)); p.queued != jobs*len(job) {
		t.Errorf("one write has %d jobs of %d", p.queued/len(job), jobs)
	}
	p.stalled, p.queued = false, 0
	p.broker.Do(p.parser.Drained)
	p.say(subscribeAt("$share/g/work", 1))
	other := m.device(&device{id: "other", filter: "$share/g/work", qos: 1})
	m.awaitDevices("both are members", func() bool { return other.subscribed })
	for n := range uint16(jobs) {
		p.say(publishOf(packet.Message{Topic: "work", QoS: 1}, n+1))
	}
	if m.Run(time.Second); len(other.got) != jobs-1 {
		t.Errorf("the other got %d jobs, not %d", len(other.got), jobs-1)
	}
}
