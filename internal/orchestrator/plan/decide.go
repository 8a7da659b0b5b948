package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/node/admin"
)

// Decide returns the next step towards the wanted state for each component
// that needs one, and for the mesh. It changes nothing. Called again with the
// same arguments it says the same, so a crash at any point loses no decision.
func Decide(policy Policy, s *State, w World) []Action {
	d := decider{Policy: policy, state: s, world: w}
	if a := d.registration(); a != nil {
		return []Action{*a}
	}
	var actions []Action
	placing := false
	for i := range s.Components {
		c := &s.Components[i]
		a := (step{decider: d, c: c, seen: w.Components[c.Name]}).next()
		// Each choice of a host, and each launch, bears on the next, which therefore waits for another pass.
		places := a != nil && a.Command != nil && slices.Contains([]Op{OpAssign, OpHomeless, OpLaunch, OpUpgrade}, a.Command.Op)
		if a != nil && (!places || !placing) {
			actions, placing = append(actions, *a), placing || places
		}
	}
	for i := range s.Extras {
		e := &s.Extras[i]
		if a := (extraStep{decider: d, e: e, seen: w.Extras[Key{e.Name, e.Host}]}).next(); a != nil {
			actions = append(actions, *a)
		}
	}
	if a := d.meshTask(); a != nil {
		actions = append(actions, *a)
	}
	return actions
}

type decider struct {
	Policy
	state *State
	world World
}

// step decides for one component. A nil action means wait.
type step struct {
	decider
	c    *Component
	seen Seen
}

func (s step) commit(cmd Command) *Action {
	cmd.Name, cmd.Revision = s.c.Name, s.c.Revision
	return &Action{Command: &cmd}
}

func (s step) do(task Action) *Action {
	if s.seen.Busy || s.seen.Last.resting(task.Verb) || task.Verb.ForAgent() && s.standing() != Up {
		return nil
	}
	task.Name, task.Host = s.c.Name, s.c.Host
	return &task
}

func (s step) standing() Standing { return s.world.Hosts[s.c.Host].Standing }

// hostLost reports whether what is on the component's host must be done without.
func (s step) hostLost() bool { return s.standing() == Down && !CutOff(s.state, s.world) }

// inTheWay reports whether a process has to end before the next step. One on a
// host that is lost is left behind instead.
func (s step) inTheWay() bool { return s.occupied() && !s.hostLost() }

// launched reports whether the process of the current launch was started.
func (s step) launched() bool { return s.seen.Process != nil && s.seen.Process.Launch == s.c.Launch }

// occupied reports whether a process of any launch is running.
func (s step) occupied() bool { return s.seen.Process != nil && s.seen.Process.Running }

func (s step) alive() bool { return s.launched() && s.occupied() }

func (s step) isBroker() bool { return s.c.Name.Kind == agent.Broker }

// ending says why the component is not alive.
func (s step) ending() string {
	switch {
	case !s.launched() && s.standing() == Down:
		return s.hostTrouble()
	case !s.launched():
		return "it ended while its agent was down"
	}
	return "its process ended (" + s.seen.Process.Exit + ")"
}

func (s step) next() *Action {
	switch s.c.Phase {
	case Starting:
		return s.starting()
	case Running:
		return s.running()
	case Waiting:
		return s.waiting()
	case Dead:
		return s.dead()
	case Replacing:
		return s.replacing()
	case Redistributing:
		return s.commit(Command{Op: OpRedistribute})
	case Draining:
		return s.draining()
	case Stopping:
		return s.stopping()
	}
	return nil
}

func (s step) starting() *Action {
	if s.outdated() && (s.seen.Broker == nil || !s.seen.Broker.Health.Ready) { // it may never be ready as it is
		return s.commit(Command{Op: OpUpgrade})
	}
	if action, up := s.bringUp(OpExited); !up {
		return action
	}
	if s.isBroker() && !s.seen.Broker.Health.Ready {
		return nil // catching up takes as long as it takes
	}
	return s.becomeReady()
}

// bringUp gets the current launch running and answering, or commits giveUp.
func (s step) bringUp(giveUp Op) (action *Action, up bool) {
	fail := func(reason string) (*Action, bool) { return s.commit(Command{Op: giveUp, Reason: reason}), false }
	switch {
	case s.seen.Last.failed(Start):
		return fail(s.seen.Last.Error)
	case !s.launched() && s.inTheWay():
		return s.do(Action{Verb: Stop}), false
	case !s.launched():
		if action, housed := s.house(); !housed {
			return action, false
		}
		if spec, ok := s.spec(); ok {
			return s.do(Action{Verb: Start, Spec: spec}), false
		}
		return nil, false
	case !s.alive():
		return fail(s.ending())
	case !s.c.Placed || s.c.Port != s.seen.Process.Port || s.c.StatusPort != s.seen.Process.StatusPort:
		return s.commit(Command{Op: OpPlaced, Port: s.seen.Process.Port, StatusPort: s.seen.Process.StatusPort}), false
	case s.seen.Answering:
		return nil, true
	case s.seen.Incarnation != "", s.standing() != Up:
		// It has been up, or cannot be watched, so it is judged like any running broker.
		if cause := s.causeOfDeath(); cause != "" {
			return fail(cause)
		}
	case s.seen.Age > s.StartTimeout && s.seen.Failures >= s.FailureThreshold:
		return fail(fmt.Sprintf("it did not answer within %v of its start", s.StartTimeout))
	}
	return nil, false
}

