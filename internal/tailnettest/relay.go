package tailnettest

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"tailscale.com/derp/derpserver"
	"tailscale.com/net/stun/stuntest"
	"tailscale.com/tailcfg"
	"tailscale.com/types/key"
	"tailscale.com/types/logger"
)

var quiet = log.New(io.Discard, "", 0)

// startRelay serves DERP and STUN until the test ends.
func startRelay(t testing.TB, ip string) *tailcfg.DERPMap {
	t.Helper()
	relay := derpserver.New(key.NewNode(), logger.Discard)
	l := listen(t, net.JoinHostPort(ip, "0"))
	server := &httptest.Server{Listener: l, Config: &http.Server{Handler: derpserver.Handler(relay), ErrorLog: quiet}}
	server.StartTLS()
	stun, stopSTUN := stuntest.Serve(silent{t})
	t.Cleanup(func() {
		stopSTUN()
		_ = relay.Close()
		server.CloseClientConnections()
		server.Close()
	})
	return &tailcfg.DERPMap{OmitDefaultRegions: true, Regions: map[int]*tailcfg.DERPRegion{1: {
		RegionID: 1, RegionCode: Region,
		Nodes: []*tailcfg.DERPNode{{
			Name: "relay", RegionID: 1, HostName: ip, IPv4: ip, IPv6: "none",
			DERPPort: l.Addr().(*net.TCPAddr).Port, InsecureForTests: true,
			STUNPort: stun.Port, STUNTestIP: ip,
		}},
	}}}
}

// silent keeps the STUN server's chatter out of the test's output.
type silent struct{ testing.TB }

func (silent) Logf(string, ...any) {}
