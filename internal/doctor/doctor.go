// Package doctor examines one machine and the mesh as that machine reaches it, and
// says what to fix. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/aether/aether/node/admin"
)

// Level is how bad a finding is.
type Level string

const (
	OK      Level = "ok"
	Warning Level = "warning"
	Failure Level = "failure"
)

// checks are in the order of the report.
var checks = []string{"config", "ports", "disk", "clock", "keys", "peers", "running", "tailnet"}

// Finding is one fact. All but those that are OK have a Fix.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Port is one that the machine listens on, or would.
type Port struct {
	Role, Host string
	Number     int
	// Movable ones give way to a free port.
	Movable bool
	// Gateway is true for MQTT's and NATS's.
	Gateway bool
}

// Patient is what to examine. Whatever is empty is left out, but the functions are required.
type Patient struct {
	// Settings says where they come from.
	Settings string
	Problems []string
	Warnings []string

	Ports    []Port
	DataDirs []string

	KeyFile, CertFile, CertKeyFile string
	// SecretFiles are others that only their owner should read.
	SecretFiles []string

	// Brokers and Orchestrators are where to begin, and Join has further members, all as host:port.
	Brokers, Orchestrators, Join []string
	// MayBeDown is for a mesh that this machine would start. Start says how.
	MayBeDown bool
	Start     string

	// Tailnet is nil for a machine whose settings name none.
	Tailnet *Tailnet

	// Dial opens plain connections. Status and Account log in.
	Dial    func(ctx context.Context, addr string) (net.Conn, error)
	Status  func(ctx context.Context, broker string) (admin.Status, error)
	Account func(ctx context.Context, orchestrator string) (Account, error)
	// Refused reports whether an error of theirs is about who may be let in.
	Refused func(error) bool
	// Timeout bounds each call of those. It may grow once the tailnet is joined.
	Timeout func() time.Duration
	Now     func() time.Time
}

// exam is one run of the checks.
type exam struct {
	Patient
	findings []Finding
	// keyed is true if the key file can be used.
	keyed bool
	// brokers have answered, by their addresses.
	brokers map[string]admin.Status
	// account is nil if no orchestrator has.
	account *Account
	// silent are the addresses that have let a timeout pass.
	silent map[string]bool
	// badLinks have been reported, by their two incarnations.
	badLinks map[[2]string]bool
}

// Examine runs every check.
func Examine(ctx context.Context, p Patient) []Finding {
	e := &exam{Patient: p, brokers: map[string]admin.Status{}, silent: map[string]bool{}, badLinks: map[[2]string]bool{}}
	e.checkConfig()
	e.checkDisks()
	e.checkClock()
	e.checkKeyFiles()
	e.checkPeers(ctx)
	e.checkPorts(ctx)
	e.checkNodes(ctx)
	e.checkTailnet()
	slices.SortStableFunc(e.findings, func(a, b Finding) int { return slices.Index(checks, a.Check) - slices.Index(checks, b.Check) })
	return e.findings
}

func (e *exam) add(check string, level Level, fix, format string, args ...any) {
	if f := (Finding{check, level, fmt.Sprintf(format, args...), fix}); !slices.Contains(e.findings, f) {
		e.findings = append(e.findings, f)
	}
}

func (e *exam) ok(check, format string, args ...any) { e.add(check, OK, "", format, args...) }

func (e *exam) warn(check, fix, format string, args ...any) {
	e.add(check, Warning, fix, format, args...)
}

func (e *exam) fail(check, fix, format string, args ...any) {
	e.add(check, Failure, fix, format, args...)
}

func (e *exam) checkConfig() {
	for _, problem := range e.Problems {
		e.fail("config", "correct that setting; docs/configuration.md lists them all", "%s", problem)
	}
	for _, warning := range e.Warnings {
		e.warn("config", "correct or remove that setting", "%s", warning)
	}
	if len(e.Problems) == 0 {
		e.ok("config", "using %s", e.Settings)
	}
}