func (s step) becomeReady() *Action {
	cmd := Command{Op: OpReady}
	if b := s.seen.Broker; b != nil {
		cmd.Address, cmd.Incarnation = b.Broker, b.Incarnation
		if b.Recovery != nil {
			cmd.Shortfall = b.Recovery.Shortfall
		}
	}
	return s.commit(cmd)
}

// running leaves a silent client or bootstrap node alone while its host is up:
// nothing waits for it, and a frozen subscriber catches up whole when it thaws.
func (s step) running() *Action {
	stable := s.seen.Age >= stableAfter
	switch left := s.isBroker() && s.launched() && !s.occupied() && !s.seen.Process.Failed; {
	case left && s.seen.Last.Verb != Search: // which renews what the peers say of their roster
		return s.do(Action{Verb: Search, Subject: s.c.Address})
	case left && s.expelled():
		return s.leaveExpelled()
	case s.isBroker():
		if cause := s.causeOfDeath(); cause != "" {
			cmd := Command{Op: OpDeclareDead, Reason: cause, Stable: stable}
			if s.alive() {
				cmd.Silence = s.seen.Silence
			}
			return s.commit(cmd)
		}
		if s.c.Unproven && s.seen.Answering && s.seen.Age >= s.UpgradePause {
			return s.commit(Command{Op: OpProven})
		}
		if s.c.Drill != nil {
			return s.drilling()
		}
	case !s.alive() || s.standing() != Up:
		if cause := s.causeOfDeath(); cause != "" {
			return s.commit(Command{Op: OpExited, Reason: cause, Stable: stable})
		}
	case s.c.Name.Kind == agent.Subscriber && !slices.Contains(s.OrchestratorURLs, s.seen.Process.OrchestratorURL):
		// It was adopted, and would ask whoever has the old address now.
		return s.commit(Command{Op: OpLaunch})
	case s.c.Name.Kind != agent.Bootstrap && s.stranded():
		return s.commit(Command{Op: OpLaunch})
	}
	if s.readdressed() {
		return s.commit(Command{Op: OpLaunch})
	}
	if a := cmp.Or(s.relocate(), s.upgrade()); a != nil || s.c.Name.Kind != agent.Subscriber {
		return a
	}
	return s.keepHome()
}

// readdressed reports whether it is time to restart a process that listens on
// its host's former address. Brokers take turns.
func (s step) readdressed() bool {
	h := s.state.Host(s.c.Host)
	if s.standing() != Up || h.Private || !s.alive() {
		return false
	}
	if p := s.seen.Process; p.OnTailnet == h.OnTailnet && (p.OnTailnet || p.Host == h.Address) {
		return false
	}
	return !s.isBroker() || !s.anyOther(func(b *Component) bool { return b.Phase == Starting && b.Crashes == 0 && !b.Homeless })
}

// strandedAfter is longer than any failover.
const strandedAfter = 5 * time.Second

// stranded reports whether a client cannot find the mesh, since every broker that
// it was told of has gone.
func (s step) stranded() bool {
	serving := s.state.serving()
	known := slices.ContainsFunc(serving, func(b *Component) bool { return slices.Contains(s.seen.Process.Peers, b.Address) })
	return s.seen.Adrift >= strandedAfter && len(serving) > 0 && !known
}

func (s step) waiting() *Action {
	switch {
	case s.inTheWay():
		return s.do(Action{Verb: Stop})
	case s.seen.Age < Backoff(s.c.Crashes):
		return nil
	case s.c.Crashes > 1 && s.expelled():
		return s.leaveExpelled()
	}
	return s.commit(Command{Op: OpLaunch})
}

// moveInterval paces advice to a subscriber that stays away from its broker.
const moveInterval = 2 * time.Second

