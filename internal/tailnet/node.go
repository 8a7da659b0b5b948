// Package tailnet puts a process on a Tailscale or Headscale network, with no
// tailscaled and no root. A Node listens and dials on the tailnet and on the
// host's network at once, and picks between them by address.
// node/tailnet is its public face.
package tailnet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"

	"tailscale.com/client/local"
	"tailscale.com/envknob"
	"tailscale.com/ipn/store"
	"tailscale.com/net/netns"
	"tailscale.com/tsnet"

	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/admin"
)

// Node is one machine of a tailnet. Its methods are safe for concurrent use.
type Node struct {
	config  Config
	dir     *stateDir
	secrets redactor
	server  *tsnet.Server
	local   *local.Client

	view        atomic.Pointer[view]
	ports       ports
	conns       conns
	discovery   discovery
	certificate certificateCache

	// ctx ends with Close, which then waits for the loops.
	ctx   context.Context
	stop  context.CancelFunc
	loops sync.WaitGroup
	close func() error
}

var _ network.Network = (*Node)(nil)

// Open joins the tailnet. With no auth key and no earlier login, it hands out a
// login link and waits until someone has followed it. ctx bounds Open alone.
//
// A node that has logged in before does not need the tailnet in order to start,
// unless Required is set. If the control server is down or the login has lapsed,
// Open returns a node that has its former address, serves the host's network,
// gives the reason in Status, and joins when it can.
//
// Open sets the variables TS_USE_CACHED_NETMAP, TS_LOGS_DIR and, without
// UploadLogs, TS_NO_LOGS_NO_SUPPORT in the process's environment.
func Open(ctx context.Context, config Config) (*Node, error) {
	n, err := open(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("join the tailnet: %w", err)
	}
	return n, nil
}

func open(ctx context.Context, config Config) (*Node, error) {
	config, err := config.checked()
	if err != nil {
		return nil, err
	}
	n := &Node{config: config}
	if n.dir, err = openStateDir(config.Dir); err != nil {
		return nil, err
	}
	m := newMonitor(n, n.dir.load(config.ControlURL))
	key, err := m.login.firstKey(ctx, m.saved.Address.IsValid())
	if err == nil {
		err = n.start(key, m.saved)
	}
	if err != nil {
		return nil, errors.Join(err, n.dir.close())
	}
	n.loops.Go(m.run)
	select {
	case err = <-m.opened:
	case <-ctx.Done():
		err = context.Cause(ctx)
		if problem := n.Status().Problem; problem != "" {
			err = fmt.Errorf("%w: %s", err, problem)
		}
	}
	if err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

func (n *Node) start(key string, last saved) (err error) {
	setKnobs(n.config)
	n.server = &tsnet.Server{
		Dir:           n.config.Dir,
		Hostname:      n.config.Hostname,
		ControlURL:    n.config.ControlURL,
		AuthKey:       key,
		AdvertiseTags: n.config.Tags,
		Ephemeral:     n.config.Ephemeral,
		Port:          last.Port,
		Logf:          n.debugf,
		UserLogf:      n.debugf,
	}
	n.view.Store(&view{address: last.Address, status: admin.Tailnet{State: admin.TailnetStarting}})
	// A start that fails leaks goroutines and cannot be closed, so the likeliest
	// cause is ruled out first.
	if n.server.Store, err = store.NewFileStore(n.debugf, filepath.Join(n.config.Dir, keysFile)); err != nil {
		return fmt.Errorf("the state in %s is damaged or unreadable: %w (restore it, or remove the directory to join as a new node)", n.config.Dir, err)
	}
	client, err := n.server.LocalClient()
	if err != nil {
		return errors.New(n.secrets.clean(err.Error()))
	}
	n.local = unpooled(client)
	n.limitWindow()
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.close = sync.OnceValue(n.shutDown)
	n.server.RegisterFallbackTCPHandler(n.route)
	return nil
}

// setKnobs sets what tsnet takes only for the whole process.
func setKnobs(config Config) {
	if !config.UploadLogs {
		envknob.SetNoLogsNoSupport()
	}
	// tsnet can leave a cached map that has no peers, and would then start from
	// it and claim to be running with no control server and nobody in reach.
	envknob.Setenv("TS_USE_CACHED_NETMAP", "false")
	// It writes nothing here, but would make /var/lib/tailscale for the purpose.
	envknob.Setenv("TS_LOGS_DIR", config.Dir)
	// Without CAP_NET_ADMIN it would tie its sockets to the default route's interface,
	// or to loopback, against a routing loop that only a TUN device can make.
	netns.SetEnabled(false)
}

func (n *Node) debugf(format string, args ...any) {
	if logger := n.config.Logger; logger.Enabled(context.Background(), slog.LevelDebug) {
		logger.Debug("tsnet", "line", n.secrets.clean(fmt.Sprintf(format, args...)))
	}
}

// Close leaves the tailnet and unlocks the directory. It closes the node's
// listeners, sockets and tailnet connections, but not the connections that were
// made over the host's network.
func (n *Node) Close() error { return n.close() }

func (n *Node) shutDown() error {
	n.stop()
	n.ports.close()
	n.discovery.close()
	n.conns.close()
	n.loops.Wait()
	err := n.server.Close()
	if n.config.Ephemeral {
		// tsnet has logged out, which gives up the address.
		err = errors.Join(err, n.dir.save(saved{}))
	}
	v := n.view.Load()
	status := admin.Tailnet{State: admin.TailnetOffline, Name: v.status.Name, Address: v.status.Address}
	n.view.Store(&view{address: v.address, status: status})
	return errors.Join(err, n.dir.close())
}

// Address returns the node's tailnet IPv4 address. If the control server gives
// it another, Address and the listeners follow, and Status reports a problem.
func (n *Node) Address() netip.Addr { return n.view.Load().address }

// Status returns at once. Its paths may be a few seconds old.
func (n *Node) Status() admin.Tailnet {
	status := n.view.Load().status
	status.Paths = append([]admin.TailnetPath{}, status.Paths...)
	return status
}
