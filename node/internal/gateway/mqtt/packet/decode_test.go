package packet

import (
	"reflect"
	"strings"
	"testing"
)

// field is a string or binary data, with its length.
func field(s string) string { return string([]byte{byte(len(s) >> 8), byte(len(s))}) + s }

// sized puts a length below 128 before the parts, as a list of properties has.
func sized(parts ...string) string {
	s := strings.Join(parts, "")
	return string([]byte{byte(len(s))}) + s
}

func whole(first byte, parts ...string) []byte { return append([]byte{first}, sized(parts...)...) }

func connect(v Version, flags byte, rest ...string) []byte {
	return whole(0x10, field("MQTT"), string([]byte{byte(v), flags, 0, 60}), strings.Join(rest, ""))
}

func decode(p []byte, v Version) (any, *Error) {
	var into interface{ Decode([]byte, Version) *Error }
	switch TypeOf(p) {
	case TypeConnect:
		c := new(Connect)
		return c, c.Decode(p)
	case TypePublish:
		into = new(Publish)
	case TypeSubscribe:
		into = new(Subscribe)
	case TypeUnsubscribe:
		into = new(Unsubscribe)
	case TypeDisconnect:
		into = new(Disconnect)
	default:
		into = new(Ack)
	}
	return into, into.Decode(p, v)
}

var user = "\x26" + field("k") + field("v")

var legal = []struct {
	v      Version
	packet []byte
	want   any
}{
	{V311, connect(V311, 0x02, field("")), &Connect{Version: V311, Clean: true, KeepAlive: 60, ReceiveMaximum: 65535, RequestProblem: true}},
	{V311, connect(V311, 0xF4, field("id"), field("w"), field("\x00"), field("u"), field("\xff")), &Connect{
		Version: V311, ClientID: "id", Username: "u", Password: "\xff", KeepAlive: 60, ReceiveMaximum: 65535, RequestProblem: true,
		Will: &Will{Message: Message{Topic: "w", Payload: []byte{0}, QoS: 2, Retain: true}},
	}},
	{V5, connect(V5, 0x4C,
		sized("\x11\x00\x00\x01\x00", "\x21\x00\x05", "\x27\x00\x00\x02\x00", "\x22\x00\x03", "\x17\x00", "\x19\x01", "\x15", field("m"), "\x16", field("d"), user, user),
		field(""), sized("\x18\x00\x00\x00\x09", "\x03", field("c"), user), field("w"), field("p"), field("token"),
	), &Connect{
		Version: V5, Password: "token", KeepAlive: 60, SessionExpiry: 256, ReceiveMaximum: 5, MaximumPacketSize: 512,
		TopicAliasMaximum: 3, RequestResponse: true, AuthMethod: "m",
		Will: &Will{Delay: 9, Message: Message{Topic: "w", Payload: []byte("p"), QoS: 1, ContentType: "c", User: []Property{{"k", "v"}}}},
	}},
	{V311, whole(0x3B, field("a/b"), "\x01\x02", "\x00hi"), &Publish{Dup: true, ID: 258, Message: Message{Topic: "a/b", QoS: 1, Retain: true, Payload: []byte("\x00hi")}}},
	{V311, []byte("\x30\x84\x00\x00\x01ax"), &Publish{Message: Message{Topic: "a", Payload: []byte("x")}}},
	{V5, whole(0x30, field(""), sized("\x01\x01", "\x02\x00\x00\x00\x00", "\x08", field("r"), "\x09", field(""), "\x23\x00\x07", user, user), "x"), &Publish{
		Alias: 7, Message: Message{Text: true, Expires: true, ResponseTopic: "r", Correlation: []byte{}, User: []Property{{"k", "v"}, {"k", "v"}}, Payload: []byte("x")},
	}},
	{V311, whole(0x62, "\x00\x01"), &Ack{Type: TypePubrel, ID: 1}},
	{V5, whole(0x70, "\x00\x01\x92"), &Ack{Type: TypePubcomp, ID: 1, Reason: PacketIdentifierNotFound}},
	{V5, whole(0x50, "\x00\x01\x87", sized("\x1f", field("no"), user)), &Ack{Type: TypePubrec, ID: 1, Reason: NotAuthorized, Problem: "no"}},
	{V311, whole(0x82, "\x00\x01", field("a#"), "\x02"), &Subscribe{ID: 1, Filters: []Subscription{{Filter: "a#", QoS: 2}}}},
	{V5, whole(0x82, "\x00\x01", sized("\x0b\x80\x01", user), field("a"), "\x2d", field("b"), "\x00"), &Subscribe{
		ID: 1, SubscriptionID: 128, Filters: []Subscription{{"a", 1, true, true, 2}, {Filter: "b"}},
	}},
	{V5, whole(0xA2, "\x00\x01", sized(user), field("a"), field("b")), &Unsubscribe{ID: 1, Filters: []string{"a", "b"}}},
	{V311, whole(0xE0), &Disconnect{}},
	{V5, whole(0xE0, "\x04"), &Disconnect{Reason: DisconnectWithWill}},
	{V5, whole(0xE0, "\x00", sized("\x11\x00\x00\x00\x00", "\x1f", field("bye"))), &Disconnect{SessionExpiry: new(uint32(0)), Problem: "bye"}},
}

