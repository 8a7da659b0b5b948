package plan

import (
	"slices"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/node/admin"
)

// extraStep decides for one extra. A broker's may hold what no other has, so it
// is drained before it is stopped, and started for that if need be: even one
// that seems to have left by itself may have been cut short.
type extraStep struct {
	decider
	e    *Extra
	seen Seen
}

func (s extraStep) commit(cmd Command) *Action {
	cmd.Name, cmd.Host, cmd.Revision = s.e.Name, s.e.Host, s.e.Revision
	return &Action{Command: &cmd}
}

func (s extraStep) do(task Action) *Action {
	if s.seen.Busy || s.seen.Last.resting(task.Verb) {
		return nil
	}
	task.Name, task.Host, task.Extra = s.e.Name, s.e.Host, true
	return &task
}

func (s extraStep) next() *Action {
	host, p := s.world.Hosts[s.e.Host], s.seen.Process
	running := p != nil && p.Running
	switch {
	case s.state.awaitsSuccessor(s.e):
		return nil
	case host.Standing == Down && s.e.Planned && !s.e.Spent: // the roster must not wait for it
		return s.commit(Command{Op: OpAbandonExtra})
	case host.Standing != Up:
		return nil
	case s.e.Spent && running:
		return s.do(Action{Verb: Stop})
	case s.e.Spent && s.seen.Last.succeeded(Forget):
		return s.commit(Command{Op: OpClearExtra, KeptIn: s.seen.Last.KeptIn})
	case s.e.Spent:
		return s.do(Action{Verb: Forget, KeepData: !s.e.Drained})
	case running:
		return s.draining(host)
	case s.seen.Last.failed(Start), p != nil && p.Launch == s.e.Launch && (p.Failed || p.Adopted):
		if s.e.Retries+1 >= CrashLoop {
			return s.spend(false)
		}
		return s.commit(Command{Op: OpRetryExtra})
	case p != nil && p.Launch == s.e.Launch: // one that is off the roster leaves by itself, once it has drained
		return s.spend(false)
	case s.e.Retries > 0 && s.seen.Age < Backoff(s.e.Retries+2):
		return nil
	}
	peers := s.members()
	if len(s.world.Witnesses) == 0 || len(peers) == 0 {
		return nil
	}
	return s.do(Action{Verb: Start, Spec: agent.Spec{Name: s.e.Name, Launch: s.e.Launch, Peers: peers, SnapshotInterval: s.SnapshotInterval}})
}

func (s extraStep) spend(drained bool) *Action {
	return s.commit(Command{Op: OpSpendExtra, Drained: drained, Incarnation: s.seen.Incarnation})
}

// draining has no time limit while the broker answers: nothing waits for it.
func (s extraStep) draining(host SeenHost) *Action {
	switch b := s.seen.Broker; {
	case b != nil && b.Health.Status == admin.HealthDrained:
		inService := !slices.ContainsFunc(s.state.All(agent.Broker), func(c *Component) bool { return c.Phase != Running || c.In(Killing) })
		return s.spend(s.e.Planned && inService)
	case b != nil && !s.seen.Last.succeeded(Drain):
		return s.do(Action{Verb: Drain, Brokers: []string{s.seen.Address}})
	case s.seen.Failures >= s.FailureThreshold && min(s.seen.Age, host.UpFor, s.seen.Last.age()) > s.DrainTimeout:
		return s.spend(false)
	}
	return nil
}
