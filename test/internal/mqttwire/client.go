// Package mqttwire is an MQTT client for tests that decide on every packet: it
// acknowledges, repeats and pings only when told to. Paho encodes and decodes
// for it, so it shares no code with the gateway.
package mqttwire

import (
	"bufio"
	"errors"
	"net"
	"os"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// The protocol levels.
const (
	V311 byte = 4
	V5   byte = 5
)

// patience bounds every wait. Only a hang should reach it.
const patience = 3 * time.Minute

// Client fails its test on any surprise, so only the test's goroutine may use it.
type Client struct {
	net.Conn
	// Connack is the answer to Connect.
	Connack *packets.Connack
	// LastBody is that of the packet read last. Paho keeps only one of its subscription identifiers.
	LastBody []byte

	t       testing.TB
	version byte
	in      *bufio.Reader
	lastID  uint16
	// skipped holds what arrived while another kind of packet was awaited.
	skipped []packets.Packet
}

// Dial opens a TCP connection, and sends nothing.
func Dial(t testing.TB, addr string, version byte) *Client {
	t.Helper()
	conn, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		t.Fatal(err)
	}
	return Over(t, conn, version)
}

// Over speaks on conn, which it closes when the test ends.
func Over(t testing.TB, conn net.Conn, version byte) *Client {
	t.Cleanup(func() { _ = conn.Close() })
	return &Client{Conn: conn, t: t, version: version, in: bufio.NewReader(conn)}
}

// Send writes the packets at once.
func (c *Client) Send(all ...packets.Packet) {
	c.t.Helper()
	var data []byte
	for _, p := range all {
		data = append(data, c.Encode(p)...)
	}
	c.SendBytes(data)
}

// SendBytes writes anything.
func (c *Client) SendBytes(data []byte) {
	c.t.Helper()
	_ = c.SetWriteDeadline(time.Now().Add(patience)) // the write reports a closed connection
	if _, err := c.Write(data); err != nil {
		c.t.Fatal(err)
	}
}

func (c *Client) read() (packets.Packet, error) {
	_ = c.SetReadDeadline(time.Now().Add(patience)) // the read reports a closed connection
	first, body, err := readFrame(c.in)
	if c.LastBody = body; err != nil {
		return nil, err
	}
	return decode(first, body, c.version)
}

// Await returns the next packet of type P, and keeps those of other types for later.
func Await[P packets.Packet](c *Client) P {
	c.t.Helper()
	for i := 0; ; i++ {
		if i == len(c.skipped) {
			p, err := c.read()
			if err != nil {
				c.t.Fatalf("waiting for a %T, and having got %v: %v", *new(P), c.skipped, err)
			}
			c.skipped = append(c.skipped, p)
		}
		if p, ok := c.skipped[i].(P); ok {
			c.skipped = append(c.skipped[:i], c.skipped[i+1:]...)
			return p
		}
	}
}

// Ping waits for a PINGRESP, and returns how many packets nobody has awaited yet.
func (c *Client) Ping() (unread int) {
	c.t.Helper()
	c.Send(&packets.Pingreq{})
	Await[*packets.Pingresp](c)
	return len(c.skipped)
}

// AwaitClose reads until the server hangs up. It returns the reason in a last
// CONNACK or DISCONNECT, or 0.
func (c *Client) AwaitClose() (reason byte) {
	c.t.Helper()
	for {
		p, err := c.read()
		switch p := p.(type) {
		case *packets.Connack:
			reason = p.ReasonCode
		case *packets.Disconnect:
			reason = p.ReasonCode
		}
		if errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, errUndecodable) {
			c.t.Fatalf("waiting for the server to hang up: %v", err)
		}
		if err != nil {
			_ = c.Close()
			return reason
		}
	}
}

// TryConnect sends a CONNECT, with its name, level and flags filled in, and
// returns the reason code of the answer.
func (c *Client) TryConnect(p packets.Connect) byte {
	c.t.Helper()
	p.ProtocolName, p.ProtocolVersion = "MQTT", c.version
	p.WillFlag, p.UsernameFlag, p.PasswordFlag = p.WillTopic != "", p.Username != "", p.Password != nil
	c.Send(&p)
	c.Connack = Await[*packets.Connack](c)
	return c.Connack.ReasonCode
}

// Connect is TryConnect that must succeed.
func (c *Client) Connect(p packets.Connect) *Client {
	c.t.Helper()
	if c.TryConnect(p) != 0 {
		c.t.Fatalf("the server refused %q: %v", p.ClientID, c.Connack)
	}
	return c
}

