package wire

import (
	"github.com/aether/aether/node/internal/codec"
	"github.com/aether/aether/node/internal/subject"
)

// Limits are a broker's bounds on one message. Clients learn them in the
// handshake, and so refuse a message before it can spoil a batch.
type Limits struct {
	MessageBytes int
	HeaderBytes  int
	Subject      subject.Limits
}

// DefaultLimits are those of a broker that was given none.
var DefaultLimits = Limits{MessageBytes: 8 << 20, HeaderBytes: 64 << 10, Subject: subject.DefaultLimits}

// FrameBytes is the largest frame that a client may send: a full message with
// its framing, or a cursor of some 300,000 publications.
func (l *Limits) FrameBytes() int {
	return max(l.MessageBytes+l.HeaderBytes+l.Subject.Bytes+SharedBytes, 8<<20)
}

// CheckSubject says why clients may not publish to s, if so.
func (l *Limits) CheckSubject(s string) *Error {
	if err := subject.Validate(s, l.Subject); err != nil {
		return Errorf(CodeBadSubject, "%v", err)
	}
	if subject.IsSystem(s) {
		return Errorf(CodeBadSubject, "subjects under $SYS belong to the system: publish under another first token")
	}
	return nil
}

// CheckSize says which part of a message is too large, if any.
func (l *Limits) CheckSize(e *Entry) *Error {
	switch {
	case len(e.Payload) > l.MessageBytes:
		return Errorf(CodeTooLarge, "the message has %d bytes and the broker's limit is %d (split it, or raise limits.message_bytes)",
			len(e.Payload), l.MessageBytes)
	case len(e.Headers) > l.HeaderBytes:
		return Errorf(CodeTooLarge, "the headers have %d bytes and the broker's limit is %d (shorten them, or raise limits.header_bytes)",
			len(e.Headers), l.HeaderBytes)
	}
	return nil
}

// CheckBatch applies both checks to every message.
func (l *Limits) CheckBatch(b Batch) *Error {
	for m := b.Messages(); m.Next(); {
		if m.NewSubject {
			if err := l.CheckSubject(m.Subject); err != nil {
				return err
			}
		}
		if err := l.CheckSize(&m.Entry); err != nil {
			return err
		}
		if b.Uniform() && len(b) <= min(l.MessageBytes, l.HeaderBytes) {
			break // no later message can fail
		}
	}
	return nil
}

func (l *Limits) Code(c *codec.Coder) {
	codec.Int(c, &l.MessageBytes)
	codec.Int(c, &l.HeaderBytes)
	codec.Int(c, &l.Subject.Bytes)
	codec.Int(c, &l.Subject.Tokens)
}
