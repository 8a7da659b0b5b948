// Package tailnettest runs a whole tailnet offline: a control server, a DERP
// relay and a STUN server. tsnet reaches for the Internet by itself, so it works
// only in a network namespace with no route out, such as Isolate makes.
//
// It imports nothing of Aether's.
package tailnettest

import (
	"encoding/json"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"tailscale.com/tailcfg"
	"tailscale.com/tstest/integration/testcontrol"
	"tailscale.com/types/logger"
)

const (
	// Domain ends every node's MagicDNS name.
	Domain = "tail0000.ts.net"
	// Region is the code of the one DERP region.
	Region = "test"
	// ForbiddenTag is the one tag that no node may have.
	ForbiddenTag = "tag:forbidden"
)

// Tailnet lasts as long as the test that started it.
type Tailnet struct {
	ControlURL string
	// AuthKey is reusable.
	AuthKey string

	t       testing.TB
	control *testcontrol.Server
	front   *front
	addr    string
}

// Option changes a tailnet before it starts.
type Option func(*testcontrol.Server)

// WithApproval makes new nodes wait for Approve.
func WithApproval(s *testcontrol.Server) { s.RequireMachineAuth = true }

// Start serves a tailnet on an IPv4 address of the calling thread's network
// namespace. A node joins by an auth key, or by a link given to Login, and gets
// the tags that it asks for. All nodes may reach each other.
func Start(t testing.TB, ip string, options ...Option) *Tailnet {
	t.Helper()
	requireNoRouteOut(t)
	l := listen(t, net.JoinHostPort(ip, "0"))
	tn := &Tailnet{t: t, addr: l.Addr().String(), ControlURL: "http://" + l.Addr().String()}
	tn.control = &testcontrol.Server{
		Logf:            logger.Discard,
		ExplicitBaseURL: tn.ControlURL,
		DERPMap:         startRelay(t, ip),
		DNSConfig:       &tailcfg.DNSConfig{Proxied: true},
		MagicDNSDomain:  Domain,
		TagOwners:       map[string][]string{},
		RequireAuth:     true,
		AllOnline:       true,
	}
	for _, option := range options {
		option(tn.control)
	}
	tn.front = newFront(tn.control)
	tn.AuthKey = tn.NewKey(Reusable)
	tn.front.serve(l)
	t.Cleanup(tn.StopControl)
	return tn
}

func listen(t testing.TB, addr string) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// StopControl cuts the control server's connections and refuses new ones. The
// relay stays up.
func (tn *Tailnet) StopControl() { tn.front.stop() }

// StartControl brings the control server back with all that it knew. Call it
// from the namespace that Start was called from.
func (tn *Tailnet) StartControl() {
	tn.t.Helper()
	tn.front.serve(listen(tn.t, tn.addr))
}

// Env is what a child process must add to its environment to use this tailnet.
func (tn *Tailnet) Env() []string { return offlineEnv(tn.ControlURL) }

// offlineEnv keeps tsnet from the developer's own keys and proxies, and from
// every server but the one given.
func offlineEnv(controlURL string) []string {
	return []string{
		"TS_CONTROL_URL=" + controlURL,
		"TS_DEBUG_ACME_DIRECTORY_URL=" + controlURL + "/acme",
		"TS_ASSUME_NETWORK_UP_FOR_TEST=1", "TS_DISABLE_PORTMAPPER=1", "TS_NO_LOGS_NO_SUPPORT=true",
		"TS_AUTHKEY=", "TS_AUTH_KEY=", "TS_CLIENT_SECRET=",
		"HTTP_PROXY=", "HTTPS_PROXY=", "ALL_PROXY=", "http_proxy=", "https_proxy=", "all_proxy=",
	}
}

// RelayOnly is an environment entry that denies a process all direct paths.
const RelayOnly = "TS_DEBUG_ALWAYS_USE_DERP=1"

// Login does what a person does who follows a login link.
func (tn *Tailnet) Login(link string) {
	tn.t.Helper()
	if !tn.control.CompleteAuth(link) {
		tn.t.Errorf("%q is not a login link of this tailnet", link)
	}
}

// Grant gives every node these JSON values of a capability on every other, in
// place of all earlier grants.
func (tn *Tailnet) Grant(capability string, values ...string) {
	tn.t.Helper()
	grants := tailcfg.PeerCapMap{}
	for _, value := range values {
		if !json.Valid([]byte(value)) {
			tn.t.Fatalf("the grant %s is not JSON", value)
		}
		name := tailcfg.PeerCapability(capability)
		grants[name] = append(grants[name], tailcfg.RawMessage(value))
	}
	tn.control.SetGlobalAppCaps(grants)
}

// Addresses lists the IPv4 address of every node that has ever registered.
func (tn *Tailnet) Addresses() []netip.Addr {
	var all []netip.Addr
	for _, node := range tn.control.AllNodes() {
		all = append(all, node.Addresses[0].Addr())
	}
	slices.SortFunc(all, netip.Addr.Compare)
	return slices.Compact(all)
}

// Approve admits a node to a tailnet that was started WithApproval.
func (tn *Tailnet) Approve(ip netip.Addr) {
	tn.t.Helper()
	nodeKey := tn.node(ip).Key
	tn.control.CompleteDeviceApproval(tn.ControlURL, tn.ControlURL+"/admin", &nodeKey)
}

// SetTags replaces a node's tags.
func (tn *Tailnet) SetTags(ip netip.Addr, tags ...string) {
	tn.t.Helper()
	node := tn.node(ip)
	node.Tags = tags
	tn.control.UpdateNode(node)
}

// ExpireAt sets when a node's key expires. The node keeps its address when it
// logs in again.
func (tn *Tailnet) ExpireAt(ip netip.Addr, at time.Time) {
	tn.t.Helper()
	node := tn.node(ip)
	node.KeyExpiry, node.Expired = at, at.Before(time.Now())
	tn.control.UpdateNode(node)
}

// Remove expires a node for good: when it logs in again, it has a new address.
func (tn *Tailnet) Remove(ip netip.Addr) {
	tn.t.Helper()
	tn.front.keys.forget(tn.node(ip).Key)
	tn.ExpireAt(ip, time.Now().Add(-time.Hour))
}

func (tn *Tailnet) node(ip netip.Addr) *tailcfg.Node {
	tn.t.Helper()
	for _, node := range tn.control.AllNodes() {
		if node.Addresses[0].Addr() == ip {
			return node
		}
	}
	tn.t.Fatalf("no node has the address %s", ip)
	return nil
}
