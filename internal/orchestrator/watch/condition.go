package watch

import (
	"time"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/internal/orchestrator/plan"
	"github.com/aether/aether/node/admin"
)

func conditionOf(c *plan.Component, seen plan.Seen) api.Condition {
	switch c.Phase {
	case plan.Dead, plan.Redistributing, plan.Waiting:
		return api.Dead
	case plan.Draining, plan.Stopping:
		return api.Leaving
	case plan.Starting, plan.Replacing:
		switch {
		case c.Homeless:
			return api.Unplaced
		case seen.Broker != nil && ConditionByHealth(seen.Broker.Health) == api.CatchingUp:
			return api.CatchingUp
		case c.Recovery != nil || c.Refills != 0:
			return api.Recovering
		}
		return api.Joining
	}
	switch {
	case seen.Process == nil || !seen.Process.Running:
		return api.Dead
	case c.In(plan.Freezing):
		return api.Frozen
	case seen.Failures > 0:
		return api.Suspect
	case seen.Adrift >= time.Second:
		return api.Disconnected
	case seen.Broker != nil:
		return ConditionByHealth(seen.Broker.Health)
	}
	return api.Healthy
}

// ConditionByHealth counts a broker as healthy when only its peers are missing.
func ConditionByHealth(h admin.Health) api.Condition {
	switch c := api.Condition(h.Status); c {
	case api.Joining, api.CatchingUp, api.Draining, api.Drained, api.DiskFault:
		return c
	}
	return api.Healthy
}

func IsDrained(b *admin.Status) bool { return b != nil && b.Health.Status == admin.HealthDrained }
