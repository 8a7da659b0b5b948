package doctor

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/aether/aether/node/admin"
)

func (e *exam) checkPorts(ctx context.Context) {
	for _, p := range e.Ports {
		addr := net.JoinHostPort(p.Host, strconv.Itoa(p.Number))
		switch err := bind(ctx, addr, !p.Gateway); {
		case err == nil:
			e.ok("ports", "%s is free for the %s", addr, p.Role)
		case errors.Is(err, syscall.EACCES):
			e.fail("ports", "choose a port above 1023", "this user may not listen on %s, the %s's address", addr, p.Role)
		case !errors.Is(err, syscall.EADDRINUSE):
			e.fail("ports", "give --host an address of this machine, or 0.0.0.0", "the %s cannot listen: %v", p.Role, err)
		case e.isOurs(ctx, p):
			e.ok("ports", "%s is held by this mesh", addr)
		case p.Movable:
			e.warn("ports", "stop that program ('ss -tulpn' names it), or tell clients and firewalls the port that is taken in its place",
				"another program holds %s, so the %s takes another port", addr, p.Role)
		default:
			e.fail("ports", "stop that program ('ss -tulpn' names it), or choose another port", "another program holds %s, the %s's address", addr, p.Role)
		}
	}
}

// bind tries TCP, and UDP too for a member, which uses one number for both.
func bind(ctx context.Context, addr string, member bool) error {
	var listener net.ListenConfig
	stream, err := listener.Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer stream.Close()
	if !member {
		return nil
	}
	packets, err := listener.ListenPacket(ctx, "udp", addr)
	if err != nil {
		return err
	}
	return packets.Close()
}

func (e *exam) isOurs(ctx context.Context, p Port) bool {
	if p.Gateway {
		return e.servesGateway(ctx, p)
	}
	if ip, err := netip.ParseAddr(p.Host); err == nil && ip.IsUnspecified() {
		p.Host = "127.0.0.1"
	}
	addr := net.JoinHostPort(p.Host, strconv.Itoa(p.Number))
	if e.keyed {
		return e.reach(ctx, addr) == nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout())
	defer cancel()
	var err error
	switch p.Role {
	case "broker":
		_, err = e.Status(ctx, addr)
	case "orchestrator":
		_, err = e.Account(ctx, addr)
	default: // with no key, an agent cannot be asked who it is
		err = e.reach(ctx, addr)
	}
	return err == nil
}

// servesGateway goes by the brokers' word, since a gateway's port proves no key.
func (e *exam) servesGateway(ctx context.Context, p Port) bool {
	return slices.ContainsFunc(e.byID(), func(s admin.Status) bool {
		// One on a tailnet gives an address that no interface has.
		return (s.MQTTPort == p.Number || s.NATSPort == p.Number) && (s.Tailnet != nil || bind(ctx, net.JoinHostPort(s.Host, "0"), false) == nil)
	})
}
