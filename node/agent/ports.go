package agent

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Spare ports come from below the ranges that kernels hand out by themselves.
// Otherwise any outgoing connection could take a dead broker's port before its
// replacement binds it.
const (
	firstSparePort = 20000
	sparePorts     = 12000
	spareAttempts  = 64
)

// assignPorts replaces the spec's wishes with ports that are free. The caller
// holds a.mu.
func (a *Agent) assignPorts(spec Spec) (Spec, error) {
	// A process that has just started may not have bound its ports yet.
	promised := map[int]bool{}
	for _, p := range a.processes {
		if p.Running {
			promised[p.Port], promised[p.StatusPort] = true, true
		}
	}
	var err error
	if !spec.Name.Kind.isMember() {
		spec.Port = 0
	} else if spec.Port, err = pickPort(a.cfg.Host, spec.Port, promised); err != nil {
		return spec, err
	}
	promised[spec.Port] = true
	spec.StatusPort, err = pickPort(a.cfg.Host, spec.StatusPort, promised)
	return spec, err
}

func pickPort(host string, wish int, promised map[int]bool) (int, error) {
	if wish > 0 && !promised[wish] && probePort(host, wish) == nil {
		return wish, nil
	}
	var err error
	for range spareAttempts {
		port := firstSparePort + rand.IntN(sparePorts)
		if promised[port] {
			continue
		}
		if err = probePort(host, port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("found no free port on %s: %w", host, err)
}

// probePort tries TCP and UDP, since members use one number for both.
func probePort(host string, port int) error {
	addr := net.JoinHostPort(host, strconv.Itoa(port))
	stream, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	defer stream.Close()
	packet, err := net.ListenPacket("udp", addr)
	if err != nil {
		return err
	}
	return packet.Close()
}

// CheckPort returns an error that says why a component could not listen there.
func (a *Agent) CheckPort(port int) error { return probePort(a.cfg.Host, port) }
