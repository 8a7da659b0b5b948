package packet

import "encoding/binary"

// Property is a User Property.
type Property struct{ Key, Value string }

const (
	propPayloadFormat     = 0x01
	propMessageExpiry     = 0x02
	propContentType       = 0x03
	propResponseTopic     = 0x08
	propCorrelation       = 0x09
	propSubscriptionID    = 0x0B
	propSessionExpiry     = 0x11
	propAssignedID        = 0x12
	propAuthMethod        = 0x15
	propAuthData          = 0x16
	propRequestProblem    = 0x17
	propWillDelay         = 0x18
	propRequestResponse   = 0x19
	propServerReference   = 0x1C
	propReasonString      = 0x1F
	propReceiveMaximum    = 0x21
	propTopicAliasMaximum = 0x22
	propTopicAlias        = 0x23
	propUser              = 0x26
	propMaximumPacketSize = 0x27
)

// properties walks a list of properties. Until next returns false, the reader
// sees only the list, so that no value can run past its end.
type properties struct {
	id    byte
	seen  uint64
	after []byte
}

func (r *reader) properties() properties {
	list := r.take(int(r.varint("property length")), "list of properties")
	after := r.rest
	r.rest = list
	return properties{after: after}
}

// next moves to the next property, whose value the caller must read from r.
func (p *properties) next(r *reader) bool {
	if r.more() {
		p.id = r.uint8("property")
		if p.id != propUser && p.has(p.id) {
			r.fail(ProtocolError, "property %#02x is given twice", p.id)
		}
		p.seen |= 1 << p.id
		return r.err == nil
	}
	if r.err == nil {
		r.rest = p.after
	}
	return false
}

func (p *properties) has(id byte) bool { return p.seen&(1<<id) != 0 }

// other takes a property that the decoder has no use for. Only a User Property
// is allowed everywhere.
func (r *reader) other(id byte) {
	if id != propUser {
		r.fail(MalformedPacket, "property %#02x does not belong here", id)
	}
	r.user()
}

func (r *reader) user() Property {
	r.countItem()
	return Property{Key: r.text("name of a user property"), Value: r.text("value of a user property")}
}

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(binary.BigEndian.AppendUint16(dst, uint16(len(field))), field...)
}

func appendTextProperty(dst []byte, id byte, s string) []byte {
	if s == "" {
		return dst
	}
	return appendField(append(dst, id), s)
}

func appendUint16Property(dst []byte, id byte, n uint16) []byte {
	if n == 0 {
		return dst
	}
	return binary.BigEndian.AppendUint16(append(dst, id), n)
}

func appendUint32Property(dst []byte, id byte, n uint32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, id), n)
}

// appendProblem leaves out a Reason String that would make the packet
// malformed: the text of an error may quote anything.
func appendProblem(dst []byte, problem string) []byte {
	if !ValidText(problem) {
		return dst
	}
	return appendTextProperty(dst, propReasonString, problem)
}

// beginLength makes room for the length of what will be appended from start on.
func beginLength(dst []byte) (_ []byte, start int) { return append(dst, 0), len(dst) + 1 }

// endLength fills that length in, counting extra bytes that are still to come.
func endLength(dst []byte, start, extra int) []byte {
	length := len(dst) - start + extra
	if length < 0x80 {
		dst[start-1] = byte(length)
		return dst
	}
	var integer [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(integer[:], uint64(length))
	dst = append(dst, integer[1:n]...)
	copy(dst[start+n-1:], dst[start:])
	copy(dst[start-1:], integer[:n])
	return dst
}
