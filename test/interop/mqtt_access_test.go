package interop

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/test/internal/mqttwire"
)

// login adds a user who has the scene's topics, but for those under "secret",
// and returns a CONNECT with its token.
func (s *mqttScene) login(suffix string) packets.Connect {
	s.Helper()
	all, secret := []string{s.name + ".>"}, []string{s.name + ".secret.>"}
	connect := s.lasting()
	connect.Username = strings.ToLower(s.name) + suffix
	connect.Password = []byte(s.mesh.addUser(s, admin.User{
		Name: connect.Username, Role: admin.RoleClient, Publish: all, Subscribe: all, DenyPublish: secret, DenySubscribe: secret,
	}))
	return connect
}

func (s *mqttScene) dialTLS(broker int) *mqttwire.Client {
	s.Helper()
	return mqttwire.Over(s, tls.Client(s.dial(broker).Conn, s.mesh.tls()), s.version)
}

func TestMQTTOverTLSWithATokenForAPassword(t *testing.T) {
	onMesh(t, keyedMesh, func(s *mqttScene) {
		connect := s.login("")
		subscriber := s.dialTLS(1).Connect(connect).Subscribe(s.topic("a"), 1)
		s.run("mosquitto_pub", 0, "--cafile", s.mesh.caFile, "-u", connect.Username, "-P", string(connect.Password), "-t", s.topic("a"), "-q", "1", "-m", "secured")
		subscriber.Expect("secured")

		for _, password := range [][]byte{nil, []byte("wrong")} {
			connect.Password = password
			c := s.dialTLS(1)
			s.equal("the answer to the password "+string(password), c.TryConnect(connect), s.reason(5, 0x87))
			c.AwaitClose()
		}
		s.equal("packets for the client whose identifier was tried", subscriber.Ping(), 0)
	}, v311, v5)
}

func TestMQTTClientIdentifiersArePerUser(t *testing.T) {
	onMesh(t, keyedMesh, func(s *mqttScene) {
		first := s.dial(0).Connect(s.login("a")).Subscribe(s.topic("a"), 1)
		second := s.dial(0).Connect(s.login("b"))
		s.equal("session present", second.Connack.SessionPresent, false)
		second.Publish(s.topic("a"), 1, "both are connected")
		first.Expect("both are connected")
	}, v5)
}

func TestMQTTPermissionsHold(t *testing.T) {
	onMesh(t, keyedMesh, func(s *mqttScene) {
		boss := s.passing()
		boss.Username = strings.ToLower(s.name) + "boss"
		boss.Password = []byte(s.mesh.addUser(s, admin.User{Name: boss.Username, Role: admin.RoleAdmin}))
		owner := s.dial(1).Connect(boss)
		owner.Retain(s.topic("secret/kept"), "hidden")

		connect := s.login("")
		c := s.dial(1).Connect(connect)
		denied := s.reason(0x80, 0x87)
		s.equal("the reasons", c.TrySubscribe(nil,
			subscription("elsewhere", 1), subscription(s.topic("secret/a"), 1), subscription("$share/g/"+s.topic("#"), 1), subscription(s.topic("#"), 1),
		), []byte{denied, denied, denied, 1})
		owner.Publish(s.topic("secret/a"), 1, "hidden")
		owner.Publish(s.name, 1, "the parent of what it may read")
		owner.Publish(s.topic("open"), 1, "shown")
		c.Expect("shown")

		owner.Subscribe(s.topic("secret/mine"), 1).Subscribe(s.topic("end"), 1)
		if s.version == v5 {
			for qos := byte(1); qos <= 2; qos++ {
				s.equal("the reason", c.TryPublish(packets.Publish{Topic: s.topic("secret/mine"), QoS: qos, Retain: true, Payload: []byte("x")}), 0x87)
			}
		}
		c.Send(&packets.Publish{Topic: s.topic("secret/mine"), QoS: 1, PacketID: 99})
		if s.version == v311 {
			c.AwaitClose()
		}
		withWill := connect
		withWill.WillTopic = s.topic("secret/mine")
		s.equal("the answer to a forbidden will", s.dial(1).TryConnect(withWill), s.reason(5, 0x87))
		s.dial(1).Connect(connect).Publish(s.topic("end"), 1, "end")
		owner.Expect("end")
	}, v311, v5)
}

