package metrics

import "github.com/aether/aether/node/admin"

// Tailnet writes a node's standing on its tailnet, if it is on one.
func (s Scrape) Tailnet(t *admin.Tailnet, labels ...Label) {
	if t == nil {
		return
	}
	s.Flag("aether_tailnet_logged_in", "1 while the node is logged in to its tailnet.", t.State == admin.TailnetRunning, labels...)
	s.Flag("aether_tailnet_control_reachable", "1 while it hears from the control server.", t.ControlReachable, labels...)
	if !t.KeyExpiresAt.IsZero() {
		s.Gauge("aether_tailnet_key_expiry_timestamp_seconds", "When its node key expires.", float64(t.KeyExpiresAt.Unix()), labels...)
	}
}
