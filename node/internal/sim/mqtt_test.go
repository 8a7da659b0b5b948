package sim

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/aether/aether/node/internal/gateway/mqtt/packet"
)

func (m mesh) awaitDevices(what string, condition func() bool) {
	m.t.Helper()
	if !m.RunUntil(2*time.Minute, condition) {
		m.t.Fatalf("at %v, still waiting until %s", m.Now(), what)
	}
}

func mqttMesh(t *testing.T, seed uint64) mesh {
	m := newMesh(t, seed, 3, nil)
	m.MaxDelay, m.MaxDiskDelay = time.Millisecond+m.UpTo(15*time.Millisecond), time.Millisecond+m.UpTo(10*time.Millisecond)
	m.Run(time.Second)
	return m
}

// failOneAtATime has brokers fail in turn for a span, and devices drop their connections.
func (m mesh) failOneAtATime(span time.Duration, devices []*device) {
	for end := m.Now() + span; m.Now() < end; {
		b, down := m.any(), m.UpTo(5*time.Second)
		switch m.Random.IntN(6) {
		case 0:
			b.Kill()
			doubtAll(devices)
		case 1:
			b.Crash()
			doubtAll(devices)
		case 2:
			b.Freeze(down)
		default:
			d := devices[m.Random.IntN(len(devices))]
			d.step(d.hangUp)
			m.Run(m.UpTo(300 * time.Millisecond))
			continue
		}
		if m.Run(down); !b.Running() {
			b.Start()
		}
		m.Run(3500 * time.Millisecond)
	}
}

// doubtAll marks the publishes that a broker may have taken to its disk unheard of, as it died.
func doubtAll(devices []*device) {
	for _, d := range devices {
		for _, o := range d.outgoing {
			if o.Dup && !o.released {
				d.doubtful = append(d.doubtful, string(o.Payload))
			}
		}
	}
}

// converse has two persistent devices publish to two others while faults go on, and returns
// those, and what was acked, once they have all of it.
func (m mesh) converse(qos byte, faults func(span time.Duration, devices []*device)) (readers []*device, acked []string) {
	const span, each = 15 * time.Second, 300
	var writers []*device
	for i := range 2 {
		readers = append(readers, m.device(&device{id: fmt.Sprint("reader-", i), persistent: true, filter: "work/#", qos: qos, window: uint16(1 + 30*i)}))
		writers = append(writers, m.device(&device{id: fmt.Sprint("writer-", i), persistent: true}))
	}
	m.awaitDevices("all are there", func() bool {
		return readers[0].subscribed && readers[1].subscribed && writers[0].open && writers[1].open
	})
	for n := range 2 * each {
		m.After(m.UpTo(span), func() {
			writers[n%2].publish(packet.Message{Topic: []string{"work", "work/a b"}[n%3%2], Payload: fmt.Append(nil, n), QoS: qos})
		})
	}
	faults(span, slices.Concat(readers, writers))
	m.awaitDevices("all is acked", func() bool { return len(writers[0].outgoing)+len(writers[1].outgoing) == 0 })
	acked = slices.Concat(writers[0].acked, writers[1].acked)
	m.RunUntil(3*time.Minute, func() bool { return len(readers[0].counts())+len(readers[1].counts()) == 4*each })
	m.Run(5 * time.Second)
	for _, d := range readers {
		if d.sessionsLost > 0 || len(acked) != 2*each {
			m.t.Fatalf("%s lost its session %d times, and %d messages were acked", d.id, d.sessionsLost, len(acked))
		}
	}
	return readers, acked
}

func TestMQTTQoS1MissesNothingThroughAnyFaults(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 20, func(t *testing.T, seed uint64) {
		m := mqttMesh(t, seed)
		readers, acked := m.converse(1, func(span time.Duration, _ []*device) {
			for range 10 {
				m.After(m.UpTo(span), m.fault)
			}
			m.Run(span + 5*time.Second)
		})
		for _, d := range readers {
			counts := d.counts()
			if missed := slices.DeleteFunc(slices.Clone(acked), func(p string) bool { return counts[p] > 0 }); len(missed) > 0 {
				t.Errorf("%s missed %v", d.id, missed)
			}
		}
	})
}

