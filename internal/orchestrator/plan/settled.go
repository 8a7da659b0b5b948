package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/node/admin"
)

// Unsettled says what keeps the mesh from being as it is wanted, with every
// client connected and a snapshot taken. It is empty when nothing does.
func Unsettled(policy Policy, s *State, w World) string {
	d := decider{Policy: policy, state: s, world: w}
	hasBrokers := len(s.All(agent.Broker)) > 0
	for _, c := range s.Components {
		isClient := c.Name.Kind == agent.Publisher || c.Name.Kind == agent.Subscriber
		seen := w.Components[c.Name]
		switch {
		case isClient && !hasBrokers:
		case c.Homeless:
			return fmt.Sprintf("%s cannot start: %s", c.Name, c.Reason)
		case c.Phase == Starting && seen.Broker != nil:
			return fmt.Sprintf("%s is not ready: %s", c.Name, seen.Broker.Health.Detail)
		case c.Phase != Running && c.Reason != "":
			return fmt.Sprintf("%s is %s: %s", c.Name, c.Phase, c.Reason)
		case c.Phase != Running:
			return fmt.Sprintf("%s is %s", c.Name, c.Phase)
		case !seen.Answering, seen.Process.Launch != c.Launch:
			return fmt.Sprintf("%s does not answer", c.Name)
		case isClient && len(w.BrokersOf(c.Name)) == 0:
			return fmt.Sprintf("%s is connected to no broker", c.Name)
		case seen.Broker != nil && c.Drill == nil && !d.inOrder(seen.Broker):
			return fmt.Sprintf("%s is %s: %s", c.Name, seen.Broker.Health.Status, seen.Broker.Health.Detail)
		case c.Unproven:
			return fmt.Sprintf("%s has just been upgraded, and has yet to serve for %v", c.Name, d.UpgradePause)
		}
	}
	for i := range s.Components {
		if why := Outdated(s, w, &s.Components[i]); why != "" {
			return fmt.Sprintf("%s is outdated: %s", s.Components[i].Name, why)
		}
	}
	for _, h := range s.Hosts {
		if w.Hosts[h.Name].Standing == Pending {
			return fmt.Sprintf("the agent on %s does not answer", h.Name)
		}
	}
	for _, e := range s.Extras {
		if w.Hosts[e.Host].Standing == Up {
			return fmt.Sprintf("the previous %s is still on %s", e.Name, e.Host)
		}
	}
	if d.snapshotDue() {
		return "no snapshot has been taken: " + cmp.Or(w.Mesh.Last.Error, "the round is under way")
	}
	return ""
}

// inOrder reports whether a broker serves, has caught up, and has a link to each
// managed one. Those that others run may be away for as long as those like.
func (d decider) inOrder(b *admin.Status) bool {
	missed := func(m admin.Member) bool {
		return !m.Linked && slices.ContainsFunc(d.state.serving(), func(c *Component) bool { return c.Incarnation == m.Incarnation })
	}
	return b.Health.Ready && b.Health.Status != admin.HealthCatchingUp && !slices.ContainsFunc(b.Members, missed)
}
