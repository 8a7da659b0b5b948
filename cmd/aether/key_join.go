package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/internal/meshdir"
)

// These keep a join secret within the 1024 bytes that any terminal takes in a line.
const maxHostsOfOne, maxJoinAddresses = 3, 7

// These are how long other nodes still get once one has answered so.
const afterAcceptance, afterRefusal = 250 * time.Millisecond, 2 * time.Second

func newKeyJoinSecretCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join-secret",
		Short: "Print the secret with which 'aether up' joins a further machine",
		Long: `Print the secret with which 'aether up' joins a further machine. It holds the mesh
key, so whoever has it controls the mesh until the key is rotated. It never holds
a tailnet's auth key.`,
		Example: "  aether key join-secret | ssh pi-2 aether up",
		Args:    arguments(),
	}
	accessFlags(cmd)
	orchestratorURLFlag(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		invitation, err := in.access.invite(ctx)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), invitation.Secret())
		return err
	})
	return cmd
}

// invite asks the orchestrators for their addresses, and so proves that the key is good.
func (a *access) invite(ctx context.Context) (i meshdir.Invitation, err error) {
	ring, err := a.ring()
	if err != nil {
		return i, err
	}
	if i.Key, i.MeshID = ring[0], cmp.Or(a.meshID, a.in.cfg.MeshID); i.MeshID == "" {
		_, status, err := a.firstAnswer(ctx)
		if i.MeshID = status.MeshID; err != nil {
			return i, err
		}
	}
	urls, err := a.orchestratorURLs(ctx)
	if err != nil {
		return i, err
	}
	addrs := addressesOf(urls)
	if err := a.prepare(ctx, addrs[0]); err != nil {
		return i, err
	}
	greetings := a.greetAll(ctx, ring, i.MeshID, addrs)
	if _, err := greetings.first(); err != nil {
		return i, fmt.Errorf("%w\n%s", err, a.remedy(noOrchestratorRemedy))
	}
	for _, g := range greetings {
		host, port, _ := net.SplitHostPort(g.addr)
		if g.err != nil {
			g.hosts = []string{host}
		}
		for _, host := range g.hosts[:min(len(g.hosts), maxHostsOfOne)] {
			if addr := net.JoinHostPort(host, port); !slices.Contains(i.Addresses, addr) && len(i.Addresses) < maxJoinAddresses {
				i.Addresses = append(i.Addresses, addr)
			}
		}
	}
	if t := a.tailnet; t.Enabled {
		i.Tailnet = &meshdir.Tailnet{ControlURL: cmp.Or(t.ControlURL, os.Getenv("TS_CONTROL_URL")), Tags: t.Tags, PeerTag: t.PeerTag}
	}
	return i, nil
}

// greeting is how one node answered a holder of some keys.
type greeting struct {
	addr  string
	hosts []string
	err   error
}

type greetings []greeting

// greetAll does not wait long for the silent once any has answered, since some
// addresses are those of a LAN that this machine is not on.
func (a *access) greetAll(ctx context.Context, ring keyring.Ring, meshID string, addrs []string) greetings {
	timeout := a.patience()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	all := make(greetings, len(addrs))
	var asking sync.WaitGroup
	for i, addr := range addrs {
		asking.Go(func() {
			conn, peer, err := a.greet(ctx, ring, meshID, addr)
			switch {
			case err == nil:
				_ = conn.Close() // nothing was written
				time.AfterFunc(afterAcceptance, cancel)
			case errors.Is(err, keyring.ErrRefused):
				time.AfterFunc(afterRefusal, cancel)
			case ctx.Err() != nil:
				err = fmt.Errorf("no answer in %v", timeout)
			}
			all[i] = greeting{addr, peer.Hosts, err}
		})
	}
	asking.Wait()
	return all
}

// first returns an address at which the keys were accepted. Otherwise its error is
// a refusal, if there was any.
func (all greetings) first() (string, error) {
	var causes []string
	var refusal error
	for _, g := range all {
		switch {
		case g.err == nil:
			return g.addr, nil
		case errors.Is(g.err, keyring.ErrRefused):
			refusal = cmp.Or(refusal, fmt.Errorf("%s: %w", g.addr, g.err))
		}
		causes = append(causes, fmt.Sprintf("%s: %v", g.addr, g.err))
	}
	return "", cmp.Or(refusal, errors.New("no orchestrator answers:"+escapeLines(causes)))
}
