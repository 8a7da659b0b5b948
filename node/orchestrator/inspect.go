package orchestrator

import (
	"context"
	"encoding/json"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/aether/aether/node/agent"
)

// maxLogBytes is how much of a component's output Logs reads.
const maxLogBytes = 64 << 10

// Inspection is a component beside its own account of itself.
type Inspection struct {
	Component Component       `json:"component"`
	Status    json.RawMessage `json:"status" doc:"Its last answer to GET /status, or null while it does not answer."`
}

func (o *Orchestrator) allComponents(p picture) (all []Component) {
	for _, kind := range []agent.Kind{agent.Bootstrap, agent.Broker, agent.Publisher, agent.Subscriber} {
		all = append(all, o.components(p, kind)...)
	}
	return all
}

func (o *Orchestrator) named(p picture, hostname string) (Component, error) {
	all := o.allComponents(p)
	if i := slices.IndexFunc(all, func(c Component) bool { return c.Hostname == hostname }); i >= 0 {
		return all[i], nil
	}
	return Component{}, fail(ErrNotFound, "there is no component called %q (names are like broker-1)", hostname)
}

// Inspect describes the component with a hostname, such as broker-1.
func (o *Orchestrator) Inspect(hostname string) (Inspection, error) {
	p := o.look()
	c, err := o.named(p, hostname)
	found := Inspection{Component: c}
	switch r := p.readingOf(c); {
	case err != nil, !r.answering():
	case r.broker != nil:
		found.Status, err = json.Marshal(r.broker)
	default:
		found.Status = r.report.whole
	}
	return found, err
}

// Logs returns the last 64 KiB of what a component has printed, as lines. They
// span its restarts.
func (o *Orchestrator) Logs(ctx context.Context, hostname string) ([]string, error) {
	c, err := o.named(o.look(), hostname)
	if err != nil {
		return nil, err
	}
	if !c.Managed {
		return nil, fail(ErrConflict, "%s is not run by this orchestrator, so its log is with whoever started it", hostname)
	}
	output, err := o.agent.Logs(ctx, agent.Name{Kind: c.Type, ID: c.ID}, maxLogBytes)
	lines := strings.FieldsFunc(string(output), func(r rune) bool { return r == '\n' })
	if len(output) == maxLogBytes && len(lines) > 1 {
		lines = lines[1:] // it begins in mid-line
	}
	return lines, err
}

// targetGroup is an entry of Prometheus's HTTP service discovery.
type targetGroup struct {
	Targets []string          `json:"targets" nullable:"false"`
	Labels  map[string]string `json:"labels"`
}

// scrapeTargets keeps a component that is down, so that Prometheus sees it so.
func (o *Orchestrator) scrapeTargets(context.Context) []targetGroup {
	groups := []targetGroup{}
	for _, c := range o.allComponents(o.look()) {
		if c.InternalStatusPort != 0 {
			groups = append(groups, targetGroup{
				Targets: []string{net.JoinHostPort(c.Host, strconv.Itoa(c.InternalStatusPort))},
				Labels:  map[string]string{"component_type": string(c.Type), "component_id": strconv.Itoa(c.ID)},
			})
		}
	}
	return groups
}
