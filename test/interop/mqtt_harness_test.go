package interop

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/test/internal/mqttwire"
)

const v311, v5 = mqttwire.V311, mqttwire.V5

var mqttVersions = map[byte]string{v311: "311", v5: "5"}

// mqttScene is one run of a scenario: a server, a version, and a name that no
// other run uses for its topics and client ids.
type mqttScene struct {
	*testing.T
	version byte
	name    string
	addrs   [3]string // all the same for Mosquitto
	mesh    *mesh     // nil for Mosquitto
}

// onBothServers runs a scenario against the shared mesh and against Mosquitto.
func onBothServers(t *testing.T, scenario func(*mqttScene), versions ...byte) {
	t.Parallel()
	t.Run("aether", func(t *testing.T) { onMesh(t, openMesh, scenario, versions...) })
	t.Run("mosquitto", func(t *testing.T) {
		t.Parallel()
		addr := startMosquitto(t)
		mqttScene{addrs: [3]string{addr, addr, addr}}.play(t, scenario, versions)
	})
}

func onMesh(t *testing.T, open func(testing.TB) *mesh, scenario func(*mqttScene), versions ...byte) {
	t.Parallel()
	m := open(t)
	mqttScene{mesh: m, addrs: [3]string{m.mqttAddr(0), m.mqttAddr(1), m.mqttAddr(2)}}.play(t, scenario, versions)
}

func (s mqttScene) play(t *testing.T, scenario func(*mqttScene), versions []byte) {
	for _, version := range versions {
		t.Run(mqttVersions[version], func(t *testing.T) {
			t.Parallel()
			scenario(&mqttScene{T: t, version: version, name: "m" + rand.Text()[:8], addrs: s.addrs, mesh: s.mesh})
		})
	}
}

func startMosquitto(t *testing.T) (addr string) {
	needs(t, "mosquitto")
	self, err := user.Current()
	check(t, err)
	port, config := freePort(t), filepath.Join(t.TempDir(), "mosquitto.conf")
	// If it changed its user, it would no longer end with its parent.
	settings := fmt.Sprintf("listener %d 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\nuser %s\n", port, self.Username)
	check(t, os.WriteFile(config, []byte(settings), 0o600))
	startServer(t, port, "mosquitto", "-c", config)
	return loopback(port)
}

func (s *mqttScene) topic(rest string) string { return s.name + "/" + rest }

func (s *mqttScene) dial(broker int) *mqttwire.Client {
	s.Helper()
	return mqttwire.Dial(s, s.addrs[broker], s.version)
}

// client connects with a session that ends with the connection.
func (s *mqttScene) client(broker int) *mqttwire.Client {
	s.Helper()
	return s.dial(broker).Connect(s.passing())
}

func (s *mqttScene) passing() packets.Connect {
	return packets.Connect{ClientID: s.name + rand.Text()[:8], CleanStart: true}
}

// lasting asks for the scene's one persistent session.
func (s *mqttScene) lasting() packets.Connect {
	return packets.Connect{ClientID: s.name, Properties: &packets.Properties{SessionExpiryInterval: new(uint32(3600))}}
}

func (s *mqttScene) resume(broker int, present bool) *mqttwire.Client {
	s.Helper()
	c := s.dial(broker).Connect(s.lasting())
	s.equal("session present", c.Connack.SessionPresent, present)
	return c
}

// equal compares as printed, so that a constant need not have got's type.
func (s *mqttScene) equal(what string, got, want any) {
	s.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		s.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// reason is the code that version 5 gives where 3.1.1 gives another, or none.
func (s *mqttScene) reason(in311, in5 byte) byte {
	if s.version == v5 {
		return in5
	}
	return in311
}

// retained returns what a new subscriber on a broker is sent for the filter.
func (s *mqttScene) retained(broker int, filter string) map[string]*packets.Publish {
	s.Helper()
	c, fence := s.client(broker), "fence/"+rand.Text()
	defer c.Disconnect()
	c.Subscribe(filter, 1).Subscribe(fence, 1).Publish(fence, 1, "")
	found := map[string]*packets.Publish{}
	for p := c.Receive(); p.Topic != fence; p = c.Receive() {
		if p.Retain {
			found[p.Topic] = p
		}
	}
	return found
}

// awaitRetained waits until every broker has the payload for the topic, or none if it is empty.
func (s *mqttScene) awaitRetained(topic, payload string) {
	s.Helper()
	for broker := range s.addrs {
		eventually(s, fmt.Sprintf("broker %d to retain %q on %s", broker, payload, topic), func() bool {
			p := s.retained(broker, topic)[topic]
			return p == nil && payload == "" || p != nil && payload != "" && string(p.Payload) == payload
		})
	}
}

// spread waits until every broker has what the client has published so far. A
// subscription made before then may be sent some of it.
func (s *mqttScene) spread(publisher *mqttwire.Client) {
	s.Helper()
	marker := "marker/" + rand.Text()
	publisher.Retain(marker, "here")
	s.awaitRetained(marker, "here")
}

func numbered(from, to int) (payloads []string) {
	for n := from; n < to; n++ {
		payloads = append(payloads, fmt.Sprint(n))
	}
	return payloads
}

func subscription(filter string, qos byte) packets.SubOptions {
	return packets.SubOptions{Topic: filter, QoS: qos}
}

func identified(id int) *packets.Properties { return &packets.Properties{SubscriptionIdentifier: &id} }
