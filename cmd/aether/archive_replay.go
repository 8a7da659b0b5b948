package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// partFlags choose a part of a recording.
type partFlags struct {
	opts             client.ReplayOptions
	position, length *uint64
}

func (f *partFlags) add(cmd *cobra.Command) {
	numberFlag(cmd, &f.position, "position", "begin with the message at this `position` (default the recording's start)")
	cmd.Flags().Func("from", "begin at this `time` (2026-01-31T09:00:00Z) or age (15m, with its unit), by the publishers' clocks", func(text string) error {
		if n, err := strconv.ParseUint(text, 10, 64); err == nil && n < 1e9 {
			return fmt.Errorf("that could be a position or an age: write --position %d, or --from %[1]ds", n)
		}
		m, err := units.ParseMoment(text, time.Now(), time.Local)
		if !m.Start {
			f.opts.From = client.AtTime(m.Time)
		}
		return err
	})
	numberFlag(cmd, &f.length, "length", "read this `number` of the recording's messages at most, whether or not --filter takes them")
	filterFlag(cmd, &f.opts.Filter, "take only the subjects that match this `filter`")
	cmd.MarkFlagsMutuallyExclusive("position", "from")
}

// options cannot say that the part is empty, since to them a length of 0 is no limit.
func (f *partFlags) options() (opts client.ReplayOptions, empty bool) {
	if opts = f.opts; f.position != nil {
		opts.From = client.AtPosition(*f.position)
	}
	if f.length != nil {
		opts.Length = *f.length
	}
	return opts, f.length != nil && *f.length == 0
}

type replayFlags struct {
	partFlags
	count  *uint64
	asJSON bool
	prefix string
}

func newArchiveReplayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay NAME",
		Short: "Print a recording's messages, or publish them again",
		Long: `Print each message's payload and a newline, up to the recording's stop position. An
active recording is followed until it stops. The replay goes on by itself across a
broker's failure, and waits if the recording becomes unavailable.

Standard error gets 'replaying NAME from position N', a line for each recorded gap, and
'merged into the live flow at position N'.

With --merge, --length counts live messages too and cannot go with --filter or
--republish, and the lines of --json have a position only until it has merged.
With --republish it exits 0 only when all are acked.`,
		Example: `  aether archive replay orders --no-follow
  aether archive replay orders --position 1000 --length 50 --json
  aether archive replay orders --from 2h --filter 'orders.eu.*' --speed 10
  aether archive replay orders --merge                # the history, and then the live flow
  aether archive replay orders --republish again      # orders.new becomes again.orders.new`,
		Args: arguments("NAME"),
	}
	var f replayFlags
	f.add(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&f.opts.Merge, "merge", false, "join the live flow once it has caught up, with no gap and no repeat")
	flags.BoolVar(&f.opts.NoFollow, "no-follow", false, "end at an active recording's current position")
	flags.Func("speed", "keep the original pace, times this `factor` (default full speed)", func(text string) (err error) {
		if f.opts.Speed, err = strconv.ParseFloat(strings.TrimSuffix(text, "x"), 64); err != nil || !(f.opts.Speed > 0) || math.IsInf(f.opts.Speed, 0) {
			return errors.New("write a factor above 0, such as 1, 0.5 or 10, or leave it out for full speed")
		}
		return nil
	})
	numberFlag(cmd, &f.count, "count", "exit after printing this `number` of messages (default no limit)")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object a line, with the position, subject, publication, sequence, time and headers")
	flags.Func("republish", "print nothing, and publish each message with this `prefix` and a dot before its subject", func(text string) error {
		f.prefix = strings.TrimSuffix(text, ".")
		return client.ValidateSubject(f.prefix)
	})
	cmd.MarkFlagsMutuallyExclusive("merge", "no-follow")
	cmd.MarkFlagsMutuallyExclusive("republish", "count")
	cmd.MarkFlagsMutuallyExclusive("republish", "json")
	cmd.RunE = archiveTool(f.run)
	return cmd
}

func (f *replayFlags) run(ctx context.Context, a archiveCall) error {
	opts, empty := f.options()
	count := uint64(math.MaxUint64)
	if f.count != nil {
		count = *f.count
	}
	switch {
	case empty:
		return f.print(ctx, a, opts, 0) // which still checks the name and the position
	case opts.Merge && opts.Length > 0 && (opts.Filter != "" || f.prefix != ""):
		return usagef("the live flow has no positions, so --length cannot go with --merge and --filter or --republish (--count limits what is printed)")
	case opts.Merge && opts.Length > 0:
		count, opts.Length = min(count, opts.Length), 0
	}
	if opts.Merge {
		opts.OnMerge = func(position uint64) { say(a.cmd, "merged into the live flow at position %d", position) }
	}
	if f.prefix != "" {
		return f.republish(ctx, a, opts)
	}
	return f.print(ctx, a, opts, count)
}

func (f *replayFlags) print(ctx context.Context, a archiveCall, opts client.ReplayOptions, count uint64) error {
	replay, err := a.Replay(ctx, a.name, opts)
	if err != nil {
		return err
	}
	defer replay.Close()
	say(a.cmd, "replaying %s from position %d", replay.Recording().Name, replay.Position())
	source := &replaySource{Replay: replay}
	p := newPrinter(source, a.cmd.OutOrStdout(), a.cmd.ErrOrStderr(), f.asJSON)
	p.position = source.position
	if err = p.run(ctx, count); errors.Is(err, io.EOF) && !opts.Merge {
		return nil
	}
	return err
}

func (f *replayFlags) republish(ctx context.Context, a archiveCall, opts client.ReplayOptions) error {
	a.bar.inMessages = true
	if r, err := a.Get(ctx, a.name); err == nil && r.State == admin.RecordingActive && !opts.NoFollow && !opts.Merge && opts.Length == 0 {
		say(a.cmd, "%s is active, so this may go on until it stops (--no-follow ends at the current position)", r.Name)
	}
	sum, err := a.Republish(ctx, a.name, f.prefix, opts)
	a.bar.finish()
	switch sent := counted(sum.Messages, "message", "messages"); {
	case errors.Is(err, context.Canceled):
		return fmt.Errorf("%w with %s acked, up to position %d, and a few more may have been published", errInterrupted, sent, sum.Position)
	case err != nil:
		return err
	case sum.Gaps > 0:
		say(a.cmd, "republished %s under %s, and passed over %s", sent, f.prefix, counted(sum.Gaps, "gap", "gaps"))
	default:
		say(a.cmd, "republished %s under %s", sent, f.prefix)
	}
	return nil
}

// replaySource lets a printer read a replay.
type replaySource struct {
	*client.Replay
	last client.Recorded
}

func (s *replaySource) Next(ctx context.Context) (_ client.Message, err error) {
	s.last, err = s.Replay.Next(ctx)
	return s.last.Message, err
}

// Commit has nothing to do, since the mesh keeps no place for a replay.
func (*replaySource) Commit(context.Context) error { return nil }

func (s *replaySource) position() *uint64 {
	if s.last.Live {
		return nil
	}
	return &s.last.Position
}
