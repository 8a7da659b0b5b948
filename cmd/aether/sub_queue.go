package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/aether/aether/node/client"
)

// maxUnflushedJobs is the most lines that wait for a flush, and so for their acks.
const maxUnflushedJobs = 1024

// checkQueue refuses the flags that make no sense with --queue, or without it.
func (f *subFlags) checkQueue(in invocation) error {
	switch changed := in.cmd.Flags().Changed; {
	case !changed("queue") && f.ephemeral:
		return usagef("--ephemeral describes a queue group: give --queue NAME")
	case !changed("queue"):
	case f.queue == "":
		return usagef("--queue needs a name")
	case f.opts.Range != nil:
		return usagef("a queue group takes every payload, so --range cannot go with --queue")
	case f.ephemeral && (changed("durable") || f.opts.From != client.Start{}):
		return usagef("an --ephemeral group keeps no place and starts now, so it takes neither --durable nor --from")
	case changed("durable") && f.opts.Durable != f.queue:
		return usagef("--queue %s is already durable under that name: leave --durable out", f.queue)
	}
	return nil
}

func (f *subFlags) work(ctx context.Context, in invocation, c *client.Client, count uint64) error {
	opts := client.QueueOptions{Ephemeral: f.ephemeral, From: f.opts.From, MaxPending: int(min(count, maxUnflushedJobs))}
	queue, err := joinQueue(ctx, in, c, f.queue, opts)
	if err != nil {
		return err
	}
	err = printJobs(ctx, queue, newPrinter(nil, in.cmd.OutOrStdout(), in.cmd.ErrOrStderr(), f.asJSON), count)
	return errors.Join(err, queue.Close())
}

func joinQueue(ctx context.Context, in invocation, c *client.Client, group string, opts client.QueueOptions) (*client.Queue, error) {
	queue, err := c.JoinQueue(ctx, in.args[0], group, opts)
	if err == nil {
		say(in.cmd, "subscribed to %s on %s, in queue group %s", in.args[0], c.Stats().Broker, group)
	}
	return queue, err
}

// printJobs acks a message only once its line has left the process.
func printJobs(ctx context.Context, queue *client.Queue, p *printer, count uint64) error {
	var printed []*client.Job
	flush := func() error {
		err := p.out.Flush()
		for ; err == nil && len(printed) > 0; printed = printed[1:] {
			err = printed[0].Ack()
		}
		return err
	}
	for count > 0 {
		job, err := queue.Next(ctx)
		if err == nil {
			err, printed, count = p.print(&job.Message), append(printed, job), count-1
		} else if gap, ok := errors.AsType[*client.GapError](err); ok {
			err = flush() // so that a terminal shows the gap in its place
			fmt.Fprintln(p.notices, gap)
		} else if ctx.Err() != nil {
			break
		}
		if err == nil && (!queue.Buffered() || len(printed) >= maxUnflushedJobs) {
			err = flush()
		}
		if err != nil {
			return err
		}
	}
	return flush()
}
