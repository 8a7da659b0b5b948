package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/aether/aether/internal/network"
)

// Network opens a member's sockets. Addresses are host:port, and port 0 asks for a free one.
// A *tailnet.Node is one. It will never gain a method.
type Network interface {
	Listen(addr string) (net.Listener, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}

// Config describes one member.
type Config struct {
	// DataDir holds the member's identity, log and snapshots, and is locked
	// while in use. It is required.
	DataDir string
	// Name is what people call the member. Empty means its id.
	Name string

	// Listen is the host:port for other members, clients and commands. An empty
	// host is 127.0.0.1, and port 0 a free one. With no Listen,
	// no port is opened, and the member stays alone.
	Listen string
	// Advertise is the host or host:port at which others reach Listen. Empty
	// means Listen's own host, or the machine's best address for 0.0.0.0.
	Advertise string
	// Insecure allows listening beyond loopback, where anyone who can reach the
	// port may use the service and change the members.
	Insecure bool
	// Network is nil for the host's.
	Network Network

	// Peers are the host:port of members, and may include this one. An empty
	// directory joins the cluster that any of them belongs to. If all of them
	// answer and are empty too, one founds it. With no Peers, an empty directory
	// founds a cluster at once.
	Peers []string
	// WaitToBeAdded keeps an empty directory from founding a cluster, so that
	// [Node.AddMember] can add it to one.
	WaitToBeAdded bool
	// AppointedLeader is the name or address of the member that founds the
	// cluster and leads it until [Node.Appoint] names another. Empty means
	// automatic elections. A cluster keeps the mode that it was founded with.
	AppointedLeader string

	// LeadershipTimeout is the time in which a lost leader is to be replaced.
	// Members give a leader up after a third of it in silence. Give all the same
	// value. Zero means 3 s.
	LeadershipTimeout time.Duration
	// SessionTimeout is how long a client may be silent before its session
	// expires. It starts anew with each leader. Zero means four times
	// LeadershipTimeout.
	SessionTimeout time.Duration
	// MaxSessions bounds the clients. Zero means 4,096.
	MaxSessions int

	// Logger is silent when nil.
	Logger *slog.Logger

	// streams replaces Listen if Network is a network.Shared. The node closes it.
	streams net.Listener
	// trailingEntries stay in the log behind a snapshot, for members that lag.
	trailingEntries uint64
	// logBytes bounds the log on either side of a snapshot that is no larger.
	logBytes int64
}

const (
	defaultLeadershipTimeout = 3 * time.Second
	minTimeout               = 30 * time.Millisecond
	maxNameBytes             = 128
	// unlimitedSessions leaves room to add to it, in an int of any size.
	unlimitedSessions = 1 << 30
)

func (c Config) withDefaults() Config {
	c.LeadershipTimeout = cmp.Or(c.LeadershipTimeout, defaultLeadershipTimeout)
	c.SessionTimeout = cmp.Or(c.SessionTimeout, 4*c.LeadershipTimeout)
	c.MaxSessions = min(cmp.Or(c.MaxSessions, 4096), unlimitedSessions)
	c.trailingEntries = cmp.Or(c.trailingEntries, 4096)
	c.logBytes = cmp.Or(c.logBytes, 64<<20)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if shared, ok := c.Network.(network.Shared); ok {
		c.Network, c.streams = shared.Network, shared.Streams
	}
	if c.Network == nil {
		c.Network = network.Host()
	}
	c.Peers = slices.Clone(c.Peers)
	return c
}

// silence is how long a member or a connection may say nothing before it is
// given up.
func (c Config) silence() time.Duration { return silenceOf(c.LeadershipTimeout) }

func silenceOf(leadershipTimeout time.Duration) time.Duration { return leadershipTimeout / 3 }

func (c Config) check() error {
	switch {
	case c.DataDir == "":
		return errors.New("no data directory is given (set Config.DataDir)")
	case !validName(c.Name):
		return fmt.Errorf("the name %q will not do (use up to %d bytes of printable text)", c.Name, maxNameBytes)
	case c.LeadershipTimeout < minTimeout || c.SessionTimeout < minTimeout:
		return fmt.Errorf("the leadership timeout is %v and the session timeout %v (make each at least %v)", c.LeadershipTimeout, c.SessionTimeout, minTimeout)
	case c.MaxSessions < 0:
		return fmt.Errorf("the limit of %d sessions is negative (leave Config.MaxSessions zero for the default)", c.MaxSessions)
	case c.Listen == "" && c.streams == nil && (len(c.Peers) > 0 || c.WaitToBeAdded):
		return errors.New("other members could not reach this one, which opens no port (set Config.Listen)")
	case c.streams != nil:
		return checkAddresses(append([]string{c.Advertise}, c.Peers...)...)
	}
	return checkAddresses(c.Peers...)
}

func validName(name string) bool {
	return len(name) <= maxNameBytes && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsPrint(r) || r == unicode.ReplacementChar
	})
}

func checkAddresses(addresses ...string) error {
	for _, address := range addresses {
		host, port, _ := net.SplitHostPort(address)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || host == "" || strings.Contains(host, " ") {
			return fmt.Errorf("%q is not a member's address (write host:port)", address)
		}
	}
	return nil
}
