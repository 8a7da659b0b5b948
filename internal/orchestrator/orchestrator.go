// Package orchestrator keeps a wanted topology on Raft and reconciles the world
// to it: it starts components through the agents of its hosts, notices when they
// die, and recovers. Of several orchestrators one leads and acts, and each
// answers callers. Messages flow with or without it.
//
// Each pass of the loop in reconcile.go takes a picture from package watch, has package
// plan decide on it, and commits the commands (store.go) or runs the tasks (tasks.go).
// Callers' operations commit a command too, and then wait for a picture that shows it done.
package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/internal/guard"
	"github.com/aether/aether/internal/membership"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/internal/orchestrator/plan"
	"github.com/aether/aether/internal/orchestrator/proxy"
	"github.com/aether/aether/internal/orchestrator/watch"
	"github.com/aether/aether/internal/restore"
	"github.com/aether/aether/node/admin"
)

// ReadTimeout bounds how long a caller may take to send its request.
const ReadTimeout = 10 * time.Second

// Orchestrator is safe for concurrent use.
type Orchestrator struct {
	cfg     Config
	log     *slog.Logger
	started time.Time
	// own is its host, and adopted how many processes it found running there.
	own     agent.Host
	adopted int

	guard *guard.Guard
	// brokers reaches them as a node.
	brokers admin.Options
	logins  *Logins
	proxy   *proxy.Proxy

	port      *port
	store     *store
	agent     *agent.Agent
	members   *membership.List
	watcher   *watch.Watcher
	events    *hub
	counters  *counters
	announcer *announcer
	history   history
	audits    audits
	cuts      cutCache
	server    *http.Server

	// wake asks the reconcile loop for a pass, and passed tells of each one.
	wake   chan struct{}
	passed beacon
	// begun is true once it has led for long enough to know how it found the mesh.
	begun atomic.Bool
	// settling counts the callers of WaitSettled.
	settling atomic.Int32

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	halt    sync.Once
}

// Start locks the data directory, adopts what is still running, and returns
// once the API answers. One of several does not wait for the others. ctx bounds
// only the start.
func Start(ctx context.Context, cfg Config) (*Orchestrator, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if err := restore.CheckFinished(cfg.DataDir); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	g, err := guard.Open(cfg.guard())
	if err != nil {
		return nil, err
	}
	cfg.Network = g
	o := &Orchestrator{
		cfg: cfg, log: cfg.Logger, started: time.Now(), guard: g, brokers: admin.Options{Dial: g.Dial},
		events: newHub(), wake: make(chan struct{}, 1),
		audits: audits{baselines: map[uint64]baseline{}},
	}
	o.proxy = proxy.New(proxy.Config{
		Brokers: func() []string { return o.Look().Entrances() },
		Inside:  func(addr string) string { return o.Look().Inside(addr) },
		Dial:    o.dialBroker, Warn: g.Warn,
	})
	o.counters = newCounters()
	if o.agent, err = agent.Open(ctx, cfg.Config); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	if err := o.open(ctx); err != nil {
		return nil, errors.Join(err, o.agent.Close(), g.Close())
	}
	o.begin()
	if o.store.leading() != 0 && len(o.colleagues()) == 0 {
		if _, err := o.await(ctx, func(watch.Picture) bool { return o.begun.Load() }); err != nil {
			return nil, errors.Join(err, o.Close())
		}
	}
	return o, nil
}

// open takes the port and the Raft log, and joins the mesh.
func (o *Orchestrator) open(ctx context.Context) (err error) {
	report := o.agent.Report()
	o.own, o.adopted = report.Host, len(report.Processes)
	o.announcer = &announcer{
		log: o.log, events: o.events, counters: o.counters, look: o.Look, ownHost: o.own.Name,
		told: told{down: map[string]bool{}, untroubledAt: time.Now()},
	}
	o.watcher = watch.New(o.cfg.watch(), o.own, o.brokers, o.polled)
	if o.cfg.RequireDriver && report.Fault != "" {
		return errors.New(report.Fault)
	}
	if err := errors.Join(o.checkBrokerPort(report), o.openLogins()); err != nil {
		return err
	}
	if o.port, err = openPort(o.guard, o.cfg); err != nil {
		return err
	}
	cfg := o.cfg.cluster()
	cfg.Name, cfg.Peers, cfg.Advertise = report.Host.Name, o.cfg.Peers, o.port.address()
	cfg.Network = network.Shared{Network: o.cfg.Network, Streams: o.port.Listener(network.KindRaft)}
	if o.store, err = openStore(ctx, cfg, o.poke); err != nil {
		return errors.Join(err, o.port.close())
	}
	if o.members, err = o.joinMesh(); err != nil {
		return errors.Join(err, o.store.close(), o.port.close())
	}
	return nil
}

// begin starts every loop.
func (o *Orchestrator) begin() {
	o.life, o.end = context.WithCancel(context.Background())
	o.server = o.newServer()
	o.workers.Go(func() {
		if err := o.server.Serve(o.port.Listener(network.KindPlain)); !errors.Is(err, http.ErrServerClosed) {
			o.log.Error("the API has stopped, and recovery goes on without it", "error", err)
		}
	})
	o.workers.Go(func() { o.attendAgents(o.port.Listener(network.KindAgent)) })
	o.workers.Go(func() { o.agent.FollowOwn(o.life, o.dialOwn) })
	o.workers.Go(func() { o.agent.Follow(o.life, o.colleagues) })
	o.workers.Go(func() { o.store.relay(o.life, o.committed) })
	o.workers.Go(o.reconcile)
	o.workers.Go(o.measure)
	o.workers.Go(func() { o.logins.level(o.life) })
	o.guard.Expect(o.keyHolders)
}

