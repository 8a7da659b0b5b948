package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/client"
)

func newArchiveRecordCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "record FILTER --name NAME",
		Short: "Start recording the messages that match a filter",
		Long: `Start a recording, and return. Its home broker goes on with it, whether or not anyone
subscribes, until 'aether archive stop'. In FILTER, * matches one token and > the rest.`,
		Example: `  aether archive record 'orders.>' --name orders
  aether archive record 'logs.>' --name logs --from start --home broker-2 --segment-bytes 16MiB --compress
  aether archive record 'orders.>' --name orders-feb --after orders-jan`,
		Args: cobra.MatchAll(arguments("FILTER"), func(_ *cobra.Command, args []string) error { return client.ValidateFilter(args[0]) }),
	}
	var opts client.RecordOptions
	flags := cmd.Flags()
	name := flags.String("name", "", "the recording's `name`: up to 64 letters, digits and _ . - (required)")
	flags.Func("from", "`where` to begin: now, start, a time (2026-01-31T09:00:00Z, local '2026-01-31 09:00', or Unix seconds) or an age such as 15m (default now)", func(text string) (err error) {
		opts.From, err = parseStart(text)
		return err
	})
	flags.StringVar(&opts.After, "after", "", "go on exactly where this stopped `recording` ends, so that migrate can join the two")
	storageFlags(cmd, &opts.Home, &opts.SegmentBytes, &opts.Compress)
	requireFlag(cmd, "name")
	cmd.MarkFlagsMutuallyExclusive("from", "after")
	return archiveChange(cmd, func(ctx context.Context, a archiveCall) (client.Recording, string, error) {
		r, err := a.Record(ctx, *name, a.args[0], opts)
		return r, "recording " + r.Filter, err
	})
}

func newArchiveStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stop NAME",
		Short: "Stop a recording, and keep its messages",
		Long:  "Record all that the recording's home holds, and then stop. It also ends the filling of a copy.",
		Example: `  aether archive stop orders
  aether archive stop orders --now`,
		Args: arguments("NAME"),
	}
	now := cmd.Flags().Bool("now", false, "stop where it is, without catching up: this works on a full disk too")
	return archiveChange(cmd, func(ctx context.Context, a archiveCall) (client.Recording, string, error) {
		stop := a.Stop
		if *now {
			stop = a.StopNow
		}
		r, err := stop(ctx, a.name)
		return r, "done", err
	})
}

func newArchiveExtendCommand() *cobra.Command {
	return archiveChange(&cobra.Command{
		Use:     "extend NAME",
		Short:   "Make a stopped recording go on",
		Long:    "Go on from a stopped recording's last message. What retention has dropped since is recorded as a gap.",
		Example: "  aether archive extend orders",
		Args:    arguments("NAME"),
	}, func(ctx context.Context, a archiveCall) (client.Recording, string, error) {
		r, err := a.Extend(ctx, a.name)
		return r, "extended", err
	})
}
