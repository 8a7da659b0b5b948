package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/node/client"
)

func newArchiveCommand() *cobra.Command {
	groups := []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Record:", []*cobra.Command{newArchiveRecordCommand(), newArchiveStopCommand(), newArchiveExtendCommand()}},
		{"Read:", []*cobra.Command{newArchiveListCommand(), newArchiveShowCommand(), newArchivePositionCommand(), newArchiveReplayCommand()}},
		{"Look after the files:", []*cobra.Command{
			newArchiveVerifyCommand(), newArchiveCompressCommand(), newArchiveDetachCommand(), newArchiveAttachCommand(), newArchiveMigrateCommand(),
			newArchiveExportCommand(), newArchiveImportCommand(),
		}},
		{"Copy and move:", []*cobra.Command{newArchiveReplicateCommand(), newArchiveUnreplicateCommand(), newArchiveMoveCommand(), newArchivePromoteCommand()}},
		{"Delete:", []*cobra.Command{newArchiveTruncateCommand(), newArchivePurgeCommand(), newArchiveDeleteDetachedCommand(), newArchiveDeleteCommand()}},
	}
	var all []*cobra.Command
	var headings []*cobra.Group
	for _, g := range groups {
		all, headings = append(all, g.commands...), append(headings, &cobra.Group{ID: g.title, Title: g.title})
		for _, sub := range g.commands {
			sub.GroupID = g.title
			messagingFlags(sub)
		}
	}
	cmd := newParentCommand("archive", "Record subjects beyond retention, and replay them", all...)
	cmd.AddGroup(headings...)
	cmd.Long = `A recording keeps the messages that match a filter until you delete them. It lies
on one broker, its home, and any broker reaches it. A position is a message's index
in it, from 0, and its stop is the position after the last. NAME is a recording's name or id.

A command that changes a recording says on standard error how it then stands. One
that deletes messages says what will be lost and asks first, so a script needs --yes.`
	cmd.Example = `  aether archive record 'orders.>' --name orders --from start
  aether archive list
  aether archive replay orders --merge      # the history, and then the live flow`
	return cmd
}

// archiveCall is a command that has reached the archive.
type archiveCall struct {
	invocation
	*client.Archive
	// name is the first argument, which for most commands names a recording.
	name string
	bar  *progressLine
}

// archiveTool is clientTool for a command of the archive. Its progress is in bytes,
// unless act says otherwise.
func archiveTool(act func(context.Context, archiveCall) error) runFunc {
	return clientTool(func(ctx context.Context, in invocation) error {
		c, err := connect(ctx, in)
		if err != nil {
			return err
		}
		defer c.Close()
		a := archiveCall{invocation: in, bar: &progressLine{w: in.cmd.ErrOrStderr(), title: in.cmd.Name()}}
		if a.Archive = c.Archive().WithProgress(a.bar.show); len(in.args) > 0 {
			a.name = in.args[0]
		}
		defer a.bar.finish()
		if err = act(ctx, a); errors.Is(err, context.Canceled) {
			return orInterrupted(ctx, err)
		}
		return err
	})
}

// archiveChange makes cmd a command that changes a recording. It says what change
// has done and how the recording then stands, and prints that with --json.
func archiveChange(cmd *cobra.Command, change func(context.Context, archiveCall) (r client.Recording, done string, err error)) *cobra.Command {
	asJSON := cmd.Flags().Bool("json", false, "print the recording as JSON afterwards")
	cmd.RunE = archiveTool(func(ctx context.Context, a archiveCall) error {
		r, done, err := change(ctx, a)
		if a.bar.finish(); errors.Is(err, context.Canceled) {
			return fmt.Errorf("%w, and the brokers finish what they have accepted (see 'aether archive list')", errInterrupted)
		} else if err != nil {
			return err
		}
		say(cmd, "%s", escapeControls(fmt.Sprintf("%s: %s is %s on %s, with %s", done, r.Name, r.State, r.Home, extentOf(r))))
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), r)
		}
		return nil
	})
	return cmd
}

func extentOf(r client.Recording) string {
	if r.StartPosition == r.StopPosition {
		return fmt.Sprintf("no messages, at position %d", r.StartPosition)
	}
	return fmt.Sprintf("%s in %s", describePositions(r.StartPosition, r.StopPosition), formatBytes(r.Bytes))
}

// describePositions uses the words of the list and the API, in which stop is past the last.
func describePositions(start, stop uint64) string {
	switch stop - start {
	case 0:
		return "no messages"
	case 1:
		return fmt.Sprintf("1 message (position %d)", start)
	}
	return fmt.Sprintf("%d messages (start %d, stop %d)", stop-start, start, stop)
}

// numberFlag leaves *p nil unless the flag is given. Unlike pflag's own, it never
// reads 010 as octal.
func numberFlag(cmd *cobra.Command, p **uint64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) error {
		n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return errors.New("write a whole number from 0, in plain digits")
		}
		*p = &n
		return nil
	})
}

// filterFlag adds --filter, which is checked before any broker is dialled.
func filterFlag(cmd *cobra.Command, p *string, usage string) {
	cmd.Flags().Func("filter", usage, func(text string) error {
		*p = text
		return client.ValidateFilter(text)
	})
}

// storageFlags adds what every command that makes a recording takes.
func storageFlags(cmd *cobra.Command, home *string, segmentBytes *int64, compress *bool) {
	flags := cmd.Flags()
	flags.StringVar(home, "home", "", "`broker` to keep it on: a name, id or address (default the one that the command reaches)")
	flags.Func("segment-bytes", "`size` at which a file closes, from 4KiB to 1GiB (default 64MiB)", func(text string) (err error) {
		if *segmentBytes, err = units.ParseBytes(text); err == nil && *segmentBytes <= 0 {
			return errors.New("give a size from 4KiB to 1GiB")
		}
		return err
	})
	flags.BoolVar(compress, "compress", false, "compress each segment with zstd once it has closed")
}

// requireFlag also refuses an empty value, which is what an unset shell variable gives.
func requireFlag(cmd *cobra.Command, name string) {
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if f := cmd.Flag(name); !f.Changed || f.Value.Type() == "string" && f.Value.String() == "" {
			return usagef("--%s is missing", name)
		}
		return nil
	}
}
