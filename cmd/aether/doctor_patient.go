package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/aether/aether/internal/config"
	"github.com/aether/aether/internal/contexts"
	"github.com/aether/aether/internal/doctor"
	"github.com/aether/aether/internal/meshdir"
	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/internal/tailnet"
	"github.com/aether/aether/node/admin"
)

// doctorLoginWait leaves time to follow a login link.
const doctorLoginWait = time.Minute

// describePatient turns each error on its way into a problem to report.
func describePatient(ctx context.Context, in invocation) (p doctor.Patient, leave func()) {
	cfg, err := config.Load(sources(in.cmd))
	var a *access
	if err == nil {
		in.cfg, p.Warnings = cfg, cfg.Warnings()
		a, err = doctorAccess(in)
	}
	if err == nil && a.dir != "" {
		cfg, err = config.Load(config.Sources{File: a.dir.ConfigFile(), Environ: os.Environ()})
	}
	if err != nil {
		p.Problems, a = strings.Split(err.Error(), "\n"), &access{in: in}
		connectPatient(&p, a)
		return p, a.close
	}
	p.Brokers, p.Orchestrators, p.KeyFile = a.credentials.Servers, addressesOf(a.orchestrators), a.keyFile
	contextsFile, _ := contexts.Path() // a user with no home has none
	p.SecretFiles = []string{contextsFile, in.cfg.TokenFile, a.tailnet.AuthKeyFile}
	named := len(p.Brokers)+len(p.Orchestrators) > 0 || a.tailnet.PeerTag != ""
	switch {
	case cfg.File() != "":
		describeNodes(&p, a, cfg)
	case named:
		p.Settings = cmp.Or(a.source, "the addresses that were given")
	default:
		describeDemo(&p, cfg)
	}
	if connectPatient(&p, a); len(p.Brokers) == 0 && a.dir == "" {
		findBrokers(ctx, &p, a)
	}
	return p, a.close
}

func doctorAccess(in invocation) (*access, error) {
	if path := in.cmd.Flag("dir").Value.String(); path != "" {
		dir, err := meshdir.At(path)
		if err != nil {
			return nil, err
		}
		return dirAccess(in, dir)
	}
	if in.cfg.File() != "" && !in.cmd.Flags().Changed("context") { // the file's mesh, and no context's
		return accessOf(in, in.cfg)
	}
	return findAccess(in)
}

func describeDemo(p *doctor.Patient, cfg *config.Config) {
	o := cfg.OrchestratorConfig(demoDataDir)
	p.Settings, p.DataDirs, p.MayBeDown, p.Start = "the demo's defaults", []string{o.DataDir}, true, "start a mesh with 'aether demo' or 'aether up'"
	addPort(p, "orchestrator", o.Host, o.Port, true)
	addPort(p, "broker", o.Host, o.BrokerPort, true)
	p.Brokers = []string{ownAddress(o.Host, o.BrokerPort)}
}

// describeNodes takes those that a config file would run on this machine.
func describeNodes(p *doctor.Patient, a *access, cfg *config.Config) {
	p.Settings, p.CertFile, p.CertKeyFile, p.Join = cfg.File(), cfg.TLS.CertFile, cfg.TLS.KeyFile, cfg.Join
	warnings, err := config.Check(cfg.File())
	if p.Warnings = append(p.Warnings, warnings...); err != nil {
		p.Problems = strings.Split(err.Error(), "\n")
	}
	if _, err := os.Stat(cfg.UsersFile); cfg.UsersFile != "" && err != nil {
		p.Problems = append(p.Problems, fmt.Sprint("users_file: ", err))
	}
	sets := func(keys ...string) bool {
		return slices.ContainsFunc(cfg.Settings(), func(s config.Setting) bool { return slices.Contains(keys, s.Key) })
	}
	host := cfg.AgentConfig(agentDataDir)
	switch {
	case sets("agent.data_dir", "agent.host", "agent.port"):
		addPort(p, "agent", host.Host, host.Port, false)
		addGateways(p, host.Host, host.MQTTPort, host.NATSPort, true)
		p.DataDirs, p.Start = []string{host.DataDir}, "start it with 'aether agent'"
	case sets("orchestrator.data_dir", "orchestrator.host", "orchestrator.port", "orchestrator.peers"):
		o := cfg.OrchestratorConfig(orchestratorDataDir)
		if addPort(p, "orchestrator", o.Host, o.Port, false); o.Port != 0 && len(p.Orchestrators) == 0 {
			p.Orchestrators = []string{ownAddress(o.Host, o.Port)}
		}
		addPort(p, "broker", o.Host, o.BrokerPort, !o.RequireBrokerPort)
		addGateways(p, o.Host, host.MQTTPort, host.NATSPort, true)
		p.DataDirs, p.Start = []string{o.DataDir}, "start it with 'aether orchestrator'"
	case len(cfg.Server) > 0 && !sets("broker.id", "broker.host", "broker.port", "data_dir"): // a client's file
		return
	default:
		p.Start = "start the brokers with 'aether broker'"
		b, err := cfg.BrokerConfig()
		if err != nil { // a list of several, of which none is chosen
			p.Warnings = append(p.Warnings, "the file lists several brokers, so ports and disk are checked only with broker.id or AETHER_BROKER_ID set")
			break
		}
		addPort(p, "broker", b.Host, b.Port, false)
		addGateways(p, b.Host, b.MQTTPort, b.NATSPort, false)
		if p.DataDirs, p.Join = []string{b.DataDir}, b.Join; len(p.Brokers) == 0 && b.Port != 0 {
			p.Brokers = []string{ownAddress(b.Host, b.Port)}
		}
	}
	if p.MayBeDown = true; a.dir != "" {
		p.Start = "start it with 'aether up'"
	}
}

