package interop

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/test/internal/mqttwire"
)

func TestMQTTRetainedMessagesAreReplacedAndCleared(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		live := s.client(2).Subscribe(s.topic("a"), 1)
		s.client(0).Retain(s.topic("a"), "first")
		s.equal("RETAIN on a live message", live.Expect("first").Retain, false)
		s.client(1).Retain(s.topic("a"), "second")
		live.Expect("second")
		publisher := s.client(1)
		publisher.Publish(s.topic("a"), 1, "not retained")
		live.Expect("not retained")
		publisher.PublishWith(packets.Publish{Topic: s.topic("a/b c"), Retain: true, Payload: []byte("at QoS 0")})
		s.awaitRetained(s.topic("a"), "second")
		s.awaitRetained(s.topic("a/b c"), "at QoS 0")
		got := s.retained(2, s.topic("a/#"))
		s.equal("retained messages", len(got), 2)
		s.equal("their QoS", []byte{got[s.topic("a")].QoS, got[s.topic("a/b c")].QoS}, []byte{1, 0})

		s.client(0).Retain(s.topic("a"), "")
		live.Expect("")
		s.awaitRetained(s.topic("a"), "")
		s.client(2).Retain(s.topic("a"), "again")
		s.awaitRetained(s.topic("a"), "again")
	}, v311, v5)
}

func TestMQTTRetainOptions(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		publisher, topic := s.client(0), s.topic("a")
		publisher.Retain(topic, "kept")
		s.awaitRetained(topic, "kept")
		for handling, want := range [][]string{{"kept", "kept"}, {"kept"}, {}} {
			c, options := s.client(1), packets.SubOptions{Topic: topic, QoS: 1, RetainHandling: byte(handling)}
			c.SubscribeWith(options, nil).SubscribeWith(options, nil).Subscribe(s.topic("end"), 1).Publish(s.topic("end"), 1, "end")
			c.Expect(append(want, "end")...)
			s.spread(c)
		}
		c := s.client(1).SubscribeWith(packets.SubOptions{Topic: s.topic("b"), QoS: 1, RetainAsPublished: true}, nil)
		publisher.Retain(s.topic("b"), "retained")
		publisher.Publish(s.topic("b"), 1, "plain")
		s.equal("RETAIN as published", []bool{c.Expect("retained").Retain, c.Expect("plain").Retain}, []bool{true, false})
	}, v5)
}

func TestMQTTARetainedMessageKeepsItsPropertiesUntilItExpires(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		publisher := s.client(0)
		for topic, expiry := range map[string]uint32{"long": 1000, "short": 1} {
			publisher.PublishWith(packets.Publish{Topic: s.topic(topic), QoS: 1, Retain: true, Payload: []byte(topic), Properties: &packets.Properties{
				MessageExpiry: &expiry, ContentType: "text/plain", User: []packets.User{{Key: "k", Value: "v"}},
			}})
		}
		s.spread(publisher)
		s.awaitRetained(s.topic("short"), "")
		var got *packets.Properties
		eventually(s, "the expiry to count down", func() bool {
			got = s.client(1).SubscribeWith(subscription(s.topic("+"), 0), identified(7)).Expect("long").Properties
			return *got.MessageExpiry < 1000
		})
		s.equal("the properties", []any{*got.MessageExpiry > 800, got.ContentType, got.User, *got.SubscriptionIdentifier}, "[true text/plain [{k v}] 7]")
	}, v5)
}

func TestMQTTManyRetainedMessagesPassASmallWindow(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		publisher, connect := s.client(0), s.passing()
		for _, n := range numbered(0, 50) {
			publisher.Retain(s.topic(n), n)
		}
		s.spread(publisher)
		connect.Properties = &packets.Properties{ReceiveMaximum: new(uint16(3))}
		c, topics := s.dial(1).Connect(connect).Subscribe(s.topic("#"), 1), map[string]bool{}
		for range 50 {
			p := c.Receive()
			s.equal("the topic and RETAIN", []any{p.Topic, p.Retain}, []any{s.topic(string(p.Payload)), true})
			topics[p.Topic] = true
		}
		s.equal("distinct topics", len(topics), 50)

		// Subscribing again in mid-course brings them all again.
		c.Subscribe(s.topic("+"), 1)
		first := c.Peek()
		c.Subscribe(s.topic("+"), 1).Ack(first)
		for clear(topics); len(topics) < 50; {
			topics[c.Receive().Topic] = true
		}
	}, v5)
}