func TestMQTTQoS2IsExactlyOnceWhileBrokersFailInTurn(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 20, func(t *testing.T, seed uint64) {
		m := mqttMesh(t, seed)
		var doubtful []string
		readers, acked := m.converse(2, func(span time.Duration, devices []*device) {
			m.failOneAtATime(span, devices)
			for _, d := range devices {
				doubtful = append(doubtful, d.doubtful...)
			}
		})
		for _, d := range readers {
			counts := d.counts()
			for _, payload := range acked {
				if counts[payload] != 1 && (counts[payload] != 2 || !slices.Contains(doubtful, payload)) {
					t.Fatalf("%s got message %s %d times", d.id, payload, counts[payload])
				}
			}
		}
	})
}

func TestEveryMQTTSubscriberEndsWithTheRetainedValues(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 30, func(t *testing.T, seed uint64) {
		const span = 2 * time.Second
		m := mqttMesh(t, seed)
		var writers, readers []*device
		for i, b := range m.Brokers {
			if writers = append(writers, m.device(&device{id: fmt.Sprint("writer-", i), home: b})); seed%2 == 1 {
				b.SetClock(time.Unix(int64(m.Random.IntN(3))*1e9, 0))
			}
		}
		for n := range 150 {
			message := packet.Message{Topic: fmt.Sprint("state/", n%30), Payload: fmt.Append(nil, n), QoS: 1, Retain: true}
			if n%7 == 0 {
				message.Payload = nil
			}
			m.After(m.UpTo(span), func() { writers[m.Random.IntN(3)].publish(message) })
		}
		for i := range 20 {
			m.After(m.UpTo(span), func() {
				readers = append(readers, m.device(&device{id: fmt.Sprint("reader-", i), filter: "state/+", qos: byte(i % 2), window: uint16(i)}))
			})
		}
		if seed%3 == 0 {
			m.After(m.UpTo(span), func() { m.Split([]Host{m.Brokers[0]}, []Host{m.Brokers[1], m.Brokers[2]}) })
			m.After(span+m.UpTo(2*span), m.Heal)
		}
		m.Run(20 * time.Second)
		last := m.device(&device{id: "last", filter: "#"})
		m.Run(time.Second)
		want := last.values()
		if len(want) < 15 {
			t.Fatalf("a new subscriber gets only %v", want)
		}
		for _, d := range readers {
			for n, got := 0, d.values(); n < 30; n++ {
				if topic := fmt.Sprint("state/", n); got[topic] != want[topic] {
					t.Errorf("%s ends with %q in %s, and a new subscriber gets %q", d.id, got[topic], topic, want[topic])
				}
			}
		}
	})
}

func TestARetainedWillSaysWhetherItsDeviceIsThere(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 20, func(t *testing.T, seed uint64) {
		m := mqttMesh(t, seed)
		watcher, want := m.device(&device{id: "watcher", filter: "status/#", qos: 1, window: 10}), map[string]string{}
		var devices []*device
		for i := range 8 {
			devices = append(devices, m.device(&device{id: fmt.Sprint(i), will: fmt.Sprint("status/", i), persistent: i%2 == 0}))
			want[devices[i].will] = "online"
		}
		m.Run(time.Second)
		for _, d := range devices[:3] {
			want[d.will] = "offline"
			m.After(m.UpTo(15*time.Second), func() { d.kill(m.Random.IntN(2) == 0) })
		}
		m.failOneAtATime(15*time.Second, devices)
		if b := m.any(); seed%2 == 0 { // both sides take the other's devices for gone
			m.Split([]Host{b}, []Host{m.Brokers[(b.Config.Self.BrokerID)%3], m.Brokers[(b.Config.Self.BrokerID+1)%3]})
			m.Run(15 * time.Second)
			m.Heal()
		}
		m.Run(30 * time.Second)
		if got := watcher.values(); !maps.Equal(got, want) {
			t.Errorf("the watcher ends with %v, want %v", got, want)
		}
	})
}

func TestASplitLeavesADeviceWithNoWillOrSessionConnected(t *testing.T) {
	t.Parallel()
	forEachSeed(t, 3, func(t *testing.T, seed uint64) {
		m := mqttMesh(t, seed)
		d := m.device(&device{id: "plain", filter: "a", home: m.Brokers[0]})
		m.awaitDevices("it has subscribed", func() bool { return d.subscribed })
		m.Run(time.Second)
		first := d.conn
		m.Split([]Host{m.Brokers[0]}, []Host{m.Brokers[1], m.Brokers[2]})
		m.Run(20 * time.Second)
		m.Heal()
		if m.Run(30 * time.Second); d.conn != first {
			t.Fatal("it was disconnected")
		}
		m.device(&device{id: "plain", home: m.Brokers[1]})
		m.awaitDevices("another with its id takes over", func() bool { return d.conn != first })
	})
}