func TestDecode(t *testing.T) {
	for _, c := range legal {
		if got, err := decode(c.packet, c.v); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q: got %+v and %v, want %+v", c.packet, got, err, c.want)
		}
	}
}

var illegal = []struct {
	v      Version
	packet []byte
	reason Reason
	cause  string
}{
	{V311, whole(0x10, field("MQIsdp"), "\x03\x02\x00\x00", field("a")), UnsupportedProtocolVersion, "MQTT 3.1 is not"},
	{V311, whole(0x10, field("HTTP"), "\x04"), UnsupportedProtocolVersion, "protocol name"},
	{V311, connect(6, 0x02, field("a")), UnsupportedProtocolVersion, "level 6"},
	{V311, connect(V311, 0x03, field("a")), MalformedPacket, "reserved flag"},
	{V311, connect(V311, 0x1C, field("a"), field("w"), field("")), MalformedPacket, "QoS is 3"},
	{V311, connect(V311, 0x20, field("a")), MalformedPacket, "no will"},
	{V311, connect(V311, 0x40, field("a"), field("p")), MalformedPacket, "needs a user name"},
	{V311, connect(V311, 0x80, field("a")), MalformedPacket, "user name is cut short"},
	{V311, connect(V311, 0x02, field("a"), "x"), MalformedPacket, "follow the last field"},
	{V311, connect(V311, 0x00, field("")), ClientIdentifierNotValid, "needs a client identifier"},
	{V311, connect(V311, 0x04, field("a"), field("w/#"), field("")), TopicNameInvalid, "will's topic"},
	{V5, connect(V5, 0, sized("\x21\x00\x00"), field("a")), ProtocolError, "receive maximum is 0"},
	{V5, connect(V5, 0, sized("\x27\x00\x00\x00\x00"), field("a")), ProtocolError, "packet size is 0"},
	{V5, connect(V5, 0, sized("\x17\x02"), field("a")), ProtocolError, "must be 0 or 1"},
	{V5, connect(V5, 0, sized("\x16", field("d")), field("a")), ProtocolError, "no authentication method"},
	{V5, connect(V5, 4, sized(), field("a"), sized("\x23\x00\x01"), field("w"), field("")), MalformedPacket, "0x23 does not belong"},
	{V311, whole(0x30, field("a\x00")), MalformedPacket, "topic is not UTF-8"},
	{V311, whole(0x30, field("\xed\xa0\x80")), MalformedPacket, "topic is not UTF-8"},
	{V311, whole(0x30, field("")), ProtocolError, "topic is empty"},
	{V311, whole(0x30, field("a/+")), TopicNameInvalid, "wildcard"},
	{V311, whole(0x38, field("a")), ProtocolError, "DUP"},
	{V311, whole(0x32, field("a"), "\x00\x00"), ProtocolError, "identifier is 0"},
	{V311, whole(0x30, "\xff\xffa"), MalformedPacket, "topic is cut short"},
	{V311, []byte("\x30\x09\x00\x01a"), MalformedPacket, "not one whole packet"},
	{V5, []byte("\x30\x84\x00\x00\x01a\x00"), MalformedPacket, "shortest form"},
	{V5, whole(0x30, field("a"), "\x80\x00"), MalformedPacket, "shortest form"},
	{V5, whole(0x30, field("a")), MalformedPacket, "property length"},
	{V5, whole(0x30, field("a"), sized("\x02\x00"), "payload"), MalformedPacket, "expiry interval is cut short"},
	{V5, whole(0x30, field("a"), sized("\x01\x00\x01\x00")), ProtocolError, "twice"},
	{V5, whole(0x30, field("a"), sized("\xff")), MalformedPacket, "does not belong"},
	{V5, whole(0x30, field("a"), sized("\x23\x00\x00")), TopicAliasInvalid, "alias is 0"},
	{V5, whole(0x30, field("a"), sized("\x0b\x01")), ProtocolError, "only a server"},
	{V5, whole(0x30, field("a"), sized("\x08", field("#"))), ProtocolError, "response topic"},
	{V311, whole(0x40, "\x00\x01\x00"), MalformedPacket, "follow the last field"},
	{V5, whole(0x40, "\x00\x01\x92"), ProtocolError, "reason codes"},
	{V5, whole(0x20, "\x00\x00"), ProtocolError, "got CONNACK"},
	{V311, whole(0x82, "\x00\x01"), ProtocolError, "no topic filter"},
	{V311, whole(0x82, "\x00\x01", field("a"), "\x04"), MalformedPacket, "reserved bit"},
	{V5, whole(0x82, "\x00\x01\x00", field("a"), "\x40"), MalformedPacket, "reserved bit"},
	{V5, whole(0x82, "\x00\x01\x00", field("a"), "\x03"), ProtocolError, "QoS is 3"},
	{V5, whole(0x82, "\x00\x01\x00", field("a"), "\x30"), ProtocolError, "retain handling is 3"},
	{V5, whole(0x82, "\x00\x01\x00", field("$share/g/a"), "\x04"), ProtocolError, "No Local"},
	{V5, whole(0x82, "\x00\x01", sized("\x0b\x00"), field("a"), "\x00"), ProtocolError, "subscription identifier is 0"},
	{V5, whole(0xA2, "\x00\x01\x00"), ProtocolError, "no topic filter"},
	{V311, whole(0xE0, "\x00"), MalformedPacket, "follow the last field"},
	{V5, whole(0xE0, "\x01"), ProtocolError, "reason codes"},
}

