package tailnet

import (
	"net/http"

	"tailscale.com/client/local"
)

// unpooled returns a client of the same API that keeps no spare connections.
// A request that is given up while it dials would leave one that has never been
// used. tsnet's Close waits five seconds for such a connection, and then leaks it.
// The connections are in memory, so a new one costs little.
func unpooled(c *local.Client) *local.Client {
	return &local.Client{Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}}
}
