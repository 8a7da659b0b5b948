package nats

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/fifo"
	"github.com/aether/aether/node/internal/gateway"
)

const (
	// A silent client gets maxPings, a pingInterval apart, as from nats-server.
	pingInterval = 2 * time.Minute
	maxPings     = 2
	// maxOwedPongs is more than any client that waits for them has open.
	maxOwedPongs = 1024
	// stallPatience is how long a member of a queue group may keep messages from the
	// others by reading nothing. It is nats-server's write deadline.
	stallPatience = 10 * time.Second
)

var (
	okLine   = []byte("+OK\r\n")
	pingLine = []byte("PING\r\n")
	pongLine = []byte("PONG\r\n")
	lineEnd  = []byte("\r\n")
)

// options are what CONNECT says, apart from who it is.
type options struct {
	Verbose      bool   `json:"verbose"`
	Pedantic     bool   `json:"pedantic"`
	Echo         bool   `json:"echo"`
	Headers      bool   `json:"headers"`
	NoResponders bool   `json:"no_responders"`
	Protocol     int    `json:"protocol"`
	Lang         string `json:"lang"`
}

// defaultOptions hold for what CONNECT leaves out, and for a client that sends none.
var defaultOptions = options{Verbose: true, Pedantic: true, Echo: true}

// conn is one client.
type conn struct {
	server  *Server
	guest   *gateway.Guest
	peer    Peer
	caller  func() auth.Caller
	id      uint64
	options options
	// origin marks its messages, if it wants no echo.
	origin string
	// listed is the listing of its last INFO.
	listed string

	subscriptions map[string]*subscription // by id
	leaving       fifo.Set[*subscription]
	members       int // of queue groups
	askingBytes   int // held for requests that the prober has yet to answer

	ponged    bool
	owedPongs int
	pings     int
	movedAt   time.Duration // when it last read, or had nothing to read
	slow      bool
}

// Parse implements wire.Parser.
func (c *conn) Parse(data []byte) (used, next int) {
	if c.guest.User == nil && c.guest.TurnAwayStray(data, network.ForNATS, c.caller) {
		return 0, 0
	}
	if c.guest.Overflowing() { // one read's answers are bounded, so once for each will do
		c.cutSlow("it goes on sending and reads no answers")
		return 0, 0
	}
	var o op
	for used < len(data) && !c.guest.Ended() {
		size, whole, err := o.read(data[used:], &c.server.host.Limits)
		switch {
		case err != nil:
			c.fail(err)
		case c.guest.User == nil && o.verb != verbConnect && size > 0:
			// Before its payload is awaited, so that a stranger can have nothing kept.
			if !c.login("") {
				return used, 0
			}
		case !whole:
			return used, size
		case !c.handle(&o):
			return used, 0
		default:
			used += size
		}
	}
	return used, 0
}

// handle reports whether it has used the operation. If not, the connection is paused or closed.
func (c *conn) handle(o *op) bool {
	switch o.verb {
	case verbPub, verbHPub:
		if !c.hasJoined() || !c.guest.MayPublish() {
			return false
		}
		c.publish(o)
	case verbPing:
		if !c.hasJoined() {
			return false
		}
		c.server.host.Seal()
		c.owedPongs++
		c.pong()
	case verbSub:
		c.subscribe(o)
	case verbUnsub:
		c.unsubscribe(o)
	case verbConnect:
		return c.connect(o.payload)
	case verbErr:
		c.guest.End(false)
	case verbPong, verbOK: // any byte is a sign of life
	}
	return true
}

// hasJoined pauses the connection until its queue groups know of it.
func (c *conn) hasJoined() bool {
	if c.guest.Joining() {
		c.guest.Pause()
		return false
	}
	return true
}

// Joined implements gateway.Door.
func (c *conn) Joined() { c.guest.Resume() }

func (c *conn) acknowledge() {
	if c.options.Verbose {
		c.guest.Send(okLine, nil)
	}
}

