package plan

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/agent"
)

const tick = 50 * time.Millisecond

// rig steps the real decisions and state against a model of a host.
type rig struct {
	*testing.T
	policy Policy
	state  *State
	log    []Command
	// story has one line for each change but those of phase.
	story []string
	now   time.Duration

	// The host, which outlives the orchestrator.
	processes map[agent.Name]*fake
	disks     map[agent.Name]string // incarnations
	roster    map[string]bool
	snapshots map[string]time.Duration // by address: when it was taken
	starts    map[agent.Name][]time.Duration
	kept      []agent.Name
	// faults makes tasks fail, and crashers makes processes exit at once.
	faults   map[Verb]error
	crashers map[agent.Name]bool
	stuck    bool // no drain ever ends

	// What the orchestrator loses when it dies.
	memory             map[agent.Name]*memo
	snapshotGeneration uint64
}

type fake struct {
	agent.Process
	// silent fails polls, and suspected is also dead to memberlist.
	silent, suspected bool
	failures          int
	answered          bool
	recovered         bool
	drained           bool
	at                string // a client's broker
}

type memo struct {
	revision     uint64
	since, ended time.Duration
	last         Result
}

func broker(id int) agent.Name     { return agent.Name{Kind: agent.Broker, ID: id} }
func subscriber(id int) agent.Name { return agent.Name{Kind: agent.Subscriber, ID: id} }

func address(port int) string { return fmt.Sprintf("host:%d", port) }

// newRig returns the demo's mesh, settled, with its story wiped.
func newRig(t *testing.T) *rig {
	r := &rig{
		T: t, state: &State{},
		policy: Policy{
			BrokerPort: 8000, BootstrapPort: 7000, OrchestratorURL: "http://host:9000",
			SnapshotMaxAge: 45 * time.Second, FailureThreshold: 3, StartTimeout: time.Minute, DrainTimeout: 30 * time.Second,
		},
		processes: map[agent.Name]*fake{}, disks: map[agent.Name]string{}, roster: map[string]bool{},
		snapshots: map[string]time.Duration{}, starts: map[agent.Name][]time.Duration{},
		faults: map[Verb]error{}, crashers: map[agent.Name]bool{}, memory: map[agent.Name]*memo{},
	}
	r.must(Command{Op: OpAdd, Add: &Component{Name: agent.Name{Kind: agent.Bootstrap}}})
	r.must(Command{Op: OpSeed})
	r.settle()
	r.story = nil
	return r
}

func (r *rig) apply(cmd Command) Outcome {
	cmd.At = time.Unix(0, 0).UTC().Add(r.now)
	r.log = append(r.log, cmd)
	out := r.state.Apply(cmd)
	for _, c := range out.Changes {
		line := fmt.Sprintf("%s %s", c.Component.Name, c.What)
		switch c.What {
		case PhaseChanged:
			continue
		case RecoveryStarted, Recovered:
			line += " " + string(c.Component.Recovery.Path)
		case RecoveryFailed:
			line += " " + c.Component.Recovery.Failure
		case Reassigned:
			line += fmt.Sprintf(" %d>%d", c.OldBrokerID, c.Component.BrokerID)
		}
		r.story = append(r.story, line)
	}
	return out
}

func (r *rig) must(cmd Command) {
	r.Helper()
	if out := r.apply(cmd); out.Refusal != nil {
		r.Fatalf("%s was refused: %s", cmd.Op, out.Refusal.Detail)
	}
}

// restart is the orchestrator's kill -9: the state is rebuilt from the log as
// it is stored, and all else is forgotten.
func (r *rig) restart() {
	r.Helper()
	var log []Command
	if stored, err := json.Marshal(r.log); err != nil || json.Unmarshal(stored, &log) != nil {
		r.Fatal("the log does not survive JSON")
	}
	rebuilt := &State{}
	for _, cmd := range log {
		rebuilt = rebuilt.Clone()
		rebuilt.Apply(cmd)
	}
	if !reflect.DeepEqual(rebuilt, r.state) {
		r.Fatalf("the log replays to\n%+v\nand the state was\n%+v", rebuilt, r.state)
	}
	r.state, r.memory, r.snapshotGeneration = rebuilt, map[agent.Name]*memo{}, 0
	for name, p := range r.processes {
		if p.failures = 0; !p.Running {
			delete(r.processes, name)
		}
	}
}

func (r *rig) kill(name agent.Name) {
	if p := r.processes[name]; p != nil {
		p.Running, p.Failed, p.Exit = false, true, "signal: killed"
	}
}

func (r *rig) status(p *fake) *admin.Status {
	s := &admin.Status{
		Broker: address(p.Port), BrokerID: p.Name.ID, Incarnation: r.disks[p.Name], Health: admin.Health{Status: "ok", Ready: true},
	}
	if p.drained {
		s.Health = admin.Health{Status: "drained"}
	}
	if p.recovered {
		s.Recovery = &admin.Recovery{Finished: true}
	}
	for incarnation := range r.roster {
		m := admin.Member{Incarnation: incarnation}
		for name, other := range r.processes {
			m.Alive = m.Alive || r.disks[name] == incarnation && other.Running && !other.suspected
		}
		s.Members = append(s.Members, m)
	}
	for name, client := range r.processes {
		if client.Running && client.at == s.Broker {
			s.Clients = append(s.Clients, admin.Peer{Name: name.String()})
		}
	}
	return s
}

func (r *rig) remember(name agent.Name, revision uint64) (*memo, Progress) {
	m := r.memory[name]
	if m == nil || m.revision != revision {
		m = &memo{revision: revision, since: r.now}
		r.memory[name] = m
	}
	m.last.Age = r.now - m.ended
	return m, Progress{Last: m.last}
}

