// Package packet reads what an MQTT 3.1.1 or 5 client sends, and writes what a
// server answers. It does no I/O and imports nothing of Aether's.
//
// Each Decode takes one whole packet, as Size measured it. The strings and
// bytes that it yields share the packet's memory: clone what must outlive it.
// Each Append expects strings that pass ValidText.
package packet

import "strconv"

// Version is the protocol level that a CONNECT names. Any other than V5 is
// read and written as V311.
type Version byte

const (
	V311 Version = 4
	V5   Version = 5
)

// Type is the kind of a packet.
type Type byte

const (
	TypeConnect Type = iota + 1
	TypeConnack
	TypePublish
	TypePuback
	TypePubrec
	TypePubrel
	TypePubcomp
	TypeSubscribe
	TypeSuback
	TypeUnsubscribe
	TypeUnsuback
	TypePingreq
	TypePingresp
	TypeDisconnect
	TypeAuth
)

var typeNames = [...]string{
	"", "CONNECT", "CONNACK", "PUBLISH", "PUBACK", "PUBREC", "PUBREL", "PUBCOMP",
	"SUBSCRIBE", "SUBACK", "UNSUBSCRIBE", "UNSUBACK", "PINGREQ", "PINGRESP", "DISCONNECT", "AUTH",
}

func (t Type) String() string {
	if t < TypeConnect || t > TypeAuth {
		return "packet type " + strconv.Itoa(int(t))
	}
	return typeNames[t]
}

// firstByte is how a packet of type t starts. Only PUBLISH has flags that vary.
func (t Type) firstByte() byte {
	if t == TypePubrel || t == TypeSubscribe || t == TypeUnsubscribe {
		return byte(t)<<4 | 2
	}
	return byte(t) << 4
}

// Pingresp is the whole answer to a PINGREQ.
var Pingresp = []byte{TypePingresp.firstByte(), 0}

// TypeOf returns the type of a packet, of which it needs the first byte.
func TypeOf(packet []byte) Type { return Type(packet[0] >> 4) }

// Size returns the whole size of the packet that buf starts with, or 0 while
// its fixed header is incomplete. It refuses a wrong header at the first byte
// that shows it.
func Size(buf []byte) (int, *Error) {
	header, body, err := measure(buf)
	return header + body, err
}

func measure(buf []byte) (header, body int, err *Error) {
	if len(buf) == 0 {
		return 0, 0, nil
	}
	t := TypeOf(buf)
	switch {
	case t == 0:
		return 0, 0, Errorf(MalformedPacket, "packet type 0 is reserved")
	case t == TypePublish && buf[0]&flagsQoS == flagsQoS:
		return 0, 0, Errorf(MalformedPacket, "PUBLISH: the QoS is 3, and must be 0, 1 or 2")
	case t != TypePublish && buf[0] != t.firstByte():
		return 0, 0, Errorf(MalformedPacket, "%v: the flags are %04b, and must be %04b", t, buf[0]&0xf, t.firstByte()&0xf)
	}
	length, n := varint(buf[1:])
	switch {
	case n == 0:
		return 0, 0, nil
	case n < 0:
		return 0, 0, Errorf(MalformedPacket, "%v: the remaining length takes more than %d bytes", t, maxVarintBytes)
	case length != 0 && (t == TypePingreq || t == TypePingresp):
		return 0, 0, Errorf(MalformedPacket, "%v: the remaining length is %d, and must be 0", t, length)
	}
	return 1 + n, int(length), nil
}

const maxVarintBytes = 4

// varint reads a Variable Byte Integer of n bytes. n is 0 if b ends first, and
// negative if the integer is too long.
func varint(b []byte) (value uint32, n int) {
	for i := range maxVarintBytes {
		if i == len(b) {
			return 0, 0
		}
		value |= uint32(b[i]&0x7f) << (7 * i)
		if b[i] < 0x80 {
			return value, i + 1
		}
	}
	return 0, -1
}

// padded reports whether a Variable Byte Integer is longer than its value
// needs, which only version 5 forbids.
func padded(integer []byte) bool { return len(integer) > 1 && integer[len(integer)-1] == 0 }