// pong waits for subscriptions that are leaving: a client that drains one takes
// the PONG after its UNSUB to mean that no more will come.
func (c *conn) pong() {
	if c.owedPongs == 0 || (c.leaving.Len() > 0 && c.owedPongs < maxOwedPongs) {
		return
	}
	for ; c.owedPongs > 0; c.owedPongs-- {
		c.guest.Send(pongLine, nil)
	}
	if !c.ponged {
		c.ponged = true
		c.announce()
	}
}

// connect may come again, and then changes all but the user.
func (c *conn) connect(object []byte) (used bool) {
	request := struct {
		options
		Name     string `json:"name"`
		Token    string `json:"auth_token"`
		Password string `json:"pass"`
	}{options: c.options}
	if err := json.Unmarshal(object, &request); err != nil {
		c.fail(malformed("CONNECT takes a JSON object of options")) // the error may quote a token
		return false
	}
	c.guest.Name = strings.ToValidUTF8(request.Name[:min(len(request.Name), wire.MaxNameBytes)], "")
	switch {
	case c.guest.User == nil && !c.login(cmp.Or(request.Token, request.Password)):
	case request.Protocol != 0 && request.Protocol != 1:
		c.fail(&fault{wordsProtocol, fmt.Sprintf("it asks for protocol %d, and there are 0 and 1", request.Protocol)})
	case request.NoResponders && !request.Headers:
		c.fail(&fault{wordsNeedsHeaders, "it asks for no_responders without headers"})
	default:
		if c.options, c.origin = request.options, ""; !c.options.Echo {
			c.origin = frontier.NewID(c.server.host.Random.Uint64).String()
		}
		c.acknowledge()
		return true
	}
	return false
}

// login reports whether the client is in. If not, the connection is paused or closed.
func (c *conn) login(token string) bool {
	if !c.guest.MayLogin() {
		return false
	}
	caller := c.caller()
	switch err := c.guest.Login(caller, token); {
	case err == nil:
		return true
	case caller.Exposed:
		c.hangUp(wordsNeedsTLS)
	case err.Reason == wire.CodeUnauthorized || err.Reason == wire.CodeRevoked:
		c.hangUp(wordsUnauthorized)
	case err.Reason == wire.CodeLimit && c.server.host.Broker.Vacancy() != nil:
		c.hangUp(wordsConnections)
	default:
		c.hangUp(err.Message)
	}
	return false
}

// Drained implements wire.Parser.
func (c *conn) Drained() {
	c.movedAt = c.server.host.Now()
	c.guest.Drained()
	c.finishLeaving()
}

// Closed implements wire.Parser.
func (c *conn) Closed(error) { c.guest.End(false) }

// HasRoom implements gateway.Door.
func (*conn) HasRoom() bool { return true }

// Missed implements gateway.Door. A NATS client has no way to hear of a gap, and is promised
// no message that a failure took. Those that it was too slow for cost it the connection.
func (c *conn) Missed(gap *wire.Gap) {
	if gap.Reason == wire.GapRetention {
		c.cutSlow("retention dropped messages before it had read them")
	}
}

// Sweep implements gateway.Door.
func (c *conn) Sweep(silence time.Duration) {
	now, due := c.server.host.Now(), int(silence/pingInterval)
	if c.guest.HasRoom() && !c.guest.Unwritten() {
		c.movedAt = now
	}
	switch {
	case due > maxPings:
		c.guest.Warn("client_cut_off", fmt.Sprintf("cut a client off: it answered none of %d pings", maxPings))
		c.server.host.Later(func() { c.hangUp(wordsStale) })
	case (c.members > 0 || c.guest.Unwritten()) && now-c.movedAt >= stallPatience:
		c.cutSlow(fmt.Sprintf("it is in a queue group and has read nothing for %v", stallPatience))
	case due > c.pings:
		c.guest.Send(pingLine, nil)
	}
	c.pings = due
	c.finishLeaving()
	c.announce()
}
