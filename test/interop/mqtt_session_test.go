package interop

import (
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/test/internal/mqttwire"
)

func TestMQTTASessionResumesOnAnyBrokerWithWhatItMissed(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		publisher := s.client(0)
		publisher.Retain(s.topic("a/kept"), "retained")
		s.awaitRetained(s.topic("a/kept"), "retained")
		c := s.resume(0, false).Subscribe(s.topic("a/#"), 2).Subscribe(s.topic("dropped"), 1)
		c.Expect("retained")
		c.Unsubscribe(s.topic("dropped"))
		for round := range 4 {
			c.Disconnect()
			missed := numbered(10*round, 10*round+5)
			publisher.Publish(s.topic("dropped"), 1, "unwanted")
			publisher.Publish(s.topic("a"), byte(1+round%2), missed...)
			c = s.resume((round+1)%3, true)
			c.Expect(missed...)
			publisher.Publish(s.topic("a/live"), 1, "live")
			c.Expect("live")
		}
	}, v311, v5)
}

func TestMQTTALaterSubscriptionOfASessionGetsNothingEarlier(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		c, publisher := s.resume(1, false).Subscribe(s.topic("a"), 1), s.client(0)
		publisher.Publish(s.topic("a"), 1, "unacked")
		publisher.Publish(s.topic("b"), 1, "too early")
		s.spread(publisher)
		c.Peek()
		c.Subscribe(s.topic("b"), 1).Disconnect()
		publisher.Publish(s.topic("b"), 1, "missed")
		s.resume(2, true).Expect("unacked", "missed")
	}, v311, v5)
}

func TestMQTTACleanStartDiscardsTheSession(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		s.resume(0, false).Subscribe(s.topic("old"), 1).Disconnect()
		publisher := s.client(0)
		publisher.Publish(s.topic("old"), 1, "missed")
		c := s.dial(1).Connect(packets.Connect{ClientID: s.name, CleanStart: true})
		s.equal("session present", c.Connack.SessionPresent, false)
		c.Subscribe(s.topic("new"), 1)
		publisher.Publish(s.topic("old"), 1, "unwanted")
		publisher.Publish(s.topic("new"), 1, "wanted")
		c.Expect("wanted")
		c.Disconnect()
		s.resume(2, false)
	}, v311, v5)
}

func TestMQTTWhatWasNotAckedIsSentAgainWithItsIdentifier(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		c := s.resume(1, false).Subscribe(s.topic("a"), 1)
		s.client(0).Publish(s.topic("a"), 1, "acked", "first", "second")
		c.Expect("acked")
		unacked := []*packets.Publish{c.Peek(), c.Peek()}
		c.Ping()
		check(s, c.Close())
		c = s.resume(2, true)
		for _, before := range unacked {
			again := c.Expect(string(before.Payload))
			s.equal("the identifier and DUP", []any{again.PacketID, again.Duplicate}, []any{before.PacketID, true})
		}
	}, v311, v5)
}

func TestMQTTASecondConnectionTakesOver(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		old, publisher := s.resume(0, false).Subscribe(s.topic("a"), 1), s.client(0)
		for i, broker := range []int{0, 1, 2, 0} {
			c := s.resume(broker, true)
			// Mosquitto 2.0.11 hangs up without a reason.
			if reason := old.AwaitClose(); s.mesh != nil {
				s.equal("the reason", reason, s.reason(0, 0x8E))
			}
			publisher.Publish(s.topic("a"), 1, numbered(i, i+1)...)
			c.Expect(numbered(i, i+1)...)
			c.Ping()
			old = c
		}
	}, v311, v5)
}

func TestMQTTACleanSessionIsTakenOverToo(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		connect := s.passing()
		old := s.dial(0).Connect(connect)
		for _, broker := range []int{1, 2, 2, 0, 1} {
			c := s.dial(broker).Connect(connect)
			old.AwaitClose()
			c.Subscribe(s.topic("a"), 1).Publish(s.topic("b"), 1, "")
			old = c
		}
	}, v311, v5)
}

