// Package orchestrator keeps a wanted topology on Raft and reconciles the world
// to it: it starts components through its agent, notices when they die, and
// recovers. Every operation is a method, and the HTTP API only calls them.
// Messages flow with or without it.
//
// It imports agent, cluster, admin and client. Its decisions are in internal/plan.
package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/aether/aether/node/agent"
	"github.com/aether/aether/node/cluster"
	"github.com/aether/aether/node/internal/backup"
	"github.com/aether/aether/node/internal/network"
	"github.com/aether/aether/node/orchestrator/internal/plan"
)

// Orchestrator is safe for concurrent use.
type Orchestrator struct {
	cfg     Config
	policy  plan.Policy
	log     *slog.Logger
	started time.Time
	// host is where others reach it and its components.
	host    string
	port    int
	adopted int

	store   *store
	agent   *agent.Agent
	monitor *monitor
	tracker *tracker
	events  *hub
	metrics *metrics
	history history
	audits  audits
	cuts    cutCache
	door    door
	server  *http.Server
	// recentRounds have been announced. Only the monitor's callback uses it.
	recentRounds []string

	// keptData tells Remove, by name, where a broker's data was set aside.
	keptData sync.Map

	// wake asks the reconcile loop for a pass, and passed tells of each one.
	wake   chan struct{}
	passed beacon
	// settling counts the callers of WaitSettled.
	settling atomic.Int32

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	halt    sync.Once
}

// Start locks the data directory, adopts what is still running, and returns
// once the API answers. ctx bounds only the start.
func Start(ctx context.Context, cfg Config) (*Orchestrator, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	if err := backup.CheckFinished(cfg.DataDir); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	o := &Orchestrator{
		cfg: cfg, log: cfg.Logger, started: time.Now(),
		tracker: newTracker(), events: newHub(), wake: make(chan struct{}, 1),
		audits: audits{baselines: map[uint64]baseline{}},
	}
	o.metrics = newMetrics(o.look)
	var err error
	o.store, err = openStore(ctx, cfg.cluster(), o.announce)
	if errors.Is(err, cluster.ErrLocked) {
		return nil, fmt.Errorf("the data directory %s is locked by another demo or orchestrator (stop that one, or pass another --data-dir)", cfg.DataDir)
	}
	if err != nil {
		return nil, err
	}
	agentConfig := cfg.agent()
	agentConfig.OnExit = o.poke
	if o.agent, err = agent.Open(ctx, agentConfig); err != nil {
		return nil, errors.Join(err, o.store.close())
	}
	if err := o.begin(ctx); err != nil {
		o.agent.Close()
		return nil, errors.Join(err, o.store.close())
	}
	return o, nil
}

// begin starts every loop.
func (o *Orchestrator) begin(ctx context.Context) error {
	if err := o.checkBrokerPort(); err != nil {
		return err
	}
	listener, err := o.listen()
	if err != nil {
		return err
	}
	o.policy = plan.Policy{
		BrokerPort: o.cfg.BrokerPort, BootstrapPort: o.cfg.BootstrapPort, Join: o.cfg.Join, OrchestratorURL: o.URL(),
		SnapshotInterval: o.cfg.SnapshotInterval, SnapshotMaxAge: o.cfg.SnapshotMaxAge,
		FailureThreshold: o.cfg.FailureThreshold, StartTimeout: o.cfg.StartTimeout, DrainTimeout: o.cfg.DrainTimeout,
	}
	o.life, o.end = context.WithCancel(context.Background())
	o.monitor = newMonitor(o.cfg.PollInterval, o.cfg.PollTimeout, o.polled)
	if err := o.resume(ctx); err != nil {
		o.end()
		return errors.Join(err, listener.Close())
	}
	o.server = o.newServer()
	o.workers.Go(func() {
		if err := o.server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			o.log.Error("the API has stopped, and recovery goes on without it", "error", err)
		}
	})
	o.workers.Go(o.reconcile)
	o.workers.Go(o.measure)
	return nil
}

