// Package admin reads and steers a running broker through its HTTP routes, and
// defines the JSON that they speak.
//
// Its structs gain fields as brokers do, so name the fields in a literal.
package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/reach"
	"github.com/aether/aether/internal/wire"
)

const maxAnswerBytes = 256 << 20

// The causes that callers tell apart, with errors.Is. The first two are also package client's.
var (
	// ErrUnauthorized is the cause when the mesh does not let the caller in, or is not the one that it expects.
	ErrUnauthorized = wire.ErrUnauthorized
	// ErrDenied is the cause when the caller's role does not allow the call.
	ErrDenied = wire.ErrDenied
	// ErrNotFound is the cause when the user, member, client, snapshot or durable subscription does not exist.
	ErrNotFound = errors.New("not found")
)

// Error is an answer that is not a success, and the JSON form of one.
type Error struct {
	StatusCode int `json:"-"`
	// Code is stable, such as "user_exists". Detail is for people.
	Code   string `json:"error"`
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Detail }

// Is sorts an Error into the package's causes.
func (e *Error) Is(cause error) bool {
	switch e.StatusCode {
	case http.StatusUnauthorized:
		return cause == ErrUnauthorized
	case http.StatusForbidden:
		return cause == ErrDenied
	case http.StatusNotFound:
		return cause == ErrNotFound && e.Code != "" // with none, no broker gave the answer
	}
	return false
}

// Client talks to one broker. It keeps no connection open, so it needs no
// closing, and is safe for concurrent use. Calls last as long as their context.
type Client struct {
	addr, token string
	http        *http.Client
	unusable    error
}

// Options says how to reach a broker. The zero value serves a mesh with no key, and a
// connection string. Each field is as in client.Options.
type Options struct {
	// Token is a user's. Empty serves a mesh with no key, and a tailnet identity.
	Token string
	// Pin names the mesh, and makes the client speak TLS to that one alone.
	Pin string
	// TLS serves where there is no Pin. With neither, the client speaks in clear.
	TLS *tls.Config
	// Plaintext lets a Token be sent in clear beyond loopback.
	Plaintext bool
	// Dial opens connections. Nil means the host's TCP.
	Dial func(ctx context.Context, addr string) (net.Conn, error)
}

// New takes the host:port that clients use, not the HTTP port: a broker serves its routes
// on both. It also takes a connection string, and then talks to its first broker.
// It dials nothing, and if server or opts will not do, every call says so.
func New(server string, opts Options) *Client {
	target, err := reach.Target{Servers: []string{server}, Token: opts.Token, Pin: opts.Pin, TLS: opts.TLS, Plaintext: opts.Plaintext}.Expand()
	if err != nil {
		return &Client{unusable: err}
	}
	addr, dial := target.Servers[0], target.Dialer(opts.Dial)
	return &Client{addr: addr, token: target.Token, http: &http.Client{Transport: dialEach(func(ctx context.Context) (net.Conn, error) {
		return network.DialKind(ctx, dial, addr, network.KindHTTP)
	})}}
}

// dialEach is a transport whose dials end with their requests. Those of package
// http go on, and to a silent peer they would pile up.
type dialEach func(context.Context) (net.Conn, error)

func (dial dialEach) RoundTrip(r *http.Request) (*http.Response, error) {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(context.Context, string, string) (net.Conn, error) { return dial(r.Context()) }}
	return transport.RoundTrip(r)
}

func (c *Client) open(ctx context.Context, method, path string, data []byte) (*http.Response, error) {
	if c.unusable != nil {
		return nil, c.unusable
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.addr+path, bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%q is not a broker's host:port: %w", c.addr, err)
	}
	request.Header.Set("Content-Type", "application/json")
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, fmt.Errorf("ask the broker at %s: %w", c.addr, errors.Unwrap(err)) // without the URL, which users never gave
	}
	return response, nil
}

func (c *Client) send(ctx context.Context, method, path string, body any) (status int, answer []byte, err error) {
	var data []byte
	if body != nil {
		if data, err = json.Marshal(body); err != nil {
			return 0, nil, err
		}
	}
	response, err := c.open(ctx, method, path, data)
	if err != nil {
		return 0, nil, err
	}
	answer, err = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	return response.StatusCode, answer, errors.Join(err, response.Body.Close())
}

