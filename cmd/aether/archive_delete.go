package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/client"
)

func newArchiveTruncateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "truncate NAME --position N",
		Short:   "Delete a stopped recording's messages from a position on",
		Long:    "Delete a stopped recording's messages from a position on. At its start position, that leaves it empty.",
		Example: "  aether archive truncate orders --position 5000",
		Args:    arguments("NAME"),
	}
	return cutCommand(cmd, "`position` of the first message to delete (required)", "truncated", truncateQuestion, (*client.Archive).Truncate)
}

func newArchivePurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME --position N",
		Short: "Delete a recording's old segments",
		Long: `Delete the segments that lie wholly below a position, and any detached files that are
still in the directory. It is detach and delete-detached in one step.`,
		Example: "  aether archive purge orders --position 1000000 --yes",
		Args:    arguments("NAME"),
	}
	return cutCommand(cmd, "keep the messages from this `position` on (required)", "purged", purgeQuestion, (*client.Archive).Purge)
}

// cutCommand makes cmd a command that deletes one side of a position.
func cutCommand(cmd *cobra.Command, usage, done string, q func(client.Recording, uint64) (string, error),
	cut func(*client.Archive, context.Context, string, uint64) (client.Recording, error),
) *cobra.Command {
	var position *uint64
	numberFlag(cmd, &position, "position", usage)
	requireFlag(cmd, "position")
	ask := askFirst(cmd, func(_ context.Context, _ archiveCall, r client.Recording) (string, error) { return q(r, *position) })
	return archiveChange(cmd, func(ctx context.Context, a archiveCall) (r client.Recording, _ string, err error) {
		if err = ask(ctx, a); err == nil {
			r, err = cut(a.Archive, ctx, a.name, *position)
		}
		return r, done, err
	})
}

func newArchiveDeleteDetachedCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete-detached NAME",
		Short:   "Delete the detached files that are still on a recording's home",
		Example: "  aether archive delete-detached orders",
		Args:    arguments("NAME"),
	}
	ask := askFirst(cmd, func(_ context.Context, _ archiveCall, r client.Recording) (string, error) {
		return deleteDetachedQuestion(r)
	})
	return archiveChange(cmd, func(ctx context.Context, a archiveCall) (r client.Recording, _ string, err error) {
		if err = ask(ctx, a); err == nil {
			r, err = a.DeleteDetached(ctx, a.name)
		}
		return r, "deleted the detached files", err
	})
}

func newArchiveDeleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Delete a whole recording",
		Long: `Delete a recording that is stopped or unavailable, with its replicas and any detached
files that are still in the directory. Copies stay.`,
		Example: "  aether archive delete orders",
		Args:    arguments("NAME"),
	}
	ask := askFirst(cmd, func(_ context.Context, _ archiveCall, r client.Recording) (string, error) { return deleteQuestion(r) })
	cmd.RunE = archiveTool(func(ctx context.Context, a archiveCall) error {
		if err := ask(ctx, a); err != nil {
			return err
		}
		if err := a.Delete(ctx, a.name); err != nil {
			return err
		}
		say(cmd, "deleted the recording %s", a.name)
		return nil
	})
	return cmd
}