func (o *Orchestrator) checkBrokerPort() error {
	port := o.cfg.BrokerPort
	ours := slices.ContainsFunc(o.agent.Processes(), func(p agent.Process) bool { return p.Running && p.Port == port })
	if !o.cfg.RequireBrokerPort || port == 0 || ours {
		return nil
	}
	if err := o.agent.CheckPort(port); err != nil {
		return fmt.Errorf("%w (stop whatever holds the port, or choose another with --broker-port)", err)
	}
	return nil
}

func (o *Orchestrator) listen() (net.Listener, error) {
	listener, err := listenTCP(o.cfg.Host, o.cfg.Port)
	if o.cfg.MovePort && errors.Is(err, syscall.EADDRINUSE) {
		listener, err = listenTCP(o.cfg.Host, 0)
	}
	if err != nil {
		return nil, err
	}
	o.port = network.Port(listener.Addr())
	addrs, err := network.Advertised(o.cfg.Host, o.cfg.Advertise, o.port)
	if err == nil {
		o.host, _, err = net.SplitHostPort(addrs[0])
	}
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// resume tells a mesh that was stopped as a whole, which only needs starting,
// from one in which brokers died unwatched, which needs their recovery.
func (o *Orchestrator) resume(ctx context.Context) error {
	var alive []agent.Name
	for _, p := range o.agent.Processes() {
		if p.Running {
			alive = append(alive, p.Name)
		}
	}
	o.adopted = len(alive)
	if !slices.ContainsFunc(alive, func(n agent.Name) bool { return n.Kind == agent.Broker }) {
		if _, err := o.store.commit(ctx, plan.Command{Op: plan.OpResume, Alive: alive}); err != nil {
			return err
		}
	}
	if len(o.store.state().All(agent.Bootstrap)) > 0 {
		return nil
	}
	_, err := o.store.commit(ctx, plan.Command{Op: plan.OpAdd, Add: &plan.Component{Name: agent.Name{Kind: agent.Bootstrap}}})
	return err
}

// URL is the root of the API.
func (o *Orchestrator) URL() string { return "http://" + o.address(o.port) }

func (o *Orchestrator) address(port int) string { return net.JoinHostPort(o.host, strconv.Itoa(port)) }

// Close stops the orchestrator and leaves its components running, for the next
// one on the same data directory to adopt.
func (o *Orchestrator) Close() error { return o.stop(func() error { return nil }) }

// Shutdown is Close, but also stops every component. They stay wanted, so the
// next orchestrator on the same data directory starts them again.
func (o *Orchestrator) Shutdown() error { return o.stop(o.stopComponents) }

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
		o.workers.Wait()
		o.door.close()
		o.monitor.close()
		err = errors.Join(err, components())
		o.agent.Close()
		err = errors.Join(err, o.store.close())
	})
	return err
}

// stopComponents stops clients first, while their brokers can still ack.
func (o *Orchestrator) stopComponents() error {
	// This bounds the wait for a process that even SIGKILL cannot end.
	ctx, cancel := context.WithTimeout(context.Background(), 2*o.cfg.StopTimeout+time.Minute)
	defer cancel()
	processes := o.agent.Processes()
	errs := make([]error, len(processes))
	for _, kinds := range [][]agent.Kind{{agent.Publisher, agent.Subscriber}, {agent.Broker, agent.Bootstrap}} {
		var stopping sync.WaitGroup
		for i, p := range processes {
			if slices.Contains(kinds, p.Name.Kind) {
				stopping.Go(func() { errs[i] = o.agent.Stop(ctx, p.Name) })
			}
		}
		stopping.Wait()
	}
	return errors.Join(errs...)
}

func listenTCP(host string, port int) (net.Listener, error) {
	addr := net.JoinHostPort(host, strconv.Itoa(port))
	listener, err := network.Host().Listen(addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("listen on %s: %w (stop whatever holds the port, or choose another with --port)", addr, syscall.EADDRINUSE)
	}
	return listener, err
}
