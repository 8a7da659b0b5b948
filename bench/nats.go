package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/aether/aether/internal/bench"
)

// natsMode is what a NATS cluster does with a message.
type natsMode int

const (
	core natsMode = iota
	jetStreamDefaultSync
	jetStreamSyncAlways
)

const (
	requestTimeout = time.Second
	retryPause     = 10 * time.Millisecond
)

// natsSystem is three nats-server processes in one cluster.
type natsSystem struct {
	*bench.Cluster
	mode   natsMode
	tuning tuning
}

// buildNATS builds the nats-server that go.mod pins. It is NATS's own main
// package, so its size in memory owes nothing to this program.
func buildNATS(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "go", "tool", "-n", "nats-server")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	cmd.Stderr = os.Stderr
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("build nats-server (run from the bench directory, or pass --nats-server): %w", err)
	}
	return strings.TrimSpace(string(path)), nil
}

func natsSetup(binary string, mode natsMode, tuning tuning) bench.Setup {
	recipe := bench.Recipe{
		Command: func(i int, dir string, ports []bench.Ports) (*exec.Cmd, error) {
			path := filepath.Join(dir, "nats.conf")
			return exec.Command(binary, "--config", path), os.WriteFile(path, []byte(natsConfig(mode, tuning, i, dir, ports)), 0o600)
		},
		Ready: natsReady,
	}
	return bench.Setup{
		Unacked: mode == core,
		Start: func(ctx context.Context, dir string) (bench.System, error) {
			cluster, err := bench.StartCluster(ctx, dir, recipe)
			if err != nil {
				return nil, err
			}
			return &natsSystem{Cluster: cluster, mode: mode, tuning: tuning}, nil
		},
	}
}

func serverName(i int) string { return fmt.Sprintf("nats-%d", i+1) }

func natsConfig(mode natsMode, tuning tuning, i int, dir string, ports []bench.Ports) string {
	var routes []string
	for j, peer := range ports {
		if j != i {
			routes = append(routes, fmt.Sprintf(`"nats://127.0.0.1:%d"`, peer.Side))
		}
	}
	var conf strings.Builder
	fmt.Fprintf(&conf, "server_name: %q\nlisten: %q\n", serverName(i), ports[i].Addr())
	conf.WriteString("max_payload: 8MB\n") // Aether's limit
	fmt.Fprintf(&conf, "cluster {\n name: bench\n listen: \"127.0.0.1:%d\"\n routes: [%s]\n}\n", ports[i].Side, strings.Join(routes, ", "))
	if mode == core {
		return conf.String()
	}
	fmt.Fprintf(&conf, "jetstream {\n store_dir: %q\n limits { batch { max_msgs: %d } }\n", dir, tuning.atomicBatch)
	if mode == jetStreamSyncAlways {
		conf.WriteString(" sync_interval: always\n")
	}
	return conf.String() + "}\n"
}

func natsReady(_ context.Context, c *bench.Cluster, i int) error {
	conn, err := nats.Connect(c.Ports[i].Addr(), nats.NoReconnect())
	if err != nil {
		return err
	}
	defer conn.Close()
	if known := len(conn.Servers()); known < len(c.Ports) {
		return fmt.Errorf("it knows %d of %d servers", known, len(c.Ports))
	}
	return nil
}

func (s *natsSystem) Connect(ctx context.Context, pattern bench.Pattern, sink *bench.Sink) (bench.Flow, error) {
	if s.mode == core {
		return s.connectCore(ctx, sink)
	}
	return s.connectStream(ctx, pattern, sink)
}

// dial connects to server i, with the others to fall back on. It gives a
// silent server up after 3 s and reconnects at once, as Aether's client does:
// the defaults would wait for minutes.
func (s *natsSystem) dial(i int, fail func(error)) (*nats.Conn, error) {
	var urls []string
	for _, ports := range slices.Concat(s.Ports[i:], s.Ports[:i]) {
		urls = append(urls, ports.Addr())
	}
	return nats.Connect(strings.Join(urls, ","),
		nats.DontRandomize(),
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(2),
		nats.ReconnectWait(retryPause), nats.ReconnectJitter(0, 0), nats.MaxReconnects(-1),
		nats.SkipSubjectValidation(), nats.WriteBufferSize(s.tuning.writeBufferBytes),
		nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { fail(err) }),
	)
}

// ends is a flow's two connections.
type ends struct{ publisher, subscriber *nats.Conn }

func (s *natsSystem) dialEnds(publisherAt, subscriberAt int, sink *bench.Sink) (ends, error) {
	publisher, pubErr := s.dial(publisherAt, sink.Fail)
	subscriber, subErr := s.dial(subscriberAt, sink.Fail)
	e := ends{publisher, subscriber}
	if err := errors.Join(pubErr, subErr); err != nil {
		e.Close()
		return ends{}, err
	}
	return e, nil
}

func (e ends) Close() {
	e.publisher.Close()
	e.subscriber.Close()
}

// subscribe feeds sink from a subject. The harness bounds the backlog, so the
// client's own limits, past which it drops messages, are lifted.
func (e ends) subscribe(subject string, sink *bench.Sink) error {
	sub, err := e.subscriber.Subscribe(subject, func(m *nats.Msg) { sink.Deliver(m.Data) })
	if err != nil {
		return err
	}
	if err := sub.SetPendingLimits(-1, -1); err != nil {
		return err
	}
	return e.subscriber.Flush()
}

// retry calls try, each time under its own timeout, until it succeeds or ctx ends.
func retry(ctx context.Context, timeout time.Duration, try func(context.Context) error) error {
	for {
		attempt, cancel := context.WithTimeout(ctx, timeout)
		err := try(attempt)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(retryPause):
		}
	}
}
