package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// ClientOptions describes a client.
type ClientOptions struct {
	// Members are the host:port of one or more members. The client learns the rest.
	Members []string
	// NewLeaderTimeout is how long the client looks for a leader before it closes
	// itself. Zero means twice the cluster's [Config.LeadershipTimeout], or twice
	// 10 s while the cluster has stated none.
	NewLeaderTimeout time.Duration
	// OnStateChange is told each new state, in order. It must not wait for the
	// client. It may be nil.
	OnStateChange func(ClientState)
	// Dial opens connections. Nil means the host's TCP.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

// ClientState is the state of a client's connection, which the client keeps by itself.
type ClientState string

// The states of a client. Closed is final.
const (
	Connected         ClientState = "connected"
	AwaitingNewLeader ClientState = "awaiting new leader"
	Closed            ClientState = "closed"
)

// Client is one session with a cluster's service. It follows the leader and
// sends keep-alives by itself, and is safe for concurrent use.
type Client struct {
	opts    ClientOptions
	finder  finder
	session SessionID
	tickets tickets
	running context.Context
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup
	close   func() error
	closing atomic.Bool

	mu sync.Mutex
	// link is nil while there is no leader.
	link    *link
	changed signal
	// inbox has the service's messages after the first taken. The cluster bounds
	// it, by ending a session that leaves too much unread.
	inbox [][]byte
	taken uint64
	mail  signal
}

// Connect opens a session. It waits for a leader as long as ctx and
// NewLeaderTimeout allow. ctx bounds only that.
func Connect(ctx context.Context, opts ClientOptions) (*Client, error) {
	if err := checkMembers(opts.Members); err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	if opts.NewLeaderTimeout < 0 {
		return nil, fmt.Errorf("connect to the cluster: the timeout %v is negative (leave NewLeaderTimeout zero for the default)", opts.NewLeaderTimeout)
	}
	c := &Client{opts: opts}
	c.finder = finder{
		dial: opts.Dial, seeds: slices.Clone(opts.Members), patience: opts.NewLeaderTimeout,
		hello: hello{purpose: purposeSession, key: rand.Text()},
	}
	conn, err := c.finder.find(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to the cluster: %w", err)
	}
	c.session = c.finder.hello.session
	c.running, c.stop = context.WithCancelCause(context.Background())
	c.close = sync.OnceValue(c.release)
	first := newLink(c.running, conn, c.finder.silence())
	c.link = first
	c.tasks.Go(func() { c.follow(first) })
	c.tasks.Go(c.acknowledge)
	c.tasks.Go(c.releaseReplies)
	return c, nil
}

// follow keeps a link to the leader until the client closes.
func (c *Client) follow(l *link) {
	defer c.enter(Closed, nil)
	for {
		c.enter(Connected, l)
		l.run(c.finder.keepAlive(), c.receive)
		if c.Err() != nil {
			return
		}
		c.enter(AwaitingNewLeader, nil)
		c.mu.Lock()
		c.finder.hello.received = c.taken + uint64(len(c.inbox))
		c.mu.Unlock()
		conn, err := c.finder.find(c.running)
		if err != nil {
			c.end(fmt.Errorf("the client has closed itself: %w", err))
			return
		}
		l = newLink(c.running, conn, c.finder.silence())
	}
}

var errClientClosed = fmt.Errorf("the client is not connected: %w", ErrClosed)

// end closes the client. The end of a session is no news to one that asked for it.
func (c *Client) end(cause error) {
	if c.closing.Load() && errors.Is(cause, ErrSessionClosed) {
		cause = errClientClosed
	}
	c.stop(cause)
}

func (c *Client) enter(state ClientState, l *link) {
	c.mu.Lock()
	c.link = l
	c.mu.Unlock()
	c.changed.fire()
	if c.opts.OnStateChange != nil {
		c.opts.OnStateChange(state)
	}
}

func (c *Client) current() *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

func (c *Client) receive(f frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case f.op == opEnded:
		c.end(&refusal{codeSessionClosed, string(f.body)})
	case f.op == opMembers:
		c.finder.learned = nil
		for address := range strings.FieldsSeq(string(f.body)) {
			c.finder.remember(address)
		}
	case f.op == opMessage && f.index == c.taken+uint64(len(c.inbox))+1:
		c.inbox = append(c.inbox, f.body)
		c.mail.fire()
	}
}

