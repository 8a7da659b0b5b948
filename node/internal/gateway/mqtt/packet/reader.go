package packet

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"
)

// MaxItems bounds the user properties and filters of one packet together. Each
// may take two bytes to send, and costs far more than that to act on.
const MaxItems = 8192

// reader takes the fields of a packet in turn. After the first fault it has
// nothing left and yields zeros, so a decoder checks for an error only once.
type reader struct {
	rest   []byte
	of     Type
	padded bool // the remaining length is longer than it needs to be
	items  int
	err    *Error
}

// open starts on the body of p, which must be one whole packet of one of the types.
func open(p []byte, types ...Type) reader {
	header, body, err := measure(p)
	switch {
	case err != nil:
		return reader{err: err}
	case header == 0 || header+body != len(p):
		return reader{err: Errorf(MalformedPacket, "%d bytes are not one whole packet", len(p))}
	case !slices.Contains(types, TypeOf(p)):
		return reader{err: Errorf(ProtocolError, "expected %v, and got %v", types[0], TypeOf(p))}
	}
	return reader{rest: p[header:], of: TypeOf(p), padded: padded(p[1:header])}
}

func (r *reader) fail(reason Reason, format string, args ...any) {
	if r.err == nil {
		r.err = Errorf(reason, r.of.String()+": "+format, args...)
	}
	r.rest = nil
}

func (r *reader) more() bool { return len(r.rest) > 0 }

func (r *reader) countItem() {
	if r.items++; r.items > MaxItems {
		r.fail(PacketTooLarge, "a packet can have %d filters and user properties", MaxItems)
	}
}

func (r *reader) filter() string {
	r.countItem()
	return r.text("topic filter")
}

// finish returns the first fault of a packet whose last field has been read.
func (r *reader) finish(v Version) *Error {
	if r.more() {
		r.fail(MalformedPacket, "%d bytes follow the last field", len(r.rest))
	}
	if r.padded && v == V5 {
		r.fail(MalformedPacket, "the remaining length is not in its shortest form")
	}
	return r.err
}

func (r *reader) take(n int, what string) []byte {
	if n > len(r.rest) {
		r.fail(MalformedPacket, "the %s is cut short", what)
		return nil
	}
	taken := r.rest[:n:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) uint8(what string) byte {
	if b := r.take(1, what); b != nil {
		return b[0]
	}
	return 0
}

func (r *reader) uint16(what string) uint16 {
	if b := r.take(2, what); b != nil {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

func (r *reader) uint32(what string) uint32 {
	if b := r.take(4, what); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (r *reader) varint(what string) uint32 {
	value, n := varint(r.rest)
	if n <= 0 || padded(r.rest[:n]) {
		r.fail(MalformedPacket, "the %s is not a whole variable byte integer in its shortest form", what)
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) flag(what string) bool {
	b := r.uint8(what)
	if b > 1 {
		r.fail(ProtocolError, "the %s is %d, and must be 0 or 1", what, b)
	}
	return b == 1
}

func (r *reader) id() uint16 {
	id := r.uint16("packet identifier")
	if id == 0 {
		r.fail(ProtocolError, "the packet identifier is 0")
	}
	return id
}

func (r *reader) bytes(what string) []byte { return r.take(int(r.uint16(what)), what) }

func (r *reader) binaryString(what string) string {
	b := r.bytes(what)
	return unsafe.String(unsafe.SliceData(b), len(b))
}

func (r *reader) text(what string) string {
	s := r.binaryString(what)
	if !ValidText(s) {
		r.fail(MalformedPacket, "the %s is not UTF-8, or has a control character or a non-character", what)
		return ""
	}
	return s
}

func hasWildcard(topic string) bool {
	return strings.IndexByte(topic, '+') >= 0 || strings.IndexByte(topic, '#') >= 0
}

// topic reads a topic name that no alias can stand for.
func (r *reader) topic(what string, otherwise Reason) string {
	topic := r.text(what)
	if topic == "" || hasWildcard(topic) {
		r.fail(otherwise, "the %s is empty, or has the wildcard + or #", what)
	}
	return topic
}

func (r *reader) reason() Reason {
	reason := Reason(r.uint8("reason code"))
	if !reason.allowedIn(r.of) {
		r.fail(ProtocolError, "%#02x is not one of its reason codes", byte(reason))
	}
	return reason
}
