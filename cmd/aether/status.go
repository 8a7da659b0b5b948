package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show a broker's health, and the mesh as it sees it",
		Example: `  aether status
  aether status --server 127.0.0.1:8010 --json`,
		Args: arguments(),
	}
	serverFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = adminTool(func(_ context.Context, _ invocation, _ *admin.Client, status admin.Status) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		return printStatus(cmd.OutOrStdout(), status)
	})
	return cmd
}

func printStatus(w io.Writer, s admin.Status) error {
	health := s.Health.Status
	if s.Health.Detail != "" {
		health += ": " + s.Health.Detail
	}
	snapshot := "none yet"
	if s.LatestSnapshot != nil {
		snapshot = s.LatestSnapshot.SnapshotID + " at " + formatUnix(s.LatestSnapshot.Timestamp)
	}
	t := newTable(w)
	t.row("broker", fmt.Sprintf("%d at %s in mesh %s, up %s", s.BrokerID, s.Broker, s.MeshID, formatSeconds(s.UptimeSeconds)))
	t.row("health", health)
	t.row("messages", fmt.Sprintf("%d published in the mesh, %d held here, %d delivered from here",
		s.MessagesPublished, s.SeenMessageIDs, s.MessagesDelivered))
	t.row("journal", fmt.Sprintf("%s of %s (%s)", formatBytes(s.Journal.Bytes), formatBytes(s.Journal.RetentionBytes), s.Journal.Storage))
	t.row("clients", fmt.Sprintf("%d, with %s", len(s.Clients), counted(s.Subscribers.Count, "subscription", "subscriptions")))
	t.row("snapshot", snapshot)
	if err := t.Flush(); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return printMembers(w, s.Members)
}
