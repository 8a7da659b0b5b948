package packet

import "encoding/binary"

const (
	flagRetain = 0b0001
	flagsQoS   = 0b0110
	flagDup    = 0b1000
)

// Message is what a PUBLISH and a will have in common.
type Message struct {
	Topic         string
	Payload       []byte
	QoS           byte
	Retain        bool
	Text          bool   // the sender says that the payload is UTF-8
	Expires       bool   // Expiry is present
	Expiry        uint32 // in seconds
	ContentType   string
	ResponseTopic string
	Correlation   []byte // nil if absent
	User          []Property
}

func (m *Message) readProperty(r *reader, id byte) {
	switch id {
	case propPayloadFormat:
		m.Text = r.flag("payload format indicator")
	case propMessageExpiry:
		m.Expires, m.Expiry = true, r.uint32("message expiry interval")
	case propContentType:
		m.ContentType = r.text("content type")
	case propResponseTopic:
		m.ResponseTopic = r.topic("response topic", ProtocolError)
	case propCorrelation:
		m.Correlation = r.bytes("correlation data")
	case propUser:
		m.User = append(m.User, r.user())
	default:
		r.other(id)
	}
}

// Publish is a PUBLISH. Its Topic may be empty if it has an Alias.
type Publish struct {
	Message
	Dup             bool
	ID              uint16   // 0 at QoS 0
	Alias           uint16   // 0 if absent
	SubscriptionIDs []uint32 // only a server sends these
}

// Decode reads a PUBLISH from a client. It allocates only for user properties.
func (m *Publish) Decode(p []byte, v Version) *Error {
	*m = Publish{}
	r := open(p, TypePublish)
	if r.err != nil {
		return r.err
	}
	m.Dup, m.QoS, m.Retain = p[0]&flagDup != 0, p[0]&flagsQoS>>1, p[0]&flagRetain != 0
	m.Topic = r.text("topic")
	if m.QoS > 0 {
		m.ID = r.id()
	}
	if v == V5 {
		m.readProperties(&r)
	}
	m.Payload = r.take(len(r.rest), "payload")
	switch {
	case m.Dup && m.QoS == 0:
		r.fail(ProtocolError, "DUP is set at QoS 0")
	case m.Topic == "" && m.Alias == 0:
		r.fail(ProtocolError, "the topic is empty")
	case hasWildcard(m.Topic):
		r.fail(TopicNameInvalid, "the topic has the wildcard + or #, which only a filter may have")
	}
	return r.finish(v)
}

func (m *Publish) readProperties(r *reader) {
	for list := r.properties(); list.next(r); {
		switch list.id {
		case propTopicAlias:
			if m.Alias = r.uint16("topic alias"); m.Alias == 0 {
				r.fail(TopicAliasInvalid, "the topic alias is 0")
			}
		case propSubscriptionID:
			r.fail(ProtocolError, "only a server may send a subscription identifier")
		default:
			m.readProperty(r, list.id)
		}
	}
}

// AppendHead appends all of the packet but the bytes of its payload, which the
// caller sends next.
func (m *Publish) AppendHead(dst []byte, v Version) []byte {
	first := TypePublish.firstByte() | m.QoS<<1
	if m.Dup && m.QoS > 0 {
		first |= flagDup
	}
	if m.Retain {
		first |= flagRetain
	}
	dst, body := beginLength(append(dst, first))
	dst = appendField(dst, m.Topic)
	if m.QoS > 0 {
		dst = binary.BigEndian.AppendUint16(dst, m.ID)
	}
	if v == V5 {
		dst = m.appendProperties(dst)
	}
	return endLength(dst, body, len(m.Payload))
}

func (m *Publish) appendProperties(dst []byte) []byte {
	dst, list := beginLength(dst)
	if m.Text {
		dst = append(dst, propPayloadFormat, 1)
	}
	if m.Expires {
		dst = appendUint32Property(dst, propMessageExpiry, m.Expiry)
	}
	dst = appendTextProperty(dst, propContentType, m.ContentType)
	dst = appendTextProperty(dst, propResponseTopic, m.ResponseTopic)
	if m.Correlation != nil {
		dst = appendField(append(dst, propCorrelation), m.Correlation)
	}
	for _, id := range m.SubscriptionIDs {
		dst = binary.AppendUvarint(append(dst, propSubscriptionID), uint64(id))
	}
	dst = appendUint16Property(dst, propTopicAlias, m.Alias)
	for _, user := range m.User {
		dst = appendField(appendField(append(dst, propUser), user.Key), user.Value)
	}
	return endLength(dst, list, 0)
}

// Ack is a PUBACK, PUBREC, PUBREL or PUBCOMP.
type Ack struct {
	Type    Type
	ID      uint16
	Reason  Reason
	Problem string // the Reason String
}

// Decode reads any of the four.
func (a *Ack) Decode(p []byte, v Version) *Error {
	r := open(p, TypePuback, TypePubrec, TypePubrel, TypePubcomp)
	*a = Ack{Type: r.of}
	a.ID = r.id()
	if v == V5 && r.more() {
		a.Reason = r.reason()
	}
	if v == V5 && r.more() {
		for list := r.properties(); list.next(&r); {
			if list.id == propReasonString {
				a.Problem = r.text("reason string")
			} else {
				r.other(list.id)
			}
		}
	}
	return r.finish(v)
}

// Append appends the packet. 3.1.1 has no place for a reason.
func (a *Ack) Append(dst []byte, v Version) []byte {
	dst, body := beginLength(append(dst, a.Type.firstByte()))
	dst = binary.BigEndian.AppendUint16(dst, a.ID)
	if v == V5 && (a.Reason != Success || a.Problem != "") {
		var list int
		dst, list = beginLength(append(dst, byte(a.Reason)))
		dst = endLength(appendProblem(dst, a.Problem), list, 0)
	}
	return endLength(dst, body, 0)
}
