package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/node/admin"
)

// expiryNotice is how long before its end a node key is warned of.
const expiryNotice = 14 * 24 * time.Hour

var tailnetLooks = map[string]Look{
	admin.TailnetRunning:       {"Logged in", "check", Good},
	admin.TailnetStarting:      {"Starting", "dots", Busy},
	admin.TailnetNeedsLogin:    {"Needs login", "alert", Bad},
	admin.TailnetNeedsApproval: {"Needs approval", "question", Warn},
	admin.TailnetOffline:       {"Offline", "cross", Bad},
}

// Standing is how a node stands on its tailnet.
type Standing struct {
	// Who is the node, as a sentence would call it.
	Who           string
	Name, Address string
	Login         Look
	// Key tells when the node key expires. Its tone is Quiet while that is far off.
	Key Look
	// Problem is empty while all is well.
	Problem string
}

// StandingOf describes a node's tailnet as of now.
func StandingOf(who string, t *admin.Tailnet, now time.Time) Standing {
	s := Standing{
		Who: who, Name: t.Name, Address: t.Address, Problem: t.Problem,
		Login: cmp.Or(tailnetLooks[t.State], Look{Short(t.State, 40), "question", Quiet}), Key: Look{None, "clock", Quiet},
	}
	switch {
	case t.KeyExpiresAt.IsZero() && t.State == admin.TailnetRunning:
		s.Key.Label = "Never expires"
	case t.KeyExpiresAt.IsZero():
	case !t.KeyExpiresAt.After(now):
		s.Key, s.Problem = Look{"Expired", "alert", Bad}, cmp.Or(s.Problem, "its key has expired")
	default:
		left := t.KeyExpiresAt.Sub(now)
		if s.Key.Label = "Expires in " + Age(left.Seconds()); left < expiryNotice {
			s.Key.Tone, s.Problem = Warn, cmp.Or(s.Problem, "its key expires in "+Age(left.Seconds()))
		}
	}
	return s
}

// TailnetIn reads it from an answer to GET /status, and returns nil if that has none.
func TailnetIn(raw json.RawMessage) *admin.Tailnet {
	var status struct{ Tailnet *admin.Tailnet }
	if json.Unmarshal(raw, &status) != nil {
		return nil
	}
	return status.Tailnet
}

// Standings lists each node that is on a tailnet. An orchestrator and its own agent are one.
func (m Mesh) Standings(now time.Time) (list []Standing) {
	own := m.Hosts.Tailnet
	if own != nil && !slices.ContainsFunc(m.Hosts.Hosts, func(h api.Host) bool {
		return h.Tailnet != nil && h.Tailnet.Name == own.Name && h.Tailnet.Address == own.Address
	}) {
		list = append(list, StandingOf("this orchestrator", own, now))
	}
	for _, h := range m.Hosts.Hosts {
		if h.Tailnet != nil {
			list = append(list, StandingOf("the host "+Short(h.Name, 60), h.Tailnet, now))
		}
	}
	for _, b := range m.Brokers {
		if b.Tailnet != nil {
			list = append(list, StandingOf(b.Hostname, b.Tailnet, now))
		}
	}
	return list
}

// Warnings are what every page says beside the Troubles. Several of a kind make one line.
func (m Mesh) Warnings(now time.Time) (lines []string) {
	ailing := slices.DeleteFunc(m.Standings(now), func(s Standing) bool { return s.Problem == "" })
	if len(ailing) == 1 {
		lines = append(lines, fmt.Sprintf("%s has a problem on the tailnet: %s", ailing[0].Who, ailing[0].Problem))
	} else if len(ailing) > 1 {
		lines = append(lines, fmt.Sprintf("%d nodes have a problem on the tailnet, such as %s: %s", len(ailing), ailing[0].Who, ailing[0].Problem))
	}
	warned := slices.DeleteFunc(slices.Clone(m.Hosts.Hosts), func(h api.Host) bool { return h.Warning == "" })
	if len(warned) == 1 {
		lines = append(lines, fmt.Sprintf("the host %s has a warning: %s", warned[0].Name, warned[0].Warning))
	} else if len(warned) > 1 {
		lines = append(lines, fmt.Sprintf("%d hosts have a warning, such as %s: %s", len(warned), warned[0].Name, warned[0].Warning))
	}
	return lines
}
