package tailnet

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"time"

	"tailscale.com/ipn/ipnstate"
	"tailscale.com/net/tsaddr"
	"tailscale.com/types/key"

	"github.com/aether/aether/node/admin"
)

// view is the tailnet at one moment. It never changes once it is published.
type view struct {
	status  admin.Tailnet
	address netip.Addr
	// byAddress and byName lead to the IPv4 address of the node and of each peer.
	byAddress map[netip.Addr]netip.Addr
	byName    map[string]netip.Addr
	// tagged has the peers that carry the peer tag.
	tagged map[netip.Addr]presence
	// unmet has the peers with which there is no WireGuard session.
	unmet map[netip.Addr]bool
}

// presence changes when a peer comes, goes or logs in again.
type presence struct {
	key    key.NodePublic
	online bool
}

// newView leaves the state and the problem to its caller.
func newView(st *ipnstate.Status, last saved, peerTag string) *view {
	v := &view{
		address:   cmp.Or(firstIPv4(st.TailscaleIPs), last.Address),
		byAddress: map[netip.Addr]netip.Addr{},
		byName:    map[string]netip.Addr{},
		tagged:    map[netip.Addr]presence{},
		unmet:     map[netip.Addr]bool{},
	}
	self := cmp.Or(st.Self, new(ipnstate.PeerStatus))
	v.status.Name = cmp.Or(plainName(self.DNSName), last.Name)
	if self.KeyExpiry != nil {
		v.status.KeyExpiresAt = self.KeyExpiry.UTC().Truncate(time.Second)
	}
	for _, peer := range st.Peer {
		ip := firstIPv4(peer.TailscaleIPs)
		if !ip.IsValid() || peer.Expired {
			continue
		}
		v.add(plainName(peer.DNSName), ip, peer.TailscaleIPs)
		v.unmet[ip] = peer.LastHandshake.IsZero()
		tagged := peer.Tags != nil && slices.Contains(peer.Tags.AsSlice(), peerTag)
		if tagged {
			v.tagged[ip] = presence{peer.PublicKey, peer.Online}
		}
		if tagged || !peer.LastWrite.IsZero() {
			v.status.Paths = append(v.status.Paths, pathTo(peer, ip))
		}
	}
	slices.SortFunc(v.status.Paths, func(a, b admin.TailnetPath) int {
		return netip.MustParseAddr(a.Address).Compare(netip.MustParseAddr(b.Address))
	})
	if v.address.IsValid() {
		v.status.Address = v.address.String()
		v.add(v.status.Name, v.address, st.TailscaleIPs)
	}
	return v
}

func (v *view) add(name string, ip netip.Addr, others []netip.Addr) {
	v.byAddress[ip] = ip
	for _, other := range others {
		v.byAddress[other] = ip
	}
	if name == "" {
		return
	}
	v.byName[name] = ip
	// A node shared from another tailnet has no short name, and no peer may
	// draw the host's loopback traffic to itself.
	if short, domain, _ := strings.Cut(name, "."); domain == v.domain() {
		v.byName[short] = ip
	}
	delete(v.byName, "localhost")
}

func (v *view) domain() string {
	_, domain, _ := strings.Cut(v.status.Name, ".")
	return domain
}

func (v *view) running() bool { return v.status.State == admin.TailnetRunning }

// find says whether a host belongs to the tailnet, and gives its address if it
// is the node or a known peer.
func (v *view) find(host string) (ip netip.Addr, onTailnet bool) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return v.findAddress(literal)
	}
	name := plainName(host)
	ip, known := v.byName[name]
	// Only ts.net is sure to hold nothing but nodes: a Headscale domain may have
	// ordinary hosts too.
	return ip, known || strings.HasSuffix(v.domain(), ".ts.net") && strings.HasSuffix(name, "."+v.domain())
}

func (v *view) findAddress(literal netip.Addr) (ip netip.Addr, onTailnet bool) {
	literal = literal.Unmap().WithZone("")
	ip, known := v.byAddress[literal]
	return ip, known || tsaddr.IsTailscaleIP(literal)
}

func pathTo(peer *ipnstate.PeerStatus, ip netip.Addr) admin.TailnetPath {
	path := admin.TailnetPath{Address: ip.String(), Name: plainName(peer.DNSName)}
	switch {
	case !peer.Active:
		path.Path = admin.PathIdle
	case peer.CurAddr != "":
		path.Path = admin.PathDirect
	default:
		path.Path, path.Relay = admin.PathRelayed, cmp.Or(peer.PeerRelay, peer.Relay)
	}
	return path
}

func plainName(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func firstIPv4(ips []netip.Addr) netip.Addr {
	if i := slices.IndexFunc(ips, netip.Addr.Is4); i >= 0 {
		return ips[i]
	}
	return netip.Addr{}
}