// Disconnect says goodbye, and waits until the server has taken it.
func (c *Client) Disconnect() {
	c.t.Helper()
	c.Send(&packets.Disconnect{})
	c.AwaitClose()
}

// NextID returns a packet identifier.
func (c *Client) NextID() uint16 {
	c.lastID = c.lastID%65535 + 1
	return c.lastID
}

// TrySubscribe returns the reason code for each filter.
func (c *Client) TrySubscribe(properties *packets.Properties, filters ...packets.SubOptions) []byte {
	c.t.Helper()
	c.Send(&packets.Subscribe{PacketID: c.NextID(), Properties: properties, Subscriptions: filters})
	return Await[*packets.Suback](c).Reasons
}

// Subscribe must be granted the QoS that it asks for.
func (c *Client) Subscribe(filter string, qos byte) *Client {
	c.t.Helper()
	return c.SubscribeWith(packets.SubOptions{Topic: filter, QoS: qos}, nil)
}

// SubscribeWith is Subscribe with options and properties.
func (c *Client) SubscribeWith(filter packets.SubOptions, properties *packets.Properties) *Client {
	c.t.Helper()
	if got := c.TrySubscribe(properties, filter); len(got) != 1 || got[0] != filter.QoS {
		c.t.Fatalf("subscribing to %q at QoS %d: got %#x", filter.Topic, filter.QoS, got)
	}
	return c
}

// Unsubscribe returns the reason code for each filter, of which 3.1.1 has none.
func (c *Client) Unsubscribe(filters ...string) []byte {
	c.t.Helper()
	c.Send(&packets.Unsubscribe{PacketID: c.NextID(), Topics: filters})
	return Await[*packets.Unsuback](c).Reasons
}

// TryPublish goes through the whole exchange of p's QoS, and returns the reason
// code of the PUBACK or PUBREC.
func (c *Client) TryPublish(p packets.Publish) (reason byte) {
	c.t.Helper()
	p.PacketID = c.NextID()
	c.Send(&p)
	switch p.QoS {
	case 1:
		reason = Await[*packets.Puback](c).ReasonCode
	case 2:
		if reason = Await[*packets.Pubrec](c).ReasonCode; reason < 0x80 {
			c.Send(&packets.Pubrel{PacketID: p.PacketID})
			reason = max(reason, Await[*packets.Pubcomp](c).ReasonCode)
		}
	}
	return reason
}

// PublishWith is TryPublish that must succeed.
func (c *Client) PublishWith(p packets.Publish) {
	c.t.Helper()
	if reason := c.TryPublish(p); reason >= 0x80 {
		c.t.Fatalf("publishing to %q: got reason %#x", p.Topic, reason)
	}
}

// Publish sends each payload in turn.
func (c *Client) Publish(topic string, qos byte, payloads ...string) {
	c.t.Helper()
	for _, payload := range payloads {
		c.PublishWith(packets.Publish{Topic: topic, QoS: qos, Payload: []byte(payload)})
	}
}

// Retain publishes a retained message at QoS 1.
func (c *Client) Retain(topic, payload string) {
	c.t.Helper()
	c.PublishWith(packets.Publish{Topic: topic, QoS: 1, Retain: true, Payload: []byte(payload)})
}

// Peek returns the next message, and leaves it unacknowledged.
func (c *Client) Peek() *packets.Publish {
	c.t.Helper()
	return Await[*packets.Publish](c)
}

// Ack goes through the receiver's part of the exchange for p.
func (c *Client) Ack(p *packets.Publish) {
	c.t.Helper()
	switch p.QoS {
	case 1:
		c.Send(&packets.Puback{PacketID: p.PacketID})
	case 2:
		c.Send(&packets.Pubrec{PacketID: p.PacketID})
		if id := Await[*packets.Pubrel](c).PacketID; id != p.PacketID {
			c.t.Fatalf("got a PUBREL for packet %d, want %d", id, p.PacketID)
		}
		c.Send(&packets.Pubcomp{PacketID: p.PacketID})
	}
}

// Receive returns the next message, acknowledged.
func (c *Client) Receive() *packets.Publish {
	c.t.Helper()
	p := c.Peek()
	c.Ack(p)
	return p
}

// Expect receives exactly these payloads next, and returns the last message.
func (c *Client) Expect(payloads ...string) (last *packets.Publish) {
	c.t.Helper()
	for _, want := range payloads {
		if last = c.Receive(); string(last.Payload) != want {
			c.t.Fatalf("got %.80q on %q, want %.80q", last.Payload, last.Topic, want)
		}
	}
	return last
}
