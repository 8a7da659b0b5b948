// Package imports holds the directions in which Aether's packages may depend on each other,
// and what else can be read from their source: the Go API, metric names and routes.
package imports

import (
	"slices"
	"strings"
	"testing"
)

// layers run from the top down. A package imports only from lower layers, and from its
// own family: the packages under one name here. The longest name that fits is its own.
var layers = [][]string{
	{"cmd/aether", "node/cluster/internal/bench"},

	// Tools, which reach a mesh as its users and operators do.
	{"internal/console", "internal/doctor", "internal/chaos", "internal/bench", "internal/config", "internal/conformance"},

	// The control plane. Messages flow without it.
	{"internal/orchestrator"},
	{"internal/agent", "internal/workload"},
	{"internal/driver", "internal/bootstrap"},
	{"internal/statusapi"},

	// The Go API, which gives the logic below its goroutines, sockets and files.
	{"node/broker"},
	{"node/client", "node/cluster", "node/tailnet"},
	{"node/internal/sim", "node/internal/archive/keeper", "node/internal/gateway/web", "node/internal/multicast/group"},

	// A broker's logic and a client's, in the order of a message's way to the disk.
	{"node/internal/engine", "node/internal/session"},
	{"node/internal/gateway", "node/internal/backup", "node/internal/multicast/station"},
	{"node/internal/queue", "node/internal/probe", "node/internal/archive"},
	{"node/internal/admit", "node/internal/delivery"},
	{"node/internal/gossip", "node/internal/snapshot", "node/internal/table"},
	{"node/internal/journal", "node/internal/link"},
	{"node/internal/seglog", "node/internal/stream", "node/internal/multicast", "node/internal/traffic"},
	{"node/internal/record", "node/internal/env", "node/internal/fifo"},

	// What every role has at its ports.
	{"internal/guard", "internal/membership", "internal/metrics", "internal/pipe", "internal/meshdir", "internal/mirror", "internal/tailnet"},
	{"internal/auth", "internal/transport", "internal/contexts"},
	{"node/admin", "node/trust"},
	{"internal/reach"},
	{"internal/keyring"},

	// Formats, and the system.
	{"internal/cut"},
	{"internal/wire"},
	{"internal/frontier", "internal/restore"},
	{
		"internal/backoff", "internal/bubble", "internal/child", "internal/codec", "internal/disk", "internal/histogram", "internal/history", "internal/jsonl",
		"internal/frozen", "internal/logging", "internal/manual", "internal/network", "internal/origin", "internal/secret", "internal/subject", "internal/systemd",
		"internal/tailnettest", "internal/tlsconn", "internal/units", "internal/userdir", "internal/version", "internal/word",
	},
}

// owners are the only packages that may know of a large library.
var owners = map[string][]string{
	"tailscale.com":                       {"internal/tailnet", "internal/tailnettest"},
	"gvisor.dev":                          {"internal/tailnet"},
	module + "internal/tailnet":           {"internal/config", "cmd/aether", "node/tailnet"},
	"github.com/hashicorp/memberlist":     {"internal/membership"},
	"github.com/hashicorp/raft":           {"node/cluster"},
	"github.com/docker":                   {"internal/driver/docker"},
	"github.com/quic-go":                  {"internal/transport/udp"},
	"github.com/knadh/koanf":              {"internal/config"},
	"github.com/spf13/cobra":              {"cmd/aether"},
	"github.com/a-h/templ":                {"internal/console"},
	"github.com/prometheus/client_golang": {"internal/metrics"},
	"go.opentelemetry.io":                 {"internal/logging"},
}

func under(path, name string) bool { return path == name || strings.HasPrefix(path, name+"/") }

func underAny(path string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return under(path, name) })
}

func place(path string) (family string, depth int) {
	for i, layer := range layers {
		for _, name := range layer {
			if under(path, name) && len(name) > len(family) {
				family, depth = name, i
			}
		}
	}
	return family, depth
}

func TestImportsPointDown(t *testing.T) {
	packages := load(t)
	for path, p := range packages {
		family, depth := place(path)
		if family == "" {
			t.Errorf("%s is in no layer: give it a place in layers_test.go", path)
			continue
		}
		for _, other := range p.imports {
			if other, ours := strings.CutPrefix(other, module); ours {
				if f, d := place(other); f != "" && f != family && d <= depth {
					t.Errorf("%s imports %s, which is not below it", path, other)
				}
			}
		}
	}
	for _, name := range slices.Concat(layers...) {
		if !anyUnder(packages, name) {
			t.Errorf("%s has a layer, and does not exist", name)
		}
	}
}

func TestEachLargeLibraryHasItsOwners(t *testing.T) {
	for path, p := range load(t) {
		for library, allowed := range owners {
			if !underAny(path, allowed) && slices.ContainsFunc(p.imports, func(other string) bool { return under(other, library) }) {
				t.Errorf("%s imports %s, which is for %v", path, library, allowed)
			}
		}
	}
}

// Every program that publishes links all of this.
func TestTheClientLinksNoBroker(t *testing.T) {
	packages := load(t)
	allowed := []string{"golang.org/x", "github.com/quic-go"}
	forbidden := []string{"node/internal/journal", "node/internal/link", "node/internal/record", "internal/guard", "internal/disk"}
	for reached, i := []string{"node/client"}, 0; i < len(reached); i++ {
		for _, other := range packages[reached[i]].imports {
			host, _, _ := strings.Cut(other, "/")
			switch own, ours := strings.CutPrefix(other, module); {
			case underAny(own, forbidden), !ours && strings.Contains(host, ".") && !underAny(other, allowed):
				t.Errorf("node/client links %s, through %s", own, reached[i])
			case ours && !slices.Contains(reached, own):
				reached = append(reached, own)
			}
		}
	}
}
