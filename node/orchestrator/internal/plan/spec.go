package plan

import (
	"slices"

	"github.com/aether/aether/node/agent"
)

// statusPortOffset is the mesh's usual distance from a main port to its HTTP port.
const statusPortOffset = 10000

// spec describes the component's next process. It is not ok while something
// that the process needs is still on its way.
func (s step) spec() (spec agent.Spec, ok bool) {
	c := s.c
	spec = agent.Spec{Name: c.Name, Launch: c.Launch, Port: c.Port, StatusPort: c.StatusPort}
	switch c.Name.Kind {
	case agent.Bootstrap:
		spec.Peers = slices.Concat(s.Join, s.addresses(agent.Broker))
		return wishFor(spec, s.BootstrapPort), true
	case agent.Broker:
		// A broker that is told of nobody would ack with a single copy.
		spec.Peers = slices.Concat(s.addresses(agent.Bootstrap), s.Join, s.addresses(agent.Broker))
		spec.SnapshotInterval = s.SnapshotInterval
		if s.BrokerPort != 0 {
			spec = wishFor(spec, s.BrokerPort+c.Name.ID-1)
		}
		return spec, len(spec.Peers) > 0 && len(s.state.All(agent.Bootstrap, Starting)) == 0
	case agent.Publisher:
		// Each begins with a different broker, to spread the load.
		ids := c.BrokerIDs
		if turn := (c.Name.ID - 1) % max(1, len(ids)); turn > 0 {
			ids = slices.Concat(ids[turn:], ids[:turn])
		}
		spec.PublishInterval = c.Interval
		spec.Peers, ok = s.servers(ids)
	case agent.Subscriber:
		spec.Low, spec.High, spec.OrchestratorURL = c.Low, c.High, s.OrchestratorURL
		spec.Peers, ok = s.servers([]int{c.BrokerID})
	}
	return spec, ok
}

// wishFor gives a component that has never had ports its usual ones.
func wishFor(spec agent.Spec, port int) agent.Spec {
	const maxPort = 65535
	if spec.Port == 0 && port > 0 && port <= maxPort {
		spec.Port = port
		if port+statusPortOffset <= maxPort {
			spec.StatusPort = port + statusPortOffset
		}
	}
	return spec
}

// addresses leaves out what is not running: its port may be a stranger's by now.
func (s step) addresses(kind agent.Kind) []string {
	var addrs []string
	for _, c := range s.state.staying(kind) {
		if seen := s.world.Components[c.Name]; seen.Process != nil && seen.Process.Running {
			addrs = append(addrs, seen.Address)
		}
	}
	return addrs
}

// servers lists the running brokers for a client, those it prefers first. It
// is worth waiting for the first choice, unless that has been crashing.
func (s step) servers(preferred []int) (addrs []string, ok bool) {
	for i, id := range slices.Concat(preferred, s.state.stayingBrokers()) {
		switch b := s.state.Broker(id); {
		case b == nil || slices.Contains(addrs, b.Address):
		case b.Phase == Running:
			addrs = append(addrs, b.Address)
		case i == 0 && b.Phase == Starting && b.Crashes == 0:
			return nil, false
		}
	}
	return addrs, len(addrs) > 0
}
