package wire

import (
	"net"
	"net/netip"
	"slices"
	"strings"
)

// SeenFrom orders one member's addresses for someone who is at, or has reached
// the mesh by, the address from.
//
// A member in a container may add the loopback address at which its host
// publishes it. On that host it is the one sure to work. Anywhere else it leads
// to a stranger, so it is left out.
func SeenFrom(from string, addresses []string) []string {
	var near, far []string
	for _, addr := range addresses {
		if isLoopback(addr) {
			near = append(near, addr)
		} else {
			far = append(far, addr)
		}
	}
	if len(far) == 0 || isLoopback(from) {
		return slices.Concat(near, far)
	}
	return far
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