func addPort(p *doctor.Patient, role, host string, number int, movable bool) {
	if number != 0 {
		p.Ports = append(p.Ports, doctor.Port{Role: role, Host: cmp.Or(host, "127.0.0.1"), Number: number, Movable: movable})
	}
}

func addGateways(p *doctor.Patient, host string, mqtt, nats int, movable bool) {
	for _, port := range []doctor.Port{{Role: "MQTT gateway", Number: mqtt}, {Role: "NATS gateway", Number: nats}} {
		if port.Number > 0 {
			port.Host, port.Movable, port.Gateway = cmp.Or(host, "127.0.0.1"), movable, true
			p.Ports = append(p.Ports, port)
		}
	}
}

// connectPatient gives the checks the command's own way to the mesh.
func connectPatient(p *doctor.Patient, a *access) {
	p.Dial, p.Refused, p.Timeout, p.Now = a.dialPlain, isRefusal, a.patience, time.Now
	p.Status = func(ctx context.Context, addr string) (admin.Status, error) { return a.broker(addr).Status(ctx) }
	p.Account = func(ctx context.Context, addr string) (doctor.Account, error) {
		o := a.remoteAt(addr)
		defer o.http.CloseIdleConnections()
		overview, err := call[api.Overview](ctx, o, http.MethodGet, "/api/overview", nil)
		if err != nil {
			return doctor.Account{}, err
		}
		answer, err := call[struct{ Recoveries []api.Recovery }](ctx, o, http.MethodGet, "/api/recoveries", nil)
		return doctor.Account{Overview: overview, Recoveries: answer.Recoveries}, err
	}
	if !a.tailnet.Enabled {
		return
	}
	own := a.tailnet
	for _, dir := range p.DataDirs {
		own.AuthKeyFile = cmp.Or(own.AuthKeyFile, keptAuthKey(dir))
	}
	p.Tailnet = &doctor.Tailnet{
		StartsNodes: len(p.DataDirs) > 0,
		AuthKey: func() (string, error) {
			return tailnet.ReadAuthKey((&config.Config{Tailnet: own}).TailnetConfig("", ""))
		},
		Join: func(ctx context.Context, addrs []string) error {
			bounded, cancel := context.WithTimeout(ctx, doctorLoginWait)
			defer cancel()
			if err := a.joinFor(bounded, addrs); !errors.Is(err, errInterrupted) {
				return err
			}
			return fmt.Errorf("it was not logged in after %v", doctorLoginWait)
		},
	}
	if a.dir == "" && len(p.DataDirs) > 0 { // that identity is the node's
		a.tailnet.Dir, a.tailnet.Hostname = "", ""
	}
}

// findBrokers asks an orchestrator or the tailnet, where no broker was named.
func findBrokers(ctx context.Context, p *doctor.Patient, a *access) {
	var err error
	switch {
	case a.tailnet.Enabled && a.tailnet.PeerTag != "":
		p.Brokers, err = a.discover(ctx, "broker")
	case len(p.Orchestrators) > 0:
		if err = a.prepare(ctx, p.Orchestrators[0]); err == nil {
			o := a.remoteAt(p.Orchestrators[0])
			defer o.http.CloseIdleConnections()
			bounded, cancel := context.WithTimeout(ctx, p.Timeout())
			defer cancel()
			p.Brokers, _ = brokerAddresses(bounded, o) // the checks ask it again, and give the cause
		}
	}
	if err != nil && !p.MayBeDown {
		p.Problems = append(p.Problems, err.Error())
	}
}
