package sim

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/internal/engine"
)

func forgetful(c *engine.Config) { c.RetentionAge, c.ForgetAfter = 16*time.Second, 160*time.Second }

func TestAPublisherIsWitnessToALostTail(t *testing.T) {
	m := newMesh(t, 1, 2, nil)
	r := m.reader(everything(wire.FromStart), m.Brokers[1])
	w := m.writer(wire.Accepted, time.Minute, 1, m.Brokers[0])
	m.Cut(m.Brokers[0], m.Brokers[1])
	m.Run(4 * time.Second)
	w.publish(10)
	m.Run(time.Second)
	m.Brokers[0].Kill()
	if r.awaitAll(10); r.lost != 10 {
		t.Errorf("gaps: %+v", r.gaps)
	}
}

func TestRetentionIsNotMistakenForLossOnceEveryWitnessIsReplaced(t *testing.T) {
	m := newMesh(t, 1, 3, func(c *engine.Config) { inMemory(c); c.RetentionAge = 16 * time.Second })
	w := m.writer(wire.LevelDefault, 10*time.Second, 1, m.Brokers[0])
	w.publish(10)
	w.Kill()
	m.await("retention", time.Minute, m.everyBroker(func(s admin.Status) bool { return s.SeenMessageIDs == 0 }))
	unconcerned := m.reader(wire.Subscribe{Interest: wire.Interest{Filter: "other.>", High: 255}}, m.Brokers[0])
	for i := range 4 {
		m.Brokers[i%3].Kill()
		m.Brokers[i%3].Start()
		m.Run(35 * time.Second)
	}
	unconcerned.awaitWhole(0)
	r := m.reader(everything(wire.FromStart), m.Brokers[0])
	if r.awaitAll(10); r.gaps[0].Reason != wire.GapRetention {
		t.Errorf("gaps: %+v", r.gaps)
	}
}

func TestMovingBetweenBrokersThatForgetAtDifferentTimesInventsNoGap(t *testing.T) {
	m := newMesh(t, 1, 2, forgetful)
	m.Run(5 * time.Second)
	m.AddBroker(forgetful)
	r := m.reader(everything(wire.FromNow), m.Brokers[0])
	w := m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0])
	w.publish(10)
	w.Kill()
	for i := range 120 {
		m.Run(2 * time.Second)
		r.Do(func() { r.Session.Move(m.Brokers[i%2*2].Address()) })
	}
	r.awaitWhole(10)
}

func TestAReaderThatSleptPastForgettingHearsOfItThroughAFailover(t *testing.T) {
	for name, sleep := range map[string]func(*reader){
		"its application": func(r *reader) { r.paused = true },
		"its process":     func(r *reader) { r.Freeze(200 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			m := newMesh(t, 1, 3, forgetful)
			r := m.reader(everything(wire.FromNow), m.Brokers[1])
			sleep(r)
			w := m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0])
			w.bytes = 1000
			w.publish(6000)
			w.Kill()
			m.Run(195 * time.Second)
			m.Brokers[1].Kill()
			m.Run(time.Second)
			r.paused = false
			m.await("a gap of unknown size", 15*time.Second, func() bool { return len(r.gaps) == 1 && r.gaps[0].Reason == wire.GapExpired })
		})
	}
}

func TestAPeerThatHasDroppedAMessageIsNoCopyForADrain(t *testing.T) {
	m := newMesh(t, 1, 3, func(c *engine.Config) {
		if c.Self.BrokerID == 3 {
			c.RetentionAge = 16 * time.Second
		}
	})
	m.Brokers[1].Kill()
	m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0]).publish(10)
	m.Run(time.Minute)
	drained := func() bool { return m.Brokers[0].Engine.Health().Status == "drained" }
	if m.Brokers[0].Do(m.Brokers[0].Engine.Drain); m.RunUntil(10*time.Second, drained) {
		t.Fatal("it is drained, and holds the only copy")
	}
	m.Brokers[1].Start()
	m.await("the drain", 5*time.Second, drained)
}

