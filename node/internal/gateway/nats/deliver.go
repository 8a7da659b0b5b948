package nats

import (
	"strconv"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
)

// copyBytes is the largest payload for which a second copy costs less than a second Send.
const copyBytes = 256

// Take implements gateway.Door.
func (c *conn) Take(d *gateway.Delivery) {
	r := d.Routes[0]
	s := subscriptionOf(r)
	switch {
	case r.Shared(): // it takes even its own with echo off: the group gives the message to nobody else
	case s.until != nil && d.Sequence > s.until[d.Publication]:
		return
	case c.origin != "":
		if origin, _ := wire.Header(d.Headers, wire.HeaderOrigin); string(origin) == c.origin {
			return
		}
	}
	if c.deliver(s, &d.Entry); r.Shared() {
		c.guest.SettleOnceWritten(r, d.Publication, d.Sequence)
	}
}

func (c *conn) deliver(s *subscription, e *wire.Entry) {
	out := &c.server.out
	var block []byte
	if len(e.Headers) > 0 && c.options.Headers {
		out.headers = appendHeadersOut(out.headers[:0], e.Headers)
		block = out.headers
	}
	line := out.line[:0]
	if len(block) > 0 {
		line = append(line, 'H')
	}
	if line = append(line, "MSG "...); s.literal != "" {
		line = append(line, s.literal...)
	} else {
		line = appendSubjectOut(line, e.Subject)
	}
	line = append(append(append(line, ' '), s.id...), ' ')
	if len(e.Headers) > 0 {
		line = appendReplyOut(line, e.Headers)
	}
	if len(block) > 0 {
		line = append(strconv.AppendInt(line, int64(len(block)), 10), ' ')
	}
	line = append(strconv.AppendInt(line, int64(len(block)+len(e.Payload)), 10), '\r', '\n')
	if line = append(line, block...); len(e.Payload) <= copyBytes {
		line = append(append(line, e.Payload...), '\r', '\n')
		c.guest.Send(line, nil)
	} else {
		c.guest.Send(line, e.Payload)
		c.guest.Send(lineEnd, nil)
	}
	out.line = line
	if s.delivered++; s.delivered == s.limit {
		c.end(s)
	}
}