// keepHome keeps a subscriber assigned to a broker that can serve it, and on it.
func (s step) keepHome() *Action {
	home := s.state.Broker(s.c.BrokerID)
	if home == nil || home.Leaving() || home.In(Resting) || home.Homeless || home.Phase == Waiting && home.Crashes >= CrashLoop {
		if s.state.leastLoaded() == nil {
			return nil
		}
		return s.commit(Command{Op: OpReassign})
	}
	at := s.world.BrokersOf(s.c.Name)
	if home.Phase != Running || home.Drill != nil || !s.world.Components[home.Name].Answering || len(at) != 1 || at[0].Incarnation == home.Incarnation {
		return nil
	}
	if s.seen.Last.Verb == Move && s.seen.Last.Age < moveInterval {
		return nil
	}
	return s.do(Action{Verb: Move, Brokers: []string{at[0].Broker}, Subject: home.Address})
}

// Serves reports whether a native client of that name is connected. A gateway's
// client does not count, since it may call itself anything and cannot be moved.
func Serves(broker *admin.Status, name string) bool {
	return slices.ContainsFunc(broker.Clients, func(c admin.Connection) bool { return c.Protocol == "" && c.Name == name })
}

// BrokersOf returns the brokers that a publisher or subscriber is connected to.
func (w World) BrokersOf(client agent.Name) []*admin.Status {
	name := client.String()
	var hosts []*admin.Status
	for _, b := range w.Witnesses {
		if Serves(b, name) {
			hosts = append(hosts, b)
		}
	}
	return hosts
}

func (s step) draining() *Action {
	stop := func(drained bool, reason string) *Action {
		return s.commit(Command{Op: OpStop, Drained: drained, Reason: reason, Incarnation: s.seen.Incarnation})
	}
	switch b := s.seen.Broker; {
	case !s.alive() && s.standing() == Pending:
		return nil
	case !s.alive(), s.standing() == Down && s.seen.Failures >= s.FailureThreshold:
		return stop(false, "it is not running, so it cannot be drained")
	case b != nil && b.Health.Status == admin.HealthDrained && s.seen.Silence <= s.seen.Age && !s.anyOther(func(o *Component) bool { return o.In(Killing) }):
		// An answer from before the removal may rest on a broker that has died since.
		if s.anyOther(func(o *Component) bool { return o.Phase != Running && !o.Leaving() }) {
			return stop(false, "it is drained, but another broker is out of service")
		}
		return stop(true, "it is drained")
	case s.seen.Age > s.DrainTimeout && (b == nil || b.Health.MovingRecordings == 0): // those take as long as they are large
		return stop(false, fmt.Sprintf("it did not drain within %v", s.DrainTimeout))
	case s.c.In(Freezing, Hanging, Thawing) && s.seen.Last.Verb == "":
		return s.do(Action{Verb: Thaw})
	case b == nil:
		return nil
	case len(s.witnesses()) == 0 && b.PeerCount == 0 && !s.anyOther(func(o *Component) bool { return !o.Leaving() }):
		return stop(false, "no other broker is left to take what it holds")
	case s.seen.Last.succeeded(Drain):
		return nil
	}
	return s.do(Action{Verb: Drain, Brokers: []string{s.seen.Address}})
}

// anyOther reports whether some other managed broker satisfies the test.
func (s step) anyOther(test func(*Component) bool) bool {
	return slices.ContainsFunc(s.state.All(agent.Broker), func(other *Component) bool { return other != s.c && test(other) })
}

func (s step) stopping() *Action {
	switch {
	case s.seen.Last.succeeded(Forget) && !s.occupied():
		return s.commit(Command{Op: OpRemoved, KeptIn: s.seen.Last.KeptIn})
	case s.standing() == Down:
		return s.commit(Command{Op: OpRemoved, Unreached: true})
	case s.occupied():
		return s.do(Action{Verb: Stop})
	}
	return s.do(Action{Verb: Forget, KeepData: !s.c.Drained})
}

// meshTask tidies the roster, and has a round taken of each new topology, so
// that the next death can take Path A without waiting for the interval.
func (d decider) meshTask() *Action {
	running := d.state.All(agent.Broker, Running)
	var addrs []string
	for _, b := range running {
		if d.world.Components[b.Name].Answering && !b.In(Killing, Freezing, Hanging) {
			addrs = append(addrs, b.Address)
		}
	}
	switch mesh := d.world.Mesh; {
	case mesh.Busy || len(addrs) == 0 || mesh.Last.resting(mesh.Last.Verb):
		return nil
	case len(d.state.Retired) > 0:
		return &Action{Verb: Unlist, Brokers: addrs, Subject: d.state.Retired[0]}
	case len(addrs) == len(running) && d.snapshotDue():
		return &Action{Verb: Snapshot, Brokers: addrs}
	}
	return nil
}

func (d decider) snapshotDue() bool {
	return d.SnapshotInterval >= 0 && d.state.Snapshotted != d.state.Generation &&
		len(d.state.All(agent.Broker, Running)) > 1
}