func TestAStartTimeWaitsUntilTheBrokerHasCaughtUp(t *testing.T) {
	m := newMesh(t, 1, 2, nil)
	w := m.writer(wire.Durable, time.Minute, 1, m.Brokers[0])
	w.bytes = 1000
	w.publish(5000)
	m.Run(time.Second)
	since := everything(wire.FromTime)
	since.Time = m.Brokers[0].Wall().UnixNano()
	w.publish(10)
	m.reader(since, m.AddBroker(nil)).expect(5001, 5010, nil)
}

func TestAPublisherThatRetentionHasOvertakenIsToldAndGoesOn(t *testing.T) {
	m := newMesh(t, 1, 2, func(c *engine.Config) { c.RetentionBytes = 1 << 20 })
	w := m.writer(wire.Durable, time.Hour, 1, m.Brokers[0])
	w.bytes = 1000
	m.Cut(m.Brokers[0], m.Brokers[1])
	m.Run(4 * time.Second)
	w.sendOver(3000, time.Second)
	m.Run(2 * time.Second)
	// The first messages are gone from their only broker. Other traffic then takes
	// the second broker's floor past them too.
	m.Heal()
	m.Run(10 * time.Second)
	other := m.writer(wire.Durable, time.Minute, 1, m.Brokers[1])
	other.bytes = 1000
	for range 30 {
		other.publish(100)
	}
	m.await("an outcome for each message", 5*time.Second, func() bool { return w.acked+w.failed == 3000 })
	if w.failed == 0 || !strings.Contains(w.failure.Error(), "retention passed") {
		t.Fatalf("%d messages failed: %v", w.failed, w.failure)
	}
	w.acked, w.failed, w.sent = 0, 0, 0
	w.publish(1)
}

func TestRetentionIsNotMistakenForLossAfterPowerFailsOnTheLastWitness(t *testing.T) {
	m := newMesh(t, 1, 2, func(c *engine.Config) { c.RetentionBytes = 256 << 10 })
	w := m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0])
	w.bytes = 1000
	for range 40 {
		w.publish(10)
	}
	w.Kill()
	m.Brokers[0].Config.RetentionBytes, m.Brokers[0].Config.ScrubInterval = 1<<30, 0
	m.Brokers[0].Kill()
	m.Brokers[0].Wipe()
	m.Brokers[0].Start()
	m.Run(5 * time.Second)
	m.Brokers[1].Kill()
	m.Brokers[0].LosePower()
	m.Brokers[0].Start()
	r := m.reader(everything(wire.FromStart), m.Brokers[0])
	if r.awaitAll(400); len(r.gaps) != 1 || r.gaps[0].Reason != wire.GapRetention {
		t.Errorf("gaps: %+v", r.gaps)
	}
}

func TestRetentionDeletesNothingThatItCouldNotRecord(t *testing.T) {
	m := newMesh(t, 1, 1, func(c *engine.Config) { c.Joins, c.RetentionAge = false, 16*time.Second })
	b, w := m.Brokers[0], m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0])
	w.publish(10)
	m.Run(5 * time.Second)
	b.Journal.Fail(nil, syscall.EIO)
	m.await("retention", time.Minute, m.everyBroker(func(s admin.Status) bool { return s.SeenMessageIDs == 0 }))
	m.Run(time.Second)
	b.Kill()
	b.Journal.Fail(nil, nil)
	b.Start()
	m.Run(20 * time.Second)
	r := m.reader(everything(wire.FromStart), b)
	if r.awaitAll(10); r.gaps[0].Reason != wire.GapRetention {
		t.Errorf("gaps: %+v", r.gaps)
	}
}

func TestAPublisherThatSleptPastForgettingInventsNoGap(t *testing.T) {
	for name, atOnce := range map[string]bool{"it publishes as it wakes": true, "it only reconnects": false} {
		t.Run(name, func(t *testing.T) {
			m := newMesh(t, 1, 2, forgetful)
			r := m.reader(everything(wire.FromNow), m.Brokers[1])
			w := m.writer(wire.Durable, 10*time.Second, 1, m.Brokers[0])
			w.publish(10)
			m.Run(time.Second)
			if w.Freeze(200 * time.Second); atOnce {
				w.send(1)
			}
			m.Run(240 * time.Second)
			w.publish(1)
			r.awaitWhole(w.sent)
		})
	}
}