func TestMQTTAClientWithNoIdentifierIsGivenOne(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		a, b := s.dial(0).Connect(packets.Connect{CleanStart: true}), s.dial(1).Connect(packets.Connect{CleanStart: true})
		a.Subscribe(s.topic("a"), 1)
		b.Publish(s.topic("a"), 1, "both are connected")
		a.Expect("both are connected")
		if s.version == v311 {
			s.equal("the answer to a session with no identifier", s.dial(0).TryConnect(packets.Connect{}), 2)
			return
		}
		connect := s.lasting()
		connect.ClientID, connect.CleanStart = "", true
		c := s.dial(0).Connect(connect)
		c.Disconnect()
		connect.ClientID, connect.CleanStart = c.Connack.Properties.AssignedClientID, false
		s.equal("session present", s.dial(1).Connect(connect).Connack.SessionPresent, true)
	}, v311, v5)
}

func TestMQTTAQoS2PublishIsTakenOnceAcrossAChangeOfBroker(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		subscriber, c := s.client(2).Subscribe(s.topic("a"), 2), s.resume(0, false)
		p := &packets.Publish{Topic: s.topic("a"), QoS: 2, PacketID: 7, Payload: []byte("once")}
		c.Send(p)
		mqttwire.Await[*packets.Pubrec](c)
		p.Duplicate = true
		for _, broker := range []int{0, 1} {
			check(s, c.Close())
			c = s.resume(broker, true)
			c.Send(p)
			s.equal("the PUBREC fails", mqttwire.Await[*packets.Pubrec](c).ReasonCode >= 0x80, false)
		}
		check(s, c.Close())
		c = s.resume(2, true)
		c.Send(&packets.Pubrel{PacketID: 7})
		s.equal("the PUBCOMP's reason", mqttwire.Await[*packets.Pubcomp](c).ReasonCode, 0)
		subscriber.Expect("once")

		// The identifier is free again, even for a message that looks like a repeat.
		check(s, c.Close())
		c = s.resume(1, true)
		p.Payload = []byte("next")
		c.Send(p)
		mqttwire.Await[*packets.Pubrec](c)
		c.Send(&packets.Pubrel{PacketID: 7})
		subscriber.Expect("next")
	}, v311, v5)
}

func TestMQTTAQoS2DeliveryGoesOnWhereItStopped(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		c, publisher := s.resume(1, false).Subscribe(s.topic("a"), 2), s.client(0)
		publisher.Publish(s.topic("a"), 2, "released", "unanswered")
		released, unanswered := c.Peek(), c.Peek()
		c.Send(&packets.Pubrec{PacketID: released.PacketID})
		mqttwire.Await[*packets.Pubrel](c)
		check(s, c.Close())

		c = s.resume(2, true)
		s.equal("the PUBREL's identifier", mqttwire.Await[*packets.Pubrel](c).PacketID, released.PacketID)
		c.Send(&packets.Pubcomp{PacketID: released.PacketID})
		again := c.Expect("unanswered")
		s.equal("the identifier and DUP", []any{again.PacketID, again.Duplicate}, []any{unanswered.PacketID, true})
		publisher.Publish(s.topic("a"), 2, "end")
		c.Expect("end")
	}, v311, v5)
}

// outlast returns once more than the seconds have passed on the server's
// clock, which a delayed will shows.
func (s *mqttScene) outlast(seconds uint32) {
	s.Helper()
	watcher, connect := s.client(0).Subscribe("clock/"+s.name, 0), s.lasting()
	connect.ClientID, connect.WillTopic = s.name+"clock", "clock/"+s.name
	connect.WillProperties = &packets.Properties{WillDelayInterval: new(seconds + 1)}
	check(s, s.dial(0).Connect(connect).Close())
	watcher.Receive()
}

