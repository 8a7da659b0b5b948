package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/node/admin"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a broker's health, the mesh as it sees it, and the hosts",
		Long: `Show a broker's health, counts and open gateways, and the roster as it sees it. If
the mesh has orchestrators, the hosts with their drivers and the leader follow.
Those are shown even when no broker answers, and the exit code is then 1.`,
		Example: `  aether status
  aether status --server 127.0.0.1:8010 --json`,
		Args: arguments(),
	}
	accessFlags(cmd)
	keyFlag(cmd, "orchestrator-url", "orchestrator_url", "orchestrators, as `url,...` (default $AETHER_ORCHESTRATOR_URL, or those that the broker knows)")
	asJSON := jsonFlag(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		var all overallStatus
		_, status, silence := in.access.firstAnswer(ctx)
		if silence == nil {
			all.Status = &status
		} else if isRefusal(silence) {
			return silence
		}
		if all.Hosts = askHosts(ctx, in, status.Orchestrators); ctx.Err() != nil {
			return errInterrupted
		}
		if *asJSON && all != (overallStatus{}) {
			return errors.Join(printJSON(cmd.OutOrStdout(), all), silence)
		}
		return errors.Join(all.print(cmd), silence)
	})
	return cmd
}

// overallStatus lacks each part that nobody answered for.
type overallStatus struct {
	*admin.Status
	Hosts *api.Hosts `json:"hosts,omitempty"`
}

// askHosts only warns if it fails, since a mesh works without its orchestrators.
func askHosts(ctx context.Context, in invocation, known []string) *api.Hosts {
	urls := in.access.orchestrators
	if len(urls) == 0 {
		urls = urlsOf(known)
	}
	// A demo's containers cannot see its orchestrator. Whoever asks the demo's
	// broker by default means that one, if it is there.
	guessed := len(urls) == 0
	if guessed {
		if urls = []string{defaultOrchestratorURL}; len(in.access.credentials.Servers) > 0 || in.access.tailnet.Enabled {
			return nil
		}
	}
	var hosts api.Hosts
	o, err := in.access.reachOneOf(ctx, urls)
	if err == nil {
		defer o.http.CloseIdleConnections()
		hosts, err = get[api.Hosts](ctx, o, "/api/hosts")
	}
	if err == nil {
		return &hosts
	}
	if !guessed && ctx.Err() == nil {
		say(in.cmd, "warning: the hosts are not shown: %v", err)
	}
	return nil
}

func (s overallStatus) print(cmd *cobra.Command) error {
	w := cmd.OutOrStdout()
	if s.Status != nil {
		defer sayMemberTrouble(cmd, s.Members)
		if err := printStatus(w, *s.Status); err != nil || s.Hosts == nil {
			return err
		}
		fmt.Fprintln(w)
	}
	if s.Hosts == nil {
		return nil
	}
	defer sayTrouble(cmd, *s.Hosts)
	return printHosts(w, *s.Hosts)
}

func describeHealth(h admin.Health) string {
	if h.Detail == "" {
		return string(h.Status)
	}
	return string(h.Status) + ": " + h.Detail
}

func printStatus(w io.Writer, s admin.Status) error {
	snapshot := "none yet"
	if s.LatestSnapshot != nil {
		snapshot = s.LatestSnapshot.SnapshotID + " at " + formatUnix(s.LatestSnapshot.Timestamp)
	}
	t := newTable(w)
	t.row("broker", fmt.Sprintf("%d at %s in mesh %s, up %s", s.BrokerID, s.Broker, s.MeshID, formatSeconds(s.UptimeSeconds)))
	t.row("health", describeHealth(s.Health))
	t.row("version", s.Version)
	t.row("messages", fmt.Sprintf("%d published in the mesh, %d held here, %d delivered from here",
		s.MessagesPublished, s.SeenMessageIDs, s.MessagesDelivered))
	t.row("journal", fmt.Sprintf("%s of %s (%s)", formatBytes(s.Journal.Bytes), formatBytes(s.Journal.RetentionBytes), s.Journal.Storage))
	t.row("clients", fmt.Sprintf("%s, with %s", countClients(s), counted(s.Subscribers.Count, "subscription", "subscriptions")))
	if open := describeGateways(gatewayAt(s.Host, s.MQTTPort), gatewayAt(s.Host, s.NATSPort)); open != "" {
		t.row("gateways", open)
	}
	t.row("snapshot", snapshot)
	if err := t.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return printMembers(w, s.Members)
}