func (c *Client) refusal(status int, answer []byte) *Error {
	refusal := &Error{StatusCode: status}
	if json.Unmarshal(answer, refusal) != nil || refusal.Detail == "" {
		refusal.Detail = fmt.Sprintf("%s answered %d %s: is it a broker's client port?", c.addr, status, http.StatusText(status))
	}
	return refusal
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (result T, err error) {
	status, answer, err := c.send(ctx, method, path, body)
	if err != nil {
		return result, err
	}
	if _, isHealth := any(result).(Health); status != http.StatusOK && (!isHealth || status != http.StatusServiceUnavailable) {
		return result, c.refusal(status, answer)
	}
	if err := json.Unmarshal(answer, &result); err != nil {
		return result, fmt.Errorf("read the answer of %s: %w", c.addr, err)
	}
	return result, nil
}

func (c *Client) do(ctx context.Context, method, path string, body any) error {
	_, err := call[struct{}](ctx, c, method, path, body)
	return err
}

// Status describes the broker.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, http.MethodGet, "/status", nil)
}

// Health says how the broker is. Bad health is not an error.
func (c *Client) Health(ctx context.Context) (Health, error) {
	return call[Health](ctx, c, http.MethodGet, "/healthz", nil)
}

// CheckStop asks whether the broker could stop now with no harm to the mesh.
func (c *Client) CheckStop(ctx context.Context) (StopCheck, error) {
	return call[StopCheck](ctx, c, http.MethodGet, "/safe-to-stop", nil)
}

// Snapshots lists the parts that the broker keeps, its own too, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]Snapshot, error) {
	return call[[]Snapshot](ctx, c, http.MethodGet, "/snapshots", nil)
}

// SnapshotOf returns the broker's newest replica of the one at addr.
func (c *Client) SnapshotOf(ctx context.Context, addr string) (Snapshot, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return Snapshot{}, err
	}
	return call[Snapshot](ctx, c, http.MethodGet, "/snapshots/"+url.PathEscape(host)+"/"+url.PathEscape(port), nil)
}

// TakeSnapshot runs a round from the broker, and returns once it is stored.
func (c *Client) TakeSnapshot(ctx context.Context) (Round, error) {
	return call[Round](ctx, c, http.MethodPost, "/snapshots", nil)
}

// Recover makes the broker the replacement of the one that was at deadAddr.
func (c *Client) Recover(ctx context.Context, deadAddr string) (Recovery, error) {
	host, portText, err := net.SplitHostPort(deadAddr)
	if err != nil {
		return Recovery{}, err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return Recovery{}, fmt.Errorf("the port of %q is not a number", deadAddr)
	}
	return call[Recovery](ctx, c, http.MethodPost, "/recover", map[string]any{"dead_broker_host": host, "dead_broker_port": port})
}

// Drain makes the broker send its clients elsewhere. Its health says HealthDrained
// once other brokers have all that it holds.
func (c *Client) Drain(ctx context.Context) error { return c.do(ctx, http.MethodPost, "/drain", nil) }

// Undrain makes a draining broker take clients again.
func (c *Client) Undrain(ctx context.Context) error {
	return c.do(ctx, http.MethodDelete, "/drain", nil)
}

// Subjects describes the traffic that has reached the broker since it started.
func (c *Client) Subjects(ctx context.Context) (Subjects, error) {
	return call[Subjects](ctx, c, http.MethodGet, "/subjects", nil)
}

// MoveClient advises the broker's clients with a name or id to go to another address.
func (c *Client) MoveClient(ctx context.Context, client, to string) error {
	return c.do(ctx, http.MethodPost, "/move", map[string]string{"client": client, "to": to})
}

// RemoveMember takes a broker off the roster for ever. If it runs, or ever
// comes back, it drains and stops.
func (c *Client) RemoveMember(ctx context.Context, incarnation string) error {
	return c.do(ctx, http.MethodDelete, "/members/"+url.PathEscape(incarnation), nil)
}

// Durables lists the mesh's durable subscriptions by name.
func (c *Client) Durables(ctx context.Context) ([]Durable, error) {
	return call[[]Durable](ctx, c, http.MethodGet, "/durables", nil)
}

// RemoveDurable forgets a durable subscription.
func (c *Client) RemoveDurable(ctx context.Context, name string) error {
	return c.do(ctx, http.MethodDelete, "/durables/"+url.PathEscape(name), nil)
}