func (r *rig) world() World {
	w := World{Components: map[agent.Name]Seen{}, SnapshotGeneration: r.snapshotGeneration}
	_, w.Mesh = r.remember(agent.Name{}, 0)
	for _, c := range r.state.Components {
		m, progress := r.remember(c.Name, c.Revision)
		seen := Seen{Progress: progress, Age: r.now - m.since}
		if p := r.processes[c.Name]; p != nil {
			seen.Process, seen.Address = new(p.Process), address(p.Port)
			seen.Answering, seen.Failures, seen.Silence = p.Running && !p.silent, p.failures, time.Duration(p.failures)*tick
			if seen.Answering && c.Name.Kind == agent.Broker {
				seen.Broker = r.status(p)
				w.Witnesses = append(w.Witnesses, seen.Broker)
				p.answered = true
			}
			if p.answered && p.Running {
				seen.Incarnation = r.disks[c.Name]
			}
		}
		w.Components[c.Name] = seen
	}
	return w
}

// step is one pass of the loop, and reports whether anything was done.
func (r *rig) step() bool {
	r.Helper()
	r.now += tick
	r.moveOn()
	actions := Decide(r.policy, r.state, r.world())
	for _, a := range actions {
		if a.Command != nil {
			r.must(*a.Command)
			continue
		}
		m := r.memory[a.Name]
		result := Result{Verb: a.Verb}
		err := r.faults[a.Verb]
		if err == nil {
			result.Snapshots, err = r.perform(a)
		}
		if err != nil {
			result.Error, result.Failures = err.Error(), m.last.Failures+1
		}
		m.last, m.ended = result, r.now
	}
	return len(actions) > 0
}

// moveOn lets polls fail, and clients fail over as they do by themselves.
func (r *rig) moveOn() {
	var live []string
	for _, b := range r.state.All(agent.Broker) {
		if p := r.processes[b.Name]; p != nil && p.Running && !p.suspected && !p.drained {
			live = append(live, address(p.Port))
		}
	}
	for _, p := range r.processes {
		if p.silent {
			p.failures++
		}
		if p.at != "" && len(live) > 0 && !slices.Contains(live, p.at) {
			p.at = live[len(live)-1]
		}
	}
}

func (r *rig) perform(a Action) ([]admin.Snapshot, error) {
	switch a.Verb {
	case Start:
		return nil, r.start(a.Spec)
	case Stop, Kill:
		r.kill(a.Name)
	case Forget:
		delete(r.processes, a.Name)
		delete(r.disks, a.Name)
		if a.KeepData && a.Name.Kind == agent.Broker {
			r.kept = append(r.kept, a.Name)
		}
	case Search:
		if at, ok := r.snapshots[a.Subject]; ok && len(r.world().Witnesses) > 0 {
			return []admin.Snapshot{{SnapshotID: "round", AgeSeconds: new((r.now - at).Seconds())}}, nil
		}
	case Recover:
		r.processes[a.Name].recovered = true
	case Freeze, Thaw:
		p := r.processes[a.Name]
		p.silent, p.suspected, p.failures = a.Verb == Freeze, a.Verb == Freeze, 0
	case Undrain:
		r.processes[a.Name].drained = false
	case Drain:
		r.processes[a.Name].drained = !r.stuck
	case Move:
		r.processes[a.Name].at = a.Subject
	case Unlist:
		delete(r.roster, a.Subject)
		r.must(Command{Op: OpUnlisted, Incarnation: a.Subject})
	case Snapshot:
		for _, addr := range a.Brokers {
			r.snapshots[addr] = r.now
		}
		r.snapshotGeneration = r.state.Generation
	}
	return nil, nil
}

func (r *rig) start(spec agent.Spec) error {
	if old := r.processes[spec.Name]; old != nil && old.Running {
		r.Errorf("%s was started while it was running", spec.Name)
		return errors.New("it is already running")
	}
	p := &fake{Process: agent.Process{Spec: spec, Running: true}}
	r.processes[spec.Name] = p
	r.starts[spec.Name] = append(r.starts[spec.Name], r.now)
	switch spec.Name.Kind {
	case agent.Broker:
		if len(spec.Peers) == 0 {
			r.Errorf("%s was told to join nobody", spec.Name)
		}
		if r.disks[spec.Name] == "" {
			r.disks[spec.Name] = fmt.Sprint("incarnation-", spec.Launch)
			r.roster[r.disks[spec.Name]] = true
		}
		p.Running = r.roster[r.disks[spec.Name]] // one that is off the roster exits 0
	case agent.Publisher, agent.Subscriber:
		p.at = spec.Peers[0]
	}
	if r.crashers[spec.Name] {
		r.kill(spec.Name)
	}
	return nil
}

func (r *rig) run(d time.Duration) {
	r.Helper()
	for end := r.now + d; r.now < end; {
		r.step()
	}
}

// settle steps until all is as wanted, and stays so.
func (r *rig) settle() {
	r.Helper()
	for end := r.now + 10*time.Minute; r.step() || Unsettled(r.policy, r.state, r.world()) != "" || !r.allHome(); {
		if r.now > end {
			r.Fatalf("never settled: %s\n%s", Unsettled(r.policy, r.state, r.world()), strings.Join(r.story, "\n"))
		}
	}
}

func (r *rig) allHome() bool {
	return !slices.ContainsFunc(r.state.All(agent.Subscriber), func(c *Component) bool {
		home := r.state.Broker(c.BrokerID)
		return home != nil && r.processes[c.Name].at != home.Address
	})
}

func (r *rig) wantStory(want ...string) {
	r.Helper()
	if !slices.Equal(r.story, want) {
		r.Fatalf("the story is\n  %s\nwant\n  %s", strings.Join(r.story, "\n  "), strings.Join(want, "\n  "))
	}
	r.story = nil
}