func (o *Orchestrator) checkBrokerPort(report agent.Report) error {
	port := o.cfg.BrokerPort
	ours := slices.ContainsFunc(report.Processes, func(p agent.Process) bool { return p.Running && p.Port == port })
	if !o.cfg.RequireBrokerPort || port == 0 || ours {
		return nil
	}
	if err := o.agent.CheckPort(port); err != nil {
		return fmt.Errorf("%w (stop whatever holds the port, or choose another with --broker-port)", err)
	}
	return nil
}

// URL is the root of the API. With a mesh key, callers from a LAN need TLS.
func (o *Orchestrator) URL() string {
	if o.guard.Keyed() && !network.IsLoopback(o.port.host) && o.guard.TailnetStatus() == nil {
		return "https://" + o.port.address()
	}
	return "http://" + o.port.address()
}

// Names are those by which it may be called, beyond IP addresses and the machine's own.
func (o *Orchestrator) Names() []string {
	names := slices.Concat(o.cfg.AllowedHosts, []string{o.cfg.Host, o.port.host})
	if o.cfg.Tailnet != nil { // MagicDNS answers for the short name too
		names = append(names, o.cfg.Tailnet.Hostname)
	}
	return names
}

// Logins judges its callers.
func (o *Orchestrator) Logins() *Logins { return o.logins }

// Proxy reaches the mesh for its callers.
func (o *Orchestrator) Proxy() *proxy.Proxy { return o.proxy }

// Ready fails unless the orchestrators have a leader, and this one is up to date.
func (o *Orchestrator) Ready(ctx context.Context) error { return o.store.sync(ctx) }

// Close stops the orchestrator and leaves its components running, for the next
// one on the same data directory to adopt.
func (o *Orchestrator) Close() error { return o.stop(func() error { return nil }) }

// Shutdown is Close, but also stops every component of its own host. They stay
// wanted, so they are started again: by the next orchestrator on the same data
// directory, or elsewhere by another that still runs.
func (o *Orchestrator) Shutdown() error { return o.stop(o.agent.StopAll) }

func (o *Orchestrator) stop(components func() error) (err error) {
	o.halt.Do(func() {
		o.end()
		o.events.close()
		// Handlers end with o.life, so this waits only for slow readers.
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if o.server.Shutdown(ctx) != nil {
			err = o.server.Close()
		}
		err = errors.Join(err, o.port.Listener(network.KindAgent).Close(), o.members.Close())
		o.workers.Wait()
		o.proxy.Close()
		o.watcher.Close()
		err = errors.Join(err, o.store.close(), components(), o.port.close(), o.agent.Close(), o.guard.Close())
	})
	return err
}

// Done is closed once the orchestrator has stopped taking part in its cluster,
// as when it was removed from it. Close must be called in any case.
func (o *Orchestrator) Done() <-chan struct{} { return o.store.node.Done() }

// Err says why Done is closed, and is nil until then.
func (o *Orchestrator) Err() error { return o.store.node.Err() }

func (o *Orchestrator) newServer() *http.Server {
	return &http.Server{
		Handler:        o.cfg.Handler(o),
		BaseContext:    func(net.Listener) context.Context { return o.life },
		ConnContext:    guard.Remember,
		MaxHeaderBytes: guard.MaxHeaderBytes,
		ReadTimeout:    ReadTimeout, // which ends with the body, and so cuts no stream short
		IdleTimeout:    2 * time.Minute,
		ErrorLog:       slog.NewLogLogger(o.log.Handler(), slog.LevelWarn),
	}
}

// Status describes the orchestrator itself.
func (o *Orchestrator) Status() api.Status {
	p := o.Look()
	unsettled := cmp.Or(o.trouble(p), plan.Unsettled(o.policy(), p.State, p.World))
	return api.Status{
		Orchestrator: o.port.address(), Host: o.port.host, Port: o.port.number, PID: os.Getpid(), Driver: o.own.Driver,
		HostID: o.own.Name, Leader: o.store.leading() != 0,
		UptimeSeconds: time.Since(o.started).Seconds(), Components: len(p.State.Components), Adopted: o.adopted,
		Settled: unsettled == "", Detail: unsettled,
	}
}

// State lists the components.
func (o *Orchestrator) State() api.State { return o.Look().ByKind() }

// Inspect describes the component with a hostname, such as broker-1.
func (o *Orchestrator) Inspect(hostname string) (api.Inspection, error) {
	return o.Look().Inspect(hostname)
}

// Overview is the mesh at one moment, with its traffic.
func (o *Orchestrator) Overview() api.Overview {
	p := o.Look()
	v := p.Overview()
	v.Hosts, v.Tally, v.SnapshotMaxAgeSeconds = o.describeHosts(p), o.history.tally(), o.cfg.SnapshotMaxAge.Seconds()
	return v
}
