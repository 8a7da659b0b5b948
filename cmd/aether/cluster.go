package main

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/cluster"
)

func newClusterCommand() *cobra.Command {
	return newParentCommand("cluster", "Look after the members of a replicated service, such as the orchestrators",
		newClusterMembersCommand(),
		newClusterChangeCommand(cluster.Admin.AddMember, "added %s", "ADDRESS", &cobra.Command{
			Use:     "add ADDRESS",
			Short:   "Invite an empty node that runs, and wait until it has caught up and votes",
			Example: "  aether cluster add 10.0.0.4:9000 --at 10.0.0.1:9000",
		}),
		newClusterChangeCommand(cluster.Admin.RemoveMember, "removed %s", "MEMBER", &cobra.Command{
			Use:     "remove MEMBER",
			Short:   "Take a member out for good, by name, address or id",
			Example: "  aether cluster remove 10.0.0.3:9000 --at 10.0.0.1:9000",
		}),
		newClusterChangeCommand(cluster.Admin.Appoint, "%s leads", "MEMBER", &cobra.Command{
			Use:     "appoint MEMBER",
			Short:   "Make a member the leader, by name, address or id",
			Example: "  aether cluster appoint 10.0.0.2:9000 --at 10.0.0.2:9000",
		}),
		newClusterRescueCommand(),
	)
}

// clusterTool adds the flags that find a cluster, and has cmd run f on it.
func clusterTool(cmd *cobra.Command, f func(ctx context.Context, at cluster.Admin, args []string) error) *cobra.Command {
	var at cluster.Admin
	var timeout time.Duration
	cmd.Flags().StringSliceVar(&at.Members, "at", []string{"127.0.0.1:9000"}, "members to try in order, as `host:port,...`")
	durationFlag(cmd, &timeout, "timeout", 30*time.Second, "give up after this long")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if timeout <= 0 {
			return usagef("--timeout is %v, which leaves no time for an answer", timeout)
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		return f(ctx, at, args)
	}
	return cmd
}

func newClusterMembersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "members",
		Short:   "List the members as one of them sees them, with or without a leader",
		Example: "  aether cluster members --at 10.0.0.1:9000",
		Args:    arguments(),
	}
	asJSON := jsonFlag(cmd)
	return clusterTool(cmd, func(ctx context.Context, at cluster.Admin, _ []string) error {
		status, err := at.Status(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), status)
		}
		if err = printClusterMembers(cmd.OutOrStdout(), status); status.Trouble != "" {
			say(cmd, "%s", escapeControls(status.Trouble))
		}
		return err
	})
}

func printClusterMembers(w io.Writer, status cluster.Status) error {
	if len(status.Members) == 0 {
		return nil
	}
	t := newTable(w, "NAME", "ADDRESS", "ID", "ROLE", "CONTACT")
	for _, m := range status.Members {
		role, contact := "follower", "in touch"
		switch {
		case m.ID == status.Leader:
			role = "leader"
		case !m.Voter:
			role = "joining"
		}
		if m.ID == status.Appointed {
			role += " (appointed)"
		}
		switch {
		case m.ID == status.ID:
			contact = "self"
		case !m.InTouch:
			contact = "out of reach"
		}
		t.row(m.Name, m.Address, m.ID, role, contact)
	}
	return t.Flush()
}

func newClusterChangeCommand(change func(cluster.Admin, context.Context, string) error, done, argument string, cmd *cobra.Command) *cobra.Command {
	cmd.Args = arguments(argument)
	return clusterTool(cmd, func(ctx context.Context, at cluster.Admin, args []string) error {
		if err := change(at, ctx, args[0]); err != nil {
			return err
		}
		say(cmd, done, args[0])
		return nil
	})
}

func newClusterRescueCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rescue DIR",
		Short: "Let a stopped member go on alone, when the majority is lost for good",
		Long: `Let a stopped member go on alone, when the majority is lost for good.

DIR is the data directory of a member or of an orchestrator. All that it holds counts as committed, and what only the
others held is lost. They must stay stopped until their directories are emptied.`,
		Example: "  aether cluster rescue /var/lib/aether/orchestrator",
		Args:    arguments("DIR"),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if info, err := os.Stat(filepath.Join(dir, "raft")); err == nil && info.IsDir() {
				dir = filepath.Join(dir, "raft")
			}
			if err := cluster.Rescue(dir); err != nil {
				return err
			}
			say(cmd, "%s is now the only member of its cluster. Start it, and empty the others' data directories before they join it again.", args[0])
			return nil
		},
	}
}
