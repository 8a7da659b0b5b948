package plan

import (
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/agent"
)

// Policy holds the settings that decisions depend on.
type Policy struct {
	// BrokerPort and BootstrapPort are where the first of each would like to
	// listen, or 0 for anywhere.
	BrokerPort, BootstrapPort int
	// Join lists members that the orchestrator does not run.
	Join            []string
	OrchestratorURL string
	// SnapshotInterval is negative when rounds are run only on demand.
	SnapshotInterval time.Duration
	SnapshotMaxAge   time.Duration
	FailureThreshold int
	StartTimeout     time.Duration
	DrainTimeout     time.Duration
}

// World is what has been observed. None of it survives a restart, and no
// decision needs it to.
type World struct {
	// Components has an entry for each component of the state.
	Components map[agent.Name]Seen
	// Witnesses are the brokers, managed or not, whose last poll was answered.
	Witnesses []*admin.Status
	// Mesh follows the tasks that belong to no one component.
	Mesh Progress
	// SnapshotGeneration is the topology of which a round was last taken.
	SnapshotGeneration uint64
}

// Seen is what has been observed of one component.
type Seen struct {
	Progress
	// Age is how long the component has had its revision.
	Age time.Duration
	// Process is its latest, of whichever launch, or nil.
	Process *agent.Process
	// Address is that process's main port, as host:port.
	Address string
	// Answering is true when that process answered its last poll.
	Answering bool
	// Failures counts the polls that it has failed in a row.
	Failures int
	// Silence is the time since the poll that it last answered was sent.
	Silence time.Duration
	// Adrift is how long a publisher or subscriber has said that it has no broker.
	Adrift time.Duration
	// Broker is a broker's last answer, and nil unless Answering.
	Broker *admin.Status
	// Incarnation is empty until a broker's process has answered once.
	Incarnation string
}

// Progress follows tasks. There is at most one under way for each component.
type Progress struct {
	Busy bool
	// Last is the latest task of this revision to have ended, if any.
	Last Result
}

// Result is how a task ended.
type Result struct {
	Verb Verb
	// Error is empty after a success.
	Error string
	// Failures counts the times in a row that this verb has failed.
	Failures int
	// Age is how long ago it ended.
	Age time.Duration
	// Snapshots are what Search found.
	Snapshots []admin.Snapshot
}

// Verb is a kind of task.
type Verb string

// The verbs. Each is safe to repeat, since a restart forgets which were done.
const (
	Start Verb = "start"
	Stop  Verb = "stop"
	Kill  Verb = "kill"
	// Forget clears away a stopped component's data, or sets it aside.
	Forget Verb = "forget"
	// Search polls every broker anew, and asks each for its snapshot of Subject.
	Search Verb = "search"
	// Recover has Brokers[0] take over from Subject.
	Recover Verb = "recover"
	Drain   Verb = "drain"
	Undrain Verb = "undrain"
	Freeze  Verb = "freeze"
	Thaw    Verb = "thaw"
	// Move has Brokers[0] advise the component to move to Subject.
	Move Verb = "move"
	// Unlist has any of the Brokers take the incarnation Subject off the roster.
	Unlist Verb = "unlist"
	// Snapshot has any of the Brokers run a round that covers them all.
	Snapshot Verb = "snapshot"
)

// Action is a command to commit, or else a task to carry out.
type Action struct {
	Command *Command

	Verb Verb
	// Name is zero for a task of the whole mesh.
	Name agent.Name
	// Spec is what to Start.
	Spec agent.Spec
	// Brokers are the addresses to call.
	Brokers []string
	Subject string
	// KeepData tells Forget to delete nothing.
	KeepData bool
}

func (r Result) succeeded(verb Verb) bool { return r.Verb == verb && r.Error == "" }

func (r Result) failed(verb Verb) bool { return r.Verb == verb && r.Error != "" }

// resting reports whether verb has failed too lately to be tried again.
func (r Result) resting(verb Verb) bool { return r.failed(verb) && r.Age < Backoff(r.Failures+1) }

const (
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// stableAfter is how long a component must run for its next crash to count
	// as its first.
	stableAfter = 10 * time.Second
	// CrashLoop is how many crashes in quick succession show that a component
	// will not be back soon.
	CrashLoop = 4
)

// Backoff is the pause after so many crashes in quick succession. The first
// costs nothing, and each further one doubles it.
func Backoff(crashes int) time.Duration {
	if crashes <= 1 {
		return 0
	}
	const maxDoublings = 16
	return min(firstBackoff<<min(crashes-2, maxDoublings), maxBackoff)
}