func TestMQTTSessionsAndMessagesExpire(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		brief, shortened, ended := s.lasting(), s.lasting(), s.lasting()
		brief.ClientID, shortened.ClientID, ended.ClientID = s.name+"brief", s.name+"shortened", s.name+"ended"
		brief.Properties.SessionExpiryInterval = new(uint32(1))
		s.dial(0).Connect(brief).Disconnect()
		for expiry, connect := range []packets.Connect{ended, shortened} {
			c := s.dial(0).Connect(connect)
			c.Send(&packets.Disconnect{Properties: &packets.Properties{SessionExpiryInterval: new(uint32(expiry))}})
			c.AwaitClose()
		}
		s.equal("the session that was ended is present", s.dial(1).Connect(ended).Connack.SessionPresent, false)
		s.resume(1, false).Subscribe(s.topic("a"), 1).Disconnect()
		publisher := s.client(0)
		for _, expiry := range []uint32{1, 1000} {
			publisher.PublishWith(packets.Publish{Topic: s.topic("a"), QoS: 1, Properties: &packets.Properties{MessageExpiry: &expiry}})
		}

		s.outlast(2)
		s.equal("the brief session is present", s.dial(1).Connect(brief).Connack.SessionPresent, false)
		s.equal("the shortened session is present", s.dial(2).Connect(shortened).Connack.SessionPresent, false)
		if left := *s.resume(2, true).Receive().Properties.MessageExpiry; left < 800 || left >= 1000 {
			s.Errorf("the first message has %d s left, want a little under 1000", left)
		}
	}, v5)
}

func (s *mqttScene) withWill(connect packets.Connect, payload string) packets.Connect {
	connect.WillTopic, connect.WillMessage, connect.WillQOS = s.topic("will"), []byte(payload), 1
	return connect
}

func TestMQTTAWillFiresUnlessTheClientSaysGoodbye(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		watcher := s.client(1).Subscribe(s.topic("will"), 2)
		s.dial(0).Connect(s.withWill(s.passing(), "polite")).Disconnect()

		connect := s.withWill(s.passing(), "cut off")
		connect.WillRetain = true
		check(s, s.dial(0).Connect(connect).Close())
		s.equal("the QoS", watcher.Expect("cut off").QoS, 1)
		s.awaitRetained(s.topic("will"), "cut off")

		s.dial(0).Connect(s.withWill(s.passing(), "at fault")).SendBytes([]byte{0, 0})
		watcher.Expect("at fault")
		if s.version == v5 {
			s.dial(0).Connect(s.withWill(s.passing(), "asked for")).Send(&packets.Disconnect{ReasonCode: 4})
			watcher.Expect("asked for")
		}
	}, v311, v5)
}

func TestMQTTAWillFiresOnceWhenItsConnectionIsTakenOver(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		watcher := s.client(2).Subscribe(s.topic("will"), 1)
		for _, broker := range []int{0, 1} {
			connect := s.passing()
			old := s.dial(0).Connect(s.withWill(connect, "replaced"))
			c := s.dial(broker).Connect(connect)
			old.AwaitClose()
			watcher.Expect("replaced")
			c.Publish(s.topic("will"), 1, "back")
			watcher.Expect("back")
		}
	}, v311, v5)
}

func TestMQTTASilentClientIsDroppedAndItsWillFires(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		watcher, connect := s.client(1).Subscribe(s.topic("will"), 1), s.withWill(s.passing(), "silent")
		connect.KeepAlive = 1
		began := time.Now()
		reason := s.dial(0).Connect(connect).AwaitClose()
		watcher.Expect("silent")
		if s.mesh != nil {
			s.equal("the reason", reason, s.reason(0, 0x8D))
			s.equal("it had one and a half keep-alives", time.Since(began) >= 1500*time.Millisecond, true)
		}
	}, v311, v5)
}

func TestMQTTAWillWaitsForItsDelay(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		watcher := s.client(2).Subscribe(s.topic("will"), 1)
		delayed := func(id string, delay, expiry uint32) packets.Connect {
			connect := s.withWill(s.lasting(), id)
			connect.ClientID, connect.Properties.SessionExpiryInterval = s.name+id, &expiry
			connect.WillProperties = &packets.Properties{WillDelayInterval: &delay}
			return connect
		}
		check(s, s.dial(0).Connect(delayed("returns", 3, 3600)).Close())
		s.dial(1).Connect(delayed("returns", 3, 3600))

		// The end of the session cuts the delay short.
		check(s, s.dial(0).Connect(delayed("expires", 3600, 1)).Close())
		watcher.Expect("expires")

		began := time.Now()
		check(s, s.dial(0).Connect(delayed("stays away", 3, 3600)).Close())
		watcher.Expect("stays away")
		// Mosquitto counts in whole seconds.
		s.equal("it waited", time.Since(began) >= 2*time.Second, true)
	}, v5)
}
