package nats

import (
	"fmt"
	"strings"

	"github.com/aether/aether/internal/wire"
)

// These are nats-server's words. Libraries compare them, some in full, to choose between
// carrying on, reconnecting and giving up. So the cause goes to the log instead.
const (
	wordsUnknown       = "Unknown Protocol Operation"
	wordsLongLine      = "maximum control line exceeded"
	wordsPayload       = "Maximum Payload Violation"
	wordsProtocol      = "invalid client protocol"
	wordsNeedsHeaders  = "no responders requires headers support"
	wordsUnauthorized  = "Authorization Violation"
	wordsLoginTimeout  = "Authentication Timeout"
	wordsRevoked       = "User Authentication Revoked"
	wordsNeedsTLS      = "Secure Connection - TLS Required"
	wordsConnections   = "maximum connections exceeded"
	wordsSubscriptions = "maximum subscriptions exceeded"
	wordsStale         = "Stale Connection"
	wordsSlow          = "Slow Consumer"
	wordsBadFilter     = "Invalid Subject"
	wordsBadSubject    = "Invalid Publish Subject"
	wordsDenied        = "Permissions Violation"
)

// fault ends a connection.
type fault struct{ words, cause string }

var errLongLine = &fault{wordsLongLine, fmt.Sprintf("an operation has more than %d bytes of arguments", maxArgumentBytes)}

// malformed is for what nats-server answers by hanging up, so the words are free.
func malformed(cause string) *fault { return &fault{"Parser Error: " + cause, cause} }

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

// complain leaves the connection open.
func (c *conn) complain(words string) {
	c.guest.Send([]byte("-ERR '"+oneLine.Replace(words)+"'\r\n"), nil)
}

func (c *conn) fail(f *fault) {
	c.guest.Warn("client_cut_off", "cut a client off: "+f.cause)
	c.hangUp(f.words)
}

func (c *conn) hangUp(words string) {
	c.complain(words)
	c.guest.End(false)
}

// sendAway ends a connection whose client should come back. Libraries give up for good
// after an error that they do not know, and reconnect after none. They say their language.
func (c *conn) sendAway(words string) {
	if c.options.Lang == "" || !c.ponged {
		c.complain(words)
	}
	c.guest.End(false)
}

// cutSlow may be called from Take and Missed.
func (c *conn) cutSlow(cause string) {
	if !c.slow {
		c.slow = true
		c.guest.Warn("slow_consumer", "cut a client off: "+cause)
		c.guest.Dismiss(wire.Errorf(wire.CodeLimit, "%s", cause))
	}
}

// Dismissed implements gateway.Door.
func (c *conn) Dismissed(cause *wire.Error) {
	switch {
	case c.slow:
		c.sendAway(wordsSlow)
	case cause.Reason == wire.CodeRevoked:
		c.hangUp(wordsRevoked)
	case cause.Reason == wire.CodeUnauthorized:
		c.hangUp(wordsLoginTimeout)
	case cause.Reason == wire.CodeUnavailable && c.server.keyed && c.guest.User == nil:
		c.guest.End(false) // the cause names the broker
	case cause.Reason == wire.CodeUnavailable && c.takesInfo():
		c.listed = c.server.listing(c.peer.Local)
		c.guest.Send(c.info(true), nil)
		fallthrough
	default:
		c.sendAway(cause.Message)
	}
}
