package interop

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/test/internal/mqttwire"
)

// churner is a persistent client that keeps moving to another broker.
type churner struct {
	*mqttwire.Client
	s       *mqttScene
	connect packets.Connect
	random  *rand.Rand
}

func (s *mqttScene) churner(id string) *churner {
	c := &churner{s: s, connect: s.lasting(), random: rand.New(rand.NewPCG(uint64(len(id)), uint64(s.version)))}
	c.connect.ClientID += id
	c.Client = s.dial(0).Connect(c.connect)
	return c
}

// mayMove reports whether it has moved. Half the time it leaves the old connection open.
func (c *churner) mayMove() bool {
	if c.random.IntN(12) > 0 {
		return false
	}
	if c.random.IntN(2) == 0 {
		check(c.s, c.Close())
	}
	c.Client = c.s.dial(c.random.IntN(3)).Connect(c.connect)
	c.s.equal("session present", c.Connack.SessionPresent, true)
	return true
}

// publishExactlyOnce keeps a few packet identifiers busy, and uses each again as soon as it may.
func (c *churner) publishExactlyOnce(topic string, payloads []string) {
	var pending []packets.Packet // a PUBLISH or a PUBREL for each identifier in use, oldest first
	send := func(p packets.Packet) {
		pending = append(pending, p)
		c.Send(p)
	}
	next := func(id uint16) {
		if len(payloads) > 0 {
			send(&packets.Publish{Topic: topic, QoS: 2, PacketID: id, Payload: []byte(payloads[0])})
			payloads = payloads[1:]
		}
	}
	answered := func(id uint16) {
		pending = slices.DeleteFunc(pending, func(p packets.Packet) bool { return (&packets.ControlPacket{Content: p}).PacketID() == id })
	}
	for id := range uint16(4) {
		next(id + 1)
	}
	for len(pending) > 0 {
		if c.mayMove() {
			for _, p := range pending {
				if p, ok := p.(*packets.Publish); ok {
					p.Duplicate = true
				}
			}
			c.Send(pending...)
		}
		switch p := mqttwire.Await[packets.Packet](c.Client).(type) {
		case *packets.Pubrec:
			answered(p.PacketID)
			send(&packets.Pubrel{PacketID: p.PacketID})
		case *packets.Pubcomp:
			answered(p.PacketID)
			next(p.PacketID)
		}
	}
}

// receiveExactlyOnce takes a message unless its identifier awaits a PUBREL, as any client does.
func (c *churner) receiveExactlyOnce(unreleased map[uint16]bool, count int) (payloads []string) {
	for len(payloads) < count || len(unreleased) > 0 {
		switch p := mqttwire.Await[packets.Packet](c.Client).(type) {
		case *packets.Publish:
			if !unreleased[p.PacketID] {
				payloads = append(payloads, string(p.Payload))
			}
			if unreleased[p.PacketID] = true; !c.mayMove() {
				c.Send(&packets.Pubrec{PacketID: p.PacketID})
			}
		case *packets.Pubrel:
			if delete(unreleased, p.PacketID); !c.mayMove() {
				c.Send(&packets.Pubcomp{PacketID: p.PacketID})
			}
		}
	}
	return payloads
}

func TestMQTTQoS2IsExactlyOnceWhileBothEndsKeepMoving(t *testing.T) {
	onMesh(t, openMesh, func(s *mqttScene) {
		const rounds, each = 3, 25
		publisher, subscriber, unreleased := s.churner("pub"), s.churner("subscriber"), map[uint16]bool{}
		subscriber.Subscribe(s.topic("a"), 2)
		for round := range rounds {
			sent := numbered(round*each, (round+1)*each)
			publisher.publishExactlyOnce(s.topic("a"), sent)
			got := subscriber.receiveExactlyOnce(unreleased, each)
			s.equal(fmt.Sprint("the messages of round ", round), slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(sent)))
		}
		publisher.publishExactlyOnce(s.topic("a"), []string{"end"})
		s.equal("the last message", subscriber.receiveExactlyOnce(unreleased, 1), []string{"end"})
	}, v311, v5)
}
