package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aether/aether/node/admin"
)

const reusableKey = "make a reusable auth key or an OAuth secret, and pass it to 'aether up' with --tailnet-auth-key-file"

// Tailnet is the one that a machine's settings name.
type Tailnet struct {
	// Join puts this process on it, if some addresses need that.
	Join func(ctx context.Context, addrs []string) error
	// StartsNodes is true where nodes log in unattended, and so need an auth key.
	StartsNodes bool
	// AuthKey returns that key, or "".
	AuthKey func() (string, error)

	failure error
}

// need tries no second time what has failed.
func (t *Tailnet) need(ctx context.Context, addrs []string) {
	if t != nil && t.failure == nil && len(addrs) > 0 {
		t.failure = t.Join(ctx, addrs)
	}
}

func (e *exam) checkTailnet() {
	if t := e.Tailnet; t != nil {
		if t.failure != nil {
			e.fail("tailnet", "check the auth key and the control server; until then, what it says of tailnet addresses is void", "this command cannot join the tailnet: %v", t.failure)
		}
		switch key, err := t.AuthKey(); {
		case err != nil:
			e.fail("tailnet", reusableKey, "%v", err)
		case !t.StartsNodes:
		case key == "":
			e.warn("tailnet", reusableKey, "no reusable auth key is at hand, so a replacement broker or an expired login waits for a person")
		case strings.HasPrefix(key, "tskey-client-"):
			e.ok("tailnet", "an OAuth secret is at hand")
		default:
			e.ok("tailnet", "an auth key is at hand; only the control server knows whether it is reusable")
		}
	}
	for _, s := range e.byID() {
		e.checkLogin(fmt.Sprint("broker-", s.BrokerID), s.Tailnet)
		for _, m := range s.Members {
			if m.Path == admin.PathRelayed && m.Linked {
				e.warn("tailnet", "let UDP pass between the two machines, or give one of them a public address",
					"the link between broker-%d and broker-%d is relayed, and so slow", min(s.BrokerID, m.BrokerID), max(s.BrokerID, m.BrokerID))
			}
		}
	}
	if e.account == nil {
		return
	}
	for _, h := range e.account.Hosts.Hosts {
		if e.checkLogin("the host "+h.Name, h.Tailnet); h.Warning != "" {
			e.warn("tailnet", reusableKey, "the host %s: %s", h.Name, h.Warning)
		}
	}
}

func (e *exam) checkLogin(who string, t *admin.Tailnet) {
	if t == nil {
		return
	}
	expires := t.KeyExpiresAt
	switch {
	case t.State != admin.TailnetRunning:
		e.fail("tailnet", "see its log for a login link, or give it a valid auth key", "the login of %s is in the state %s: %s", who, t.State, t.Problem)
	case !expires.IsZero() && expires.Sub(e.Now()) < expiryNotice:
		e.warn("tailnet", "disable key expiry for it in the tailnet's admin console, or keep a reusable auth key at hand",
			"the tailnet key of %s expires on %s", who, expires.Format(time.DateOnly))
	case t.Problem != "":
		e.warn("tailnet", "see the tailnet's admin console", "%s: %s", who, t.Problem)
	default:
		e.ok("tailnet", "%s is logged in as %s", who, t.Name)
	}
}