// Session is the id by which the service knows this client, whoever leads.
func (c *Client) Session() SessionID { return c.session }

// State never waits.
func (c *Client) State() ClientState {
	switch {
	case c.Err() != nil:
		return Closed
	case c.current() == nil:
		return AwaitingNewLeader
	}
	return Connected
}

// Err says why the client is closed, and is nil until then. It wraps
// [ErrClosed], [ErrNoLeader] or [ErrSessionClosed].
func (c *Client) Err() error { return context.Cause(c.running) }

// Request has the service apply a request of up to 8 MiB, and returns the reply
// once a majority has synced the request. It sends it again to each new leader,
// and the cluster applies it once. Up to 1,024 can be under way, in no order.
//
// After an error the request was or will be applied once, or never.
func (c *Client) Request(ctx context.Context, request []byte) ([]byte, error) {
	if err := checkSize("request", request); err != nil {
		return nil, err
	}
	// When the client closes, the requests that hold the tickets end.
	t, err := c.tickets.take(ctx)
	if err != nil {
		return nil, err
	}
	reply, err := c.call(ctx, frame{op: opRequest, ticket: t, body: request})
	c.tickets.giveBack(t, reply, err)
	return reply, err
}

func (c *Client) releaseReplies() {
	c.tickets.releaseAtRest(c.running, func(t ticket) { _, _ = c.call(c.running, frame{op: opRequest, ticket: t}) })
}

func (c *Client) call(ctx context.Context, call frame) ([]byte, error) {
	for {
		changed := c.changed.wait()
		l := c.current()
		switch {
		case c.Err() != nil:
			return nil, c.Err()
		case ctx.Err() != nil && l == nil:
			return nil, fmt.Errorf("%w: %w that this client can reach", context.Cause(ctx), ErrNoLeader)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case l != nil:
			answer, err := l.call(ctx, call)
			if err == nil {
				return answer.body, nil
			} else if !retriable(err) {
				return nil, err
			}
			l.close()
		}
		pause(ctx, forever, changed)
	}
}

// Receive returns the next message of [Step.Send]. A closed client still gives
// those that had arrived, and then [Client.Err].
func (c *Client) Receive(ctx context.Context) ([]byte, error) {
	ctx, cancel := within(ctx, c.running)
	defer cancel()
	var message []byte
	take := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.inbox) == 0 {
			return false
		}
		message, c.inbox[0], c.inbox = c.inbox[0], nil, c.inbox[1:]
		c.taken++
		c.mail.fire()
		return true
	}
	if err := c.mail.until(ctx, take); err != nil && !take() {
		return nil, err
	}
	return message, nil
}

// acknowledge lets the cluster forget the messages that were taken.
func (c *Client) acknowledge() {
	var told, taken uint64
	more := func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		taken = c.taken
		return taken > told
	}
	for ; c.mail.until(c.running, more) == nil; told = taken {
		if _, err := c.call(c.running, frame{op: opReceived, index: taken}); err != nil {
			return
		}
	}
}

// closeTimeout bounds the wait for the cluster to end a session.
const closeTimeout = 3 * time.Second

// Close ends the session. If no leader hears of that within 3 s, Close says so,
// and the session expires in its time.
func (c *Client) Close() error { return c.close() }

func (c *Client) release() error {
	defer c.tasks.Wait()
	defer c.stop(errClientClosed)
	if c.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	c.closing.Store(true)
	if _, err := c.call(ctx, frame{op: opClose}); err != nil && !errors.Is(err, ErrSessionClosed) && !errors.Is(err, ErrClosed) {
		return fmt.Errorf("close session %d: %w (it will expire)", c.session, err)
	}
	return nil
}
