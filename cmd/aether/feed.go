package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/aether/aether/node/client"
)

// source returns the next payloads, valid until its next call, or io.EOF.
type source func() ([][]byte, error)

// maxInFlightGroups is ample: under load the publisher's byte budget is what
// holds the input back.
const maxInFlightGroups = 4096

// feed publishes what a source yields, and reads on while acks are on their way.
type feed struct {
	publisher *client.Publisher
	template  client.Message
	pacer     pacer
	// echo, unless nil, gets each payload and a newline once it is acked.
	echo io.Writer
}

// group is messages that were published together and await their ack.
type group struct {
	pending  client.Pending
	messages int
	echo     []byte
}

// tally sums up acks, and states the weakest of them.
type tally struct {
	messages int
	level    client.AckLevel
	copies   int
}

func (t tally) String() string {
	if t.messages == 0 {
		return "published nothing: the input is empty"
	}
	return fmt.Sprintf("published %s: %s, %s", counted(t.messages, "message", "messages"), t.level, counted(t.copies, "copy", "copies"))
}

// run returns nil once the source has ended and all of it is acked. When the
// source fails or ctx ends, it still waits for the acks of what it has sent, for
// as long as the publisher's ack timeout allows.
func (f *feed) run(ctx context.Context, next source) (tally, error) {
	// Publishing outlasts ctx, so that no group is left half sent and uncounted.
	reading, stopReading := context.WithCancel(ctx)
	publishing, stopPublishing := context.WithCancel(context.WithoutCancel(ctx))
	groups := make(chan group, maxInFlightGroups)
	var sendErr error
	go func() {
		defer close(groups)
		sendErr = f.send(reading, publishing, interruptible(reading, next), groups)
	}()
	acked, ackErr := f.collect(publishing, groups)
	stopReading()
	stopPublishing()
	for range groups { // until send has returned
	}
	if errors.Is(sendErr, context.Canceled) {
		sendErr = errInterrupted
	}
	return acked, cmp.Or(ackErr, sendErr)
}

func (f *feed) send(reading, publishing context.Context, next source, groups chan<- group) error {
	var messages []client.Message
	for {
		payloads, err := next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for len(payloads) > 0 {
			n, err := f.pace(reading, len(payloads))
			if err != nil {
				return err
			}
			g := group{messages: n}
			messages = messages[:0]
			for _, payload := range payloads[:n] {
				f.template.Payload = payload
				messages = append(messages, f.template)
				if f.echo != nil {
					g.echo = append(append(g.echo, payload...), '\n')
				}
			}
			if g.pending, err = f.publisher.PublishBatch(publishing, messages); err != nil {
				return err
			}
			groups <- g
			payloads = payloads[n:]
		}
	}
}

// pace waits until some of the waiting messages may go, and says how many.
func (f *feed) pace(ctx context.Context, waiting int) (int, error) {
	for {
		n, wait := f.pacer.take(time.Now(), waiting)
		if n > 0 {
			return n, nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func (f *feed) collect(ctx context.Context, groups <-chan group) (tally, error) {
	var t tally
	for g := range groups {
		ack, err := g.pending.Wait(ctx)
		if err != nil {
			return t, err
		}
		if t.messages == 0 {
			t.level, t.copies = ack.Level, ack.Copies
		}
		t.messages, t.level, t.copies = t.messages+g.messages, min(t.level, ack.Level), min(t.copies, ack.Copies)
		if f.echo != nil {
			if _, err := f.echo.Write(g.echo); err != nil {
				return t, err
			}
		}
	}
	return t, nil
}

// interruptible returns a source that gives up when ctx ends. Nothing can cancel
// a read of standard input, so that read is left for the process's exit to end.
func interruptible(ctx context.Context, next source) source {
	type result struct {
		payloads [][]byte
		err      error
	}
	return func() ([][]byte, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		done := make(chan result, 1)
		go func() {
			payloads, err := next()
			done <- result{payloads, err}
		}()
		select {
		case r := <-done:
			return r.payloads, r.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