func TestDecodeRefuses(t *testing.T) {
	for _, c := range illegal {
		if _, err := decode(c.packet, c.v); err == nil || err.Reason != c.reason || !strings.Contains(err.Message, c.cause) {
			t.Errorf("%q: got %#v, want reason %#x and %q", c.packet, err, c.reason, c.cause)
		}
	}
}

func TestARefusedConnectStillNamesItsVersion(t *testing.T) {
	var c Connect
	if err := c.Decode(connect(V5, 0x01)); err == nil || c.Version != V5 {
		t.Errorf("got version %d and %v", c.Version, err)
	}
}

func TestAPacketHasABoundedNumberOfItems(t *testing.T) {
	long := func(s string) []byte { return endLength([]byte("\x00"+s), 1, 0) }
	for _, n := range []int{MaxItems, MaxItems + 1} {
		for first, body := range map[byte]string{
			0x30: field("a") + string(long(strings.Repeat(user, n))),
			0x82: "\x00\x01\x00" + strings.Repeat(field("a")+"\x00", n),
			0xA2: "\x00\x01\x00" + strings.Repeat(field("a"), n),
		} {
			_, err := decode(append([]byte{first}, long(body)...), V5)
			if (err != nil) != (n > MaxItems) || err != nil && err.Reason != PacketTooLarge {
				t.Errorf("%v with %d items: got %#v", Type(first>>4), n, err)
			}
		}
	}
}

func TestSize(t *testing.T) {
	const refused = -1
	for buf, want := range map[string]int{
		"": 0, "\x30": 0, "\x30\x80\x80\x80": 0,
		"\xc0\x00more": 2, "\x30\x7f": 129, "\x30\x80\x01": 131, "\x30\xff\xff\xff\x7f": 268435460,
		"\x00": refused, "\x36": refused, "\x80": refused, "\x11": refused, "\xc0\x01": refused, "\x30\x80\x80\x80\x80": refused,
	} {
		got, err := Size([]byte(buf))
		if err != nil {
			got = refused
		}
		if got != want {
			t.Errorf("%q: got %d and %v, want %d", buf, got, err, want)
		}
	}
}

func TestValidText(t *testing.T) {
	for _, s := range []string{"", " ~", "\u00a0é", "\ufeff\ufffd", "\U0001f600", strings.Repeat("a", 65535)} {
		if !ValidText(s) {
			t.Errorf("%.20q is refused", s)
		}
	}
	for _, s := range []string{"\x00", "\n", "\x7f", "\u009f", "\xc0\x80", "\xe2\x82", "\ufdd0", "\ufdef", "\ufffe", "\U0010ffff", strings.Repeat("a", 65536)} {
		if ValidText(s) {
			t.Errorf("%.20q is taken", s)
		}
	}
}

// FuzzDecode checks that every refusal can be told to a client, and that a
// PUBLISH that is taken can be passed on unchanged.
func FuzzDecode(f *testing.F) {
	for _, c := range legal {
		f.Add(c.packet[0], c.packet[2:], c.v == V5)
	}
	for _, c := range illegal {
		f.Add(c.packet[0], c.packet[2:], c.v == V5)
	}
	f.Fuzz(func(t *testing.T, first byte, body []byte, five bool) {
		if size, err := Size(body); size < 0 || err != nil && size != 0 {
			t.Fatalf("got size %d and %v", size, err)
		}
		v := V311
		if five {
			v = V5
		}
		got, err := decode(endLength(append([]byte{first, 0}, body...), 2, 0), v)
		if err != nil {
			if err.Reason < UnspecifiedError || !ValidText(err.Message) {
				t.Fatalf("got %#v", err)
			}
			return
		}
		if m, ok := got.(*Publish); ok {
			if again, err := decode(append(m.AppendHead(nil, v), m.Payload...), v); err != nil || !reflect.DeepEqual(again, m) {
				t.Fatalf("%+v came back as %+v and %v", m, again, err)
			}
		}
	})
}