func TestMQTTARemovedUserIsDisconnected(t *testing.T) {
	onMesh(t, keyedMesh, func(s *mqttScene) {
		connect := s.login("")
		c := s.dial(1).Connect(connect)
		check(s, s.mesh.admin(s, 0).RemoveUser(s.Context(), connect.Username))
		s.equal("the reason", c.AwaitClose(), 0x87)
		s.equal("a new one is refused", s.dial(1).TryConnect(connect) >= 0x80, true)
	}, v5)
}

func (s *mqttScene) dialWebSocket(url string, opts websocket.DialOptions) *mqttwire.Client {
	s.Helper()
	opts.Subprotocols = []string{"mqtt"}
	socket, _, err := websocket.Dial(s.Context(), url, &opts) //nolint:bodyclose // the socket owns the body
	check(s, err)
	s.equal("the subprotocol", socket.Subprotocol(), "mqtt")
	s.Cleanup(func() { _ = socket.CloseNow() })
	return mqttwire.Over(s, websocket.NetConn(s.Context(), socket, websocket.MessageBinary), s.version)
}

func TestMQTTOverWebSocket(t *testing.T) {
	onMesh(t, openMesh, func(s *mqttScene) {
		c := s.dialWebSocket("ws://"+s.mesh.brokers[0].StatusAddr()+"/mqtt", websocket.DialOptions{})
		c.Connect(s.withWill(s.passing(), "gone")).Subscribe(s.topic("down"), 1)
		other, large := s.client(1).Subscribe(s.topic("up"), 1).Subscribe(s.topic("will"), 1), strings.Repeat("x", 200_000)
		other.Publish(s.topic("down"), 1, large)
		c.Expect(large)
		c.Publish(s.topic("up"), 1, large)
		// A frame may hold any part of any number of packets.
		small := c.Encode(&packets.Publish{Topic: s.topic("up"), Payload: []byte("framed")})
		for frame := range slices.Chunk(slices.Repeat(small, 3), 2*len(small)-3) {
			c.SendBytes(frame)
		}
		other.Expect(large, "framed", "framed", "framed")
		_ = c.Close() // the server need not answer in kind
		other.Expect("gone")
	}, v311, v5)
}

func TestMQTTOverSecureWebSocketNeedsAToken(t *testing.T) {
	onMesh(t, keyedMesh, func(s *mqttScene) {
		url := "wss://" + s.mesh.brokers[0].StatusAddr() + "/mqtt"
		opts := websocket.DialOptions{HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: s.mesh.tls()}}}
		s.equal("a client with no token is refused", s.dialWebSocket(url, opts).TryConnect(s.passing()) >= 0x80, true)
		c := s.dialWebSocket(url, opts).Connect(s.login("")).Subscribe(s.topic("a"), 1)
		c.Publish(s.topic("a"), 1, "secured")
		c.Expect("secured")
	}, v5)
}

func TestMQTTAnotherSitesPageCannotUseAMeshWithNoKey(t *testing.T) {
	t.Parallel()
	socket, answer, err := websocket.Dial(t.Context(), "ws://"+openMesh(t).brokers[0].StatusAddr()+"/mqtt", &websocket.DialOptions{ //nolint:bodyclose // Dial has closed it
		Subprotocols: []string{"mqtt"}, HTTPHeader: http.Header{"Origin": {"https://elsewhere.example"}},
	})
	if err == nil {
		_ = socket.CloseNow()
	}
	if answer == nil || answer.StatusCode != http.StatusForbidden {
		t.Errorf("got %v, want status 403", err)
	}
}

func TestMQTTAnotherSitesPageNeedsATokenWhereverItsBrowserIs(t *testing.T) {
	exempt := func(t testing.TB) *mesh {
		return startMesh(t, true, func(c *broker.Config) { c.Trust.NoLoginFrom = []string{"127.0.0.1"} })
	}
	onMesh(t, exempt, func(s *mqttScene) {
		url := "ws://" + s.mesh.brokers[0].StatusAddr() + "/mqtt"
		page := websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"https://elsewhere.example"}}}
		s.dialWebSocket(url, websocket.DialOptions{}).Connect(s.passing())
		s.equal("the page is refused with no token", s.dialWebSocket(url, page).TryConnect(s.passing()), byte(0x87))
		s.dialWebSocket(url, page).Connect(s.login(""))
	}, v5)
}
