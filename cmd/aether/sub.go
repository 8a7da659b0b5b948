package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/units"
	"github.com/aether/aether/node/client"
)

type subFlags struct {
	opts   client.SubscribeOptions
	count  uint64
	asJSON bool

	queue     string
	ephemeral bool
}

func newSubCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sub FILTER",
		Short: "Print the messages whose subjects match a filter",
		Long: `Print each matching message's payload and a newline, once and in its publisher's
order, whichever brokers fail meanwhile. In FILTER, * matches one token and >
the rest, so quote it.

Standard error gets 'subscribed to FILTER on ADDRESS' once a script may safely
publish, and a line for each gap: messages that retention or lost disks took before
they were read. A gap does not change the exit code.

With --durable it commits what it has written out, each second and on exit, so after
kill -9 the last second may come again. What a pipe's reader never read counts as
written: use --count and not '| head'. '--count 0' only creates the subscription.

--queue NAME is --durable NAME for several workers at once: each message goes to
one of them, at least once and in no particular order, and is acked when its line
is written out. It takes no --range, and --count leaves the rest to other members.
A pipe takes many lines at once, so to share slow jobs run '--count 1' in a loop.

The fields of --json are subject, publication, sequence, time, headers and payload.
Bytes that are not UTF-8 come as payload_base64, and in headers as key_base64 and
value_base64.`,
		Example: `  aether sub 'orders.>'
  aether sub 'logs.*' --from 15m --json
  aether sub 'orders.>' --durable billing --from start --count 100
  aether sub 'jobs.>' --queue workers     # in as many terminals as you like`,
		Args: arguments("FILTER"),
	}
	var f subFlags
	flags := cmd.Flags()
	flags.Func("from", "`where` to begin: now, start, a time (2026-01-31T09:00:00Z, local '2026-01-31 09:00', or Unix seconds) or an age such as 15m (default now)", func(text string) (err error) {
		f.opts.From, err = parseStart(text)
		return err
	})
	flags.Func("range", "take only payloads whose first byte is in `low-high`, such as 0-127", func(text string) (err error) {
		f.opts.Range, err = parseRange(text)
		return err
	})
	flags.Uint64Var(&f.count, "count", 0, "exit after this `number` of messages (default no limit)")
	flags.StringVar(&f.opts.Durable, "durable", "", "keep its place in the mesh under this `name`, and resume there; --from applies only the first time")
	flags.StringVar(&f.queue, "queue", "", "share the messages with the other members of the queue group of this `name`, which keeps its place")
	flags.BoolVar(&f.ephemeral, "ephemeral", false, "with --queue, join a group that lasts only while it has members, as NATS and MQTT clients do")
	flags.BoolVar(&f.asJSON, "json", false, "print one JSON object a line, with the subject, publication, sequence, time and headers")
	messagingFlags(cmd)
	cmd.RunE = clientTool(f.run)
	return cmd
}

func (f *subFlags) run(ctx context.Context, in invocation) error {
	filter := in.args[0]
	if err := client.ValidateFilter(filter); err != nil {
		return err
	}
	warnOfTopics(in.cmd, filter)
	if in.cmd.Flags().Changed("durable") && f.opts.Durable == "" {
		return usagef("--durable needs a name")
	}
	if err := f.checkQueue(in); err != nil {
		return err
	}
	count := uint64(math.MaxUint64)
	if in.cmd.Flags().Changed("count") {
		count = f.count
	}
	c, err := connect(ctx, in)
	if err != nil {
		return err
	}
	defer c.Close()
	if f.queue != "" {
		return f.work(ctx, in, c, count)
	}
	sub, err := c.Subscribe(ctx, filter, f.opts)
	if err != nil {
		return err
	}
	defer sub.Close()
	say(in.cmd, "subscribed to %s on %s", filter, c.Stats().Broker)

	p := newPrinter(sub, in.cmd.OutOrStdout(), in.cmd.ErrOrStderr(), f.asJSON)
	p.durable = f.opts.Durable != ""
	return p.run(ctx, count)
}

func parseRange(text string) (*client.Range, error) {
	lowText, highText, isRange := strings.Cut(text, "-")
	if !isRange {
		highText = lowText
	}
	low, lowErr := strconv.ParseUint(strings.TrimSpace(lowText), 10, 8)
	high, highErr := strconv.ParseUint(strings.TrimSpace(highText), 10, 8)
	switch {
	case lowErr != nil || highErr != nil:
		return nil, errors.New("write LOW-HIGH with numbers from 0 to 255, such as 0-127")
	case low > high:
		return nil, fmt.Errorf("the range is inverted: put the lower number first, as in %d-%d", high, low)
	}
	return &client.Range{Low: byte(low), High: byte(high)}, nil
}

func parseStart(text string) (client.Start, error) {
	switch m, err := units.ParseMoment(text, time.Now(), time.Local); {
	case err != nil || m.Now:
		return client.Start{}, err
	case m.Start:
		return client.FromStart(), nil
	default:
		return client.FromTime(m.Time), nil
	}
}