func TestMQTTRetainedMessagesHaveALimit(t *testing.T) {
	small := func(t testing.TB) *mesh {
		return startMesh(t, false, func(cfg *broker.Config) { cfg.Limits.RetainedBytes = 1 << 20 })
	}
	onMesh(t, small, func(s *mqttScene) {
		c, large := s.client(0), strings.Repeat("x", 600<<10)
		c.Retain("first", large)
		s.equal("the reason", c.TryPublish(packets.Publish{Topic: "second", QoS: 1, Retain: true, Payload: []byte(large)}), 0x97)
		c.Retain("first", large)
		c.Retain("first", "")
		c.Retain("second", large)
	}, v5)
}

func TestMQTTASubscribeThatRacesRetainedPublishesEndsWithTheNewest(t *testing.T) {
	onMesh(t, openMesh, func(s *mqttScene) {
		const rounds, values = 60, 6
		end, newest, last := s.topic("end"), strconv.Itoa(values-1), map[string]string{}
		publisher, subscriber := s.client(0), s.client(1).Subscribe(end, 1)
		for round := range rounds {
			topic := s.topic(fmt.Sprint(round))
			for value := range values {
				publisher.Send(&packets.Publish{Topic: topic, QoS: 1, PacketID: publisher.NextID(), Retain: true, Payload: fmt.Append(nil, value)})
				if value == round%values {
					subscriber.Send(&packets.Subscribe{PacketID: subscriber.NextID(), Subscriptions: []packets.SubOptions{{Topic: topic, QoS: 1}}})
				}
				if round/values%2 == 0 {
					mqttwire.Await[*packets.Puback](publisher)
				}
			}
			for i := 0; round/values%2 == 1 && i < values; i++ {
				mqttwire.Await[*packets.Puback](publisher)
			}
			mqttwire.Await[*packets.Suback](subscriber)
			publisher.Publish(end, 1, "end")
			// An older value may come on the way, but none may come last.
			for last[end] = ""; last[end] != "end" || last[topic] != newest; {
				p := subscriber.Receive()
				last[p.Topic] = string(p.Payload)
			}
		}
		for round := range rounds {
			s.equal(fmt.Sprint("the last value of round ", round), last[s.topic(fmt.Sprint(round))], newest)
		}
	}, v5)
}

func TestMQTTRetainedPublishesThatRaceEachOtherEndTheSameEverywhere(t *testing.T) {
	onMesh(t, openMesh, func(s *mqttScene) {
		publishers := []*mqttwire.Client{s.client(0), s.client(1), s.client(2)}
		watchers := []*mqttwire.Client{s.client(0), s.client(1), s.client(2)}
		for _, c := range watchers {
			c.Subscribe(s.topic("#"), 0)
		}
		for _, n := range numbered(0, 20) {
			for i, c := range publishers {
				c.Send(&packets.Publish{Topic: s.topic("race/" + n), Retain: true, Payload: fmt.Append(nil, i)})
			}
		}
		for _, c := range publishers {
			c.Publish(s.topic("end"), 1, "")
			s.spread(c)
		}
		want := s.retained(0, s.topic("race/+"))
		s.equal("retained topics", len(want), 20)
		for broker, c := range watchers {
			last, kept := map[string]string{}, s.retained(broker, s.topic("race/+"))
			for ends := 0; ends < len(publishers); {
				p := c.Receive()
				if last[p.Topic] = string(p.Payload); p.Topic == s.topic("end") {
					ends++
				}
			}
			for topic, p := range want {
				s.equal("what is retained on "+topic, string(kept[topic].Payload), string(p.Payload))
				for last[topic] != string(p.Payload) { // the winner must be sent again
					again := c.Receive()
					last[again.Topic] = string(again.Payload)
				}
			}
		}
	}, v5)
}
