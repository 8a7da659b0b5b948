package packet

import (
	"encoding/binary"
	"strings"
)

const (
	optionsQoS              = 0x03
	optionNoLocal           = 0x04
	optionRetainAsPublished = 0x08
	optionsRetainHandling   = 0x30
	optionsReserved         = 0xC0
)

// Subscription is one filter of a SUBSCRIBE, whose syntax is not judged here.
type Subscription struct {
	Filter            string
	QoS               byte
	NoLocal           bool
	RetainAsPublished bool
	RetainHandling    byte // send what is retained: 0 always, 1 if the subscription is new, 2 never
}

// Subscribe is a SUBSCRIBE.
type Subscribe struct {
	ID             uint16
	SubscriptionID uint32 // 0 if absent
	Filters        []Subscription
}

// Decode reads a SUBSCRIBE.
func (s *Subscribe) Decode(p []byte, v Version) *Error {
	r := open(p, TypeSubscribe)
	*s = Subscribe{ID: r.id()}
	if v == V5 {
		for list := r.properties(); list.next(&r); {
			if list.id != propSubscriptionID {
				r.other(list.id)
			} else if s.SubscriptionID = r.varint("subscription identifier"); s.SubscriptionID == 0 {
				r.fail(ProtocolError, "the subscription identifier is 0")
			}
		}
	}
	if !r.more() {
		r.fail(ProtocolError, "there is no topic filter")
	}
	for r.more() {
		s.Filters = append(s.Filters, readSubscription(&r, v))
	}
	return r.finish(v)
}

func readSubscription(r *reader, v Version) Subscription {
	filter, options := r.filter(), r.uint8("byte of subscription options")
	s := Subscription{
		Filter:            filter,
		QoS:               options & optionsQoS,
		NoLocal:           options&optionNoLocal != 0,
		RetainAsPublished: options&optionRetainAsPublished != 0,
		RetainHandling:    options & optionsRetainHandling >> 4,
	}
	switch {
	case options&optionsReserved != 0 || v != V5 && options > optionsQoS:
		r.fail(MalformedPacket, "a reserved bit of the subscription options is set")
	case s.QoS == 3:
		r.fail(ProtocolError, "the QoS is 3, and must be 0, 1 or 2")
	case s.RetainHandling == 3:
		r.fail(ProtocolError, "the retain handling is 3, and must be 0, 1 or 2")
	case s.NoLocal && strings.HasPrefix(filter, "$share/"):
		r.fail(ProtocolError, "a shared subscription cannot have No Local")
	}
	return s
}

// Unsubscribe is an UNSUBSCRIBE.
type Unsubscribe struct {
	ID      uint16
	Filters []string
}

// Decode reads an UNSUBSCRIBE.
func (u *Unsubscribe) Decode(p []byte, v Version) *Error {
	r := open(p, TypeUnsubscribe)
	*u = Unsubscribe{ID: r.id()}
	if v == V5 {
		for list := r.properties(); list.next(&r); {
			r.other(list.id)
		}
	}
	if !r.more() {
		r.fail(ProtocolError, "there is no topic filter")
	}
	for r.more() {
		u.Filters = append(u.Filters, r.filter())
	}
	return r.finish(v)
}

// Suback is a SUBACK or an UNSUBACK, with a reason for each filter.
type Suback struct {
	Type    Type
	ID      uint16
	Reasons []Reason
	Problem string // the Reason String
}

// Append appends the packet. In 3.1.1 every failure is 0x80, and an UNSUBACK
// has no reasons.
func (s *Suback) Append(dst []byte, v Version) []byte {
	dst, body := beginLength(append(dst, s.Type.firstByte()))
	dst = binary.BigEndian.AppendUint16(dst, s.ID)
	if v == V5 {
		var list int
		dst, list = beginLength(dst)
		dst = endLength(appendProblem(dst, s.Problem), list, 0)
	}
	for _, reason := range s.Reasons {
		if v == V5 {
			dst = append(dst, byte(reason))
		} else if s.Type == TypeSuback {
			dst = append(dst, byte(min(reason, UnspecifiedError)))
		}
	}
	return endLength(dst, body, 0)
}
