package admin

import "time"

// The states of a Tailnet.
const (
	TailnetStarting      = "starting"
	TailnetRunning       = "running"
	TailnetNeedsLogin    = "needs_login"
	TailnetNeedsApproval = "needs_approval"
	// TailnetOffline is a node that has not reached its control server since it
	// started, or has been stopped. It serves the host's network alone.
	TailnetOffline = "offline"
)

// The ways in which a TailnetPath can run.
const (
	PathDirect  = "direct"
	PathRelayed = "relayed"
	PathIdle    = "idle"
	// PathLAN is a Member's whose link passes the tailnet by.
	PathLAN = "lan"
)

// Tailnet is a node's standing on its tailnet. It holds no secret, and so no
// login link.
type Tailnet struct {
	State   string `json:"state"`
	Name    string `json:"name"`    // the full MagicDNS name
	Address string `json:"address"` // IPv4
	// KeyExpiresAt is zero for a node key that never expires.
	KeyExpiresAt time.Time `json:"key_expires_at,omitzero"`
	// ControlReachable may be false while the state is running: peers that are
	// already known stay in reach.
	ControlReachable bool `json:"control_reachable"`
	// Problem is one sentence with its remedy, or empty when all is well.
	Problem string `json:"problem,omitempty"`
	// Paths has the peers that carry the peer tag or have exchanged traffic with
	// the node, by address.
	Paths []TailnetPath `json:"paths"`
}

// TailnetPath is how packets reach one peer.
type TailnetPath struct {
	Address string `json:"address"` // an IP address, with no port
	Name    string `json:"name"`
	Path    string `json:"path"`
	// Relay is the DERP region or the peer relay of a relayed path.
	Relay string `json:"relay,omitempty"`
}
