package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aether/aether/internal/jsonl"
	"github.com/aether/aether/node/client"
)

const (
	// commitInterval bounds what a durable subscription repeats after kill -9.
	commitInterval = time.Second
	// commitTimeout outlasts a failover.
	commitTimeout = 10 * time.Second
)

// subscription is what a printer needs of a client.Subscription.
type subscription interface {
	Next(context.Context) (client.Message, error)
	Buffered() bool
	Commit(context.Context) error
}

// printer writes a subscription's messages out. It commits only after a flush,
// so a durable subscription never skips what did not leave the process.
type printer struct {
	sub     subscription
	out     *bufio.Writer
	notices io.Writer
	json    *jsonl.Writer // nil for bare payloads
	durable bool
	// position, unless nil, gives that of the last message in its recording.
	position func() *uint64

	// uncommitted says that Next has returned something since the last commit.
	uncommitted bool
}

func newPrinter(sub subscription, out, notices io.Writer, asJSON bool) *printer {
	p := &printer{sub: sub, out: bufio.NewWriterSize(out, 64<<10), notices: notices}
	if asJSON {
		p.json = jsonl.NewWriter(p.out)
	}
	return p
}

// run prints count messages, or fewer if ctx ends first.
func (p *printer) run(ctx context.Context, count uint64) error {
	for {
		printed, readErr := p.printAWhile(ctx, count)
		count -= printed
		if err := p.out.Flush(); err != nil {
			return err
		}
		if readErr != nil || count == 0 || ctx.Err() != nil {
			return errors.Join(readErr, p.commit(context.WithoutCancel(ctx)))
		}
		// The next commit covers for one that fails while no broker is in reach.
		if err := p.commit(ctx); err != nil && ctx.Err() == nil {
			fmt.Fprintln(p.notices, "warning:", err)
		}
	}
}

// printAWhile prints up to count messages, and returns when ctx ends or a commit
// is due.
func (p *printer) printAWhile(ctx context.Context, count uint64) (printed uint64, err error) {
	if p.durable {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, commitInterval)
		defer cancel()
	}
	for printed < count && ctx.Err() == nil {
		m, err := p.sub.Next(ctx)
		if err == nil {
			err = p.print(&m)
			printed++
		} else if gap, ok := errors.AsType[*client.GapError](err); ok {
			err = p.out.Flush() // so that a terminal shows the gap in its place
			fmt.Fprintln(p.notices, gap)
		} else if ctx.Err() != nil {
			break
		} else {
			return printed, err
		}
		p.uncommitted = true
		if err == nil && !p.sub.Buffered() {
			err = p.out.Flush()
		}
		if err != nil {
			return printed, err
		}
	}
	return printed, nil
}

func (p *printer) commit(ctx context.Context) error {
	if !p.durable || !p.uncommitted {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	if err := p.sub.Commit(ctx); err != nil {
		return fmt.Errorf("what was printed since the last commit may come again: %w", err)
	}
	p.uncommitted = false
	return nil
}

func (p *printer) print(m *client.Message) error {
	if p.json != nil {
		line := jsonl.Line{Message: jsonMessage(m)}
		if p.position != nil {
			line.Position = p.position()
		}
		return p.json.Write(line)
	}
	if _, err := p.out.Write(m.Payload); err != nil {
		return err
	}
	return p.out.WriteByte('\n')
}

func jsonMessage(m *client.Message) jsonl.Message {
	return jsonl.Message{
		Subject: m.Subject, Publication: jsonl.ID(m.Publication), Sequence: m.Sequence, Time: m.Time, Headers: jsonl.Headers(m.Headers), Payload: m.Payload,
	}
}
