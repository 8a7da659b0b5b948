package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/aether/aether/node/internal/subject"
	"github.com/aether/aether/node/internal/wire"
)

// Republished sums up a Republish.
type Republished struct {
	// Messages were acked. Gaps were recorded among them, and cannot be published.
	Messages uint64 `json:"messages"`
	Gaps     uint64 `json:"gaps"`
}

// Republish replays a recording into the mesh, with a prefix and a dot before each
// subject. It returns once the replay has ended and all is acked. Progress counts
// positions.
//
// If the recording's own filter covers the new subjects, it ends at the current
// position, since it would else feed on itself.
func (a *Archive) Republish(ctx context.Context, name, prefix string, opts ReplayOptions) (sum Republished, err error) {
	if err := ValidateSubject(prefix); err != nil {
		return sum, wire.Errorf(wire.CodeBadRequest, "the prefix is no subject: %v", err)
	}
	recording, err := a.Get(ctx, name)
	if err != nil {
		return sum, err
	}
	if own, _ := subject.ParseFilter(recording.Filter, anyLength); subject.Summary(prefix + "." + recording.Filter).MayMatch(own) {
		if opts.Merge {
			return sum, wire.Errorf(wire.CodeBadRequest, "%s records what would be published under %s, so a merge would never end (use another prefix)", name, prefix)
		}
		opts.NoFollow = true
	}
	replay, err := a.Replay(ctx, name, opts)
	if err != nil {
		return sum, err
	}
	defer replay.Close()
	publisher, err := a.client.NewPublisher(PublisherOptions{})
	if err != nil {
		return sum, err
	}
	defer publisher.Close()
	if err = a.republish(ctx, replay, publisher, prefix, &sum); err == nil {
		err = publisher.Flush(ctx)
	}
	if err != nil {
		return sum, fmt.Errorf("republish %s, at position %d: %w", name, replay.Position(), err)
	}
	return sum, nil
}

func (a *Archive) republish(ctx context.Context, replay *Replay, publisher *Publisher, prefix string, sum *Republished) error {
	const batchMessages = 256
	var batch []Message
	var last Pending
	var original, prefixed string
	for first := replay.Position(); ; {
		m, err := replay.Next(ctx)
		switch {
		case err == nil:
			if m.Subject != original {
				original, prefixed = m.Subject, prefix+"."+m.Subject
			}
			batch = append(batch, Message{Subject: prefixed, Headers: m.Headers, Payload: m.Payload})
		case isGap(err):
			sum.Gaps++
		case !errors.Is(err, io.EOF):
			return err
		}
		if len(batch) == 0 || len(batch) < batchMessages && err == nil && replay.Buffered() {
			if errors.Is(err, io.EOF) {
				return nil
			}
			continue
		}
		select {
		case <-last.Done(): // going on after a failure would leave a hole
			if _, err := last.Wait(ctx); err != nil {
				return err
			}
		default:
		}
		if last, err = publisher.PublishBatch(ctx, batch); err != nil {
			return err
		}
		if sum.Messages, batch = sum.Messages+uint64(len(batch)), batch[:0]; a.progress != nil {
			a.progress(int64(replay.Position()-first), int64(max(replay.Position(), replay.expectedEnd())-first))
		}
	}
}

// expectedEnd is where the replay ends, unless its recording grows.
func (r *Replay) expectedEnd() uint64 {
	if r.opened.Until != nil {
		return min(*r.opened.Until, r.opened.Recording.StopPosition)
	}
	return r.opened.Recording.StopPosition
}
