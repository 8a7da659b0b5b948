package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/node/admin"
)

// restartGap lets every broker be polled between two brokers' restarts.
const restartGap = 2 * time.Second

// outdated reports whether the process has another binary or other settings than
// its agent would now start it with.
func (s step) outdated() bool { return s.standing() == Up && s.alive() && s.seen.Process.Outdated }

// upgrade restarts an outdated process in place, on the same data. The leader
// also goes by what it tells brokers itself, where another orchestrator's view may differ.
func (s step) upgrade() *Action {
	retuned := s.isBroker() && s.standing() == Up && s.alive() && s.seen.Process.SnapshotInterval != s.SnapshotInterval
	if !s.outdated() && !retuned || s.upgradeObstacle() != "" {
		return nil
	}
	return s.commit(Command{Op: OpUpgrade})
}

// upgradeObstacle says why a broker must not be restarted now. They take turns,
// so a build or a setting that does not work costs the mesh one of them.
func (s step) upgradeObstacle() string {
	own := s.seen.Broker
	switch {
	case !s.isBroker():
		return ""
	case s.c.Drill != nil:
		return "it is drained, or in another drill"
	case own == nil:
		return "it does not answer"
	case own.Journal.Storage == "memory" && own.PeerCount == 0:
		return "it has the only copy of its messages, in memory ('aether mesh kill' gives them up)"
	}
	// New settings may be the very remedy for a mesh that is short of brokers.
	stalled := own.Health.AcksWait != ""
	// The others wait for one that is sick, so it must not wait for them.
	sick := own.Health.Status == admin.HealthDiskFault || own.PeerCount == 0
	for _, b := range s.state.All(agent.Broker) {
		switch seen := s.world.Components[b.Name]; {
		case b.Name == s.c.Name, b.Homeless && stalled:
		case b.Phase != Running, b.Drill != nil, !seen.Answering:
			return fmt.Sprintf("%s is out of service", b.Name)
		case b.Unproven, seen.Age < restartGap, b.Crashes > 0 && seen.Age < stableAfter:
			return fmt.Sprintf("%s has only just come up", b.Name)
		case !sick && s.world.Hosts[b.Host].Standing == Up && seen.Process.Outdated && b.Name.ID < s.c.Name.ID:
			return fmt.Sprintf("%s goes first", b.Name)
		}
	}
	if s.brokerMoving() {
		return "a broker is moving"
	}
	if sick {
		return ""
	}
	for _, w := range s.world.Witnesses {
		unlinked := slices.ContainsFunc(w.Members, func(m admin.Member) bool { return !m.Linked })
		if w != own && (!w.Health.Ready || w.Health.Status == admin.HealthCatchingUp) || unlinked && !stalled {
			return fmt.Sprintf("broker-%d is %s: %s", w.BrokerID, w.Health.Status, w.Health.Detail)
		}
	}
	return ""
}

// Outdated says why a component has yet to get its agent's binary and settings,
// and is empty if it has them.
func Outdated(s *State, w World, c *Component) string {
	one := step{decider: decider{state: s, world: w}, c: c, seen: w.Components[c.Name]}
	if !one.outdated() {
		return ""
	}
	if obstacle := one.upgradeObstacle(); obstacle != "" {
		return "its restart for a new binary or new settings waits, since " + obstacle
	}
	return "it is about to restart for a new binary or new settings"
}
