package interop

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
)

// tool starts mosquitto_pub or mosquitto_sub.
func (s *mqttScene) tool(name string, broker int, args ...string) *program {
	s.Helper()
	host, port, _ := net.SplitHostPort(s.addrs[broker])
	return startProgram(s, name, slices.Concat([]string{"-h", host, "-p", port, "-V", mqttVersions[s.version]}, args)...)
}

// run returns the lines of a tool that must succeed.
func (s *mqttScene) run(name string, broker int, args ...string) []string {
	s.Helper()
	return s.lines(s.tool(name, broker, args...))
}

func (s *mqttScene) lines(p *program) []string {
	s.Helper()
	s.equal("the exit code", p.wait(s), 0)
	return strings.Split(strings.TrimSuffix(p.output.String(), "\n"), "\n")
}

// listen starts mosquitto_sub on the scene's topics, and returns once it has
// printed a retained "ready", and so has subscribed.
func (s *mqttScene) listen(broker int, args ...string) *program {
	s.Helper()
	s.client(0).Retain(s.topic("ready"), "ready")
	s.awaitRetained(s.topic("ready"), "ready")
	p := s.tool("mosquitto_sub", broker, append(args, "-t", s.topic("#"))...)
	eventually(s, "mosquitto_sub to subscribe", func() bool { return strings.Contains(p.output.String(), "ready") })
	return p
}

func TestMQTTMosquittoToolsPublishAndSubscribe(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		sub := s.listen(1, "-q", "2", "-C", "4", "-F", "%t|%q|%r|%p")
		want := []string{s.topic("ready|1|1|ready")}
		for _, qos := range numbered(0, 3) {
			s.run("mosquitto_pub", 0, "-t", s.topic("living room/temp.c"), "-q", qos, "-m", "21.5")
			want = append(want, s.topic("living room/temp.c|"+qos+"|0|21.5"))
		}
		s.equal("the output", slices.Sorted(slices.Values(s.lines(sub))), slices.Sorted(slices.Values(want)))
	}, v311, v5)
}

func TestMQTTMosquittoToolsKeepASessionAndLeaveAWill(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		session := []string{"-c", "-i", s.name, "-q", "1", "-t", s.topic("will")}
		s.run("mosquitto_sub", 1, append(session, "-E")...)
		s.listen(0, "--will-topic", s.topic("will"), "--will-payload", "gone", "--will-qos", "1").kill()
		s.equal("what the session missed", s.run("mosquitto_sub", 2, append(session, "-C", "1")...), []string{"gone"})
	}, v311, v5)
}

func TestMQTTMosquittoToolsLeaveAWillWithProperties(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		watcher := s.client(1).Subscribe(s.topic("will"), 1)
		s.listen(0, "--will-topic", s.topic("will"), "--will-payload", "gone",
			"-D", "will", "content-type", "text/plain", "-D", "will", "response-topic", "re/ply", "-D", "will", "correlation-data", "c",
			"-D", "will", "message-expiry-interval", "1000", "-D", "will", "user-property", "k", "v").kill()
		got := watcher.Expect("gone").Properties
		s.equal("the properties", []any{got.ContentType, got.ResponseTopic, string(got.CorrelationData), *got.MessageExpiry > 800, got.User}, "[text/plain re/ply c true [{k v}]]")
	}, v5)
}

type pahoClient struct {
	*paho.Client
	s *mqttScene
}

func (s *mqttScene) paho(broker int, handle func(*paho.Publish)) pahoClient {
	s.Helper()
	c := paho.NewClient(paho.ClientConfig{
		Conn: s.dial(broker).Conn, PacketTimeout: patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			handle(r.Packet)
			return true, nil
		}},
	})
	_, err := c.Connect(s.Context(), &paho.Connect{CleanStart: true, KeepAlive: 60})
	check(s, err)
	s.Cleanup(func() { _ = c.Disconnect(&paho.Disconnect{}) })
	return pahoClient{c, s}
}

func (c pahoClient) subscribe(filter string, qos byte) {
	c.s.Helper()
	_, err := c.Subscribe(c.s.Context(), &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}},
		Properties:    &paho.SubscribeProperties{SubscriptionIdentifier: new(268435455)},
	})
	check(c.s, err)
}

func TestMQTTPahoRequestsAndRepliesWithEveryProperty(t *testing.T) {
	onBothServers(t, func(s *mqttScene) {
		inbox := make(chan *paho.Publish, 8)
		post := func(p *paho.Publish) { inbox <- p }
		exchange := func(from pahoClient, p *paho.Publish) *paho.Publish {
			_, err := from.Publish(s.Context(), p)
			check(s, err)
			select {
			case got := <-inbox:
				return got
			case <-time.After(patience):
				s.Fatalf("nothing arrived on %s", p.Topic)
				return nil
			}
		}
		asker, service := s.paho(0, post), s.paho(1, post)
		asker.subscribe(s.topic("/re ply.1"), 2)
		service.subscribe(s.topic("ask"), 2)
		older := (&mqttScene{T: s.T, version: v311, name: s.name, addrs: s.addrs}).client(2).Subscribe(s.topic("ask"), 0)
		for qos := range byte(3) {
			sent := &paho.PublishProperties{
				ResponseTopic: s.topic("/re ply.1"), CorrelationData: []byte{0, 0xff, qos}, ContentType: "text/plain", PayloadFormat: new(byte(1)), MessageExpiry: new(uint32(1000)),
				User: paho.UserProperties{{Key: "z", Value: "1"}, {Key: "a b", Value: ""}, {Key: "z", Value: "é"}, {Key: ":qos", Value: "x"}, {Key: "", Value: "nameless"}},
			}
			request := exchange(asker, &paho.Publish{Topic: s.topic("ask"), QoS: qos, Payload: []byte("?"), Properties: sent})
			got := request.Properties
			s.equal("the request",
				[]any{request.QoS, got.ResponseTopic, got.CorrelationData, got.ContentType, *got.PayloadFormat, *got.MessageExpiry > 800, got.User, *got.SubscriptionIdentifier},
				[]any{qos, sent.ResponseTopic, sent.CorrelationData, sent.ContentType, 1, true, sent.User, 268435455})
			reply := exchange(service, &paho.Publish{Topic: got.ResponseTopic, QoS: qos, Properties: &paho.PublishProperties{CorrelationData: got.CorrelationData}})
			s.equal("the reply", []any{reply.Properties.CorrelationData, reply.Properties.MessageExpiry, reply.Properties.User}, []any{sent.CorrelationData, nil, "[]"})
			older.Expect("?")
		}
	}, v5)
}
