package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/aether/aether/internal/bench"
)

// NATS sends the subject with every message, so a long one would be a handicap.
const subject = "bench"

// coreFlow is plain NATS publish and subscribe: no copy is kept and no ack given.
type coreFlow struct{ ends }

func (s *natsSystem) connectCore(ctx context.Context, sink *bench.Sink) (bench.Flow, error) {
	e, err := s.dialEnds(0, 1, sink)
	if err != nil {
		return nil, err
	}
	if err = e.subscribe(subject, sink); err == nil {
		err = awaitInterest(ctx, e)
	}
	if err != nil {
		e.Close()
		return nil, err
	}
	return coreFlow{e}, nil
}

// awaitInterest returns once the publisher's server knows of the subscription;
// until then it would drop messages. Subscriptions cross a route in order, so
// an answer from a later one shows that the first has arrived.
func awaitInterest(ctx context.Context, e ends) error {
	probe := nats.NewInbox()
	if _, err := e.subscriber.Subscribe(probe, func(m *nats.Msg) { _ = m.Respond(nil) }); err != nil {
		return err
	}
	return retry(ctx, requestTimeout, func(ctx context.Context) error {
		_, err := e.publisher.RequestWithContext(ctx, probe, nil)
		return err
	})
}

func (f coreFlow) Send(_ context.Context, payloads [][]byte) error {
	for _, payload := range payloads {
		if err := f.publisher.Publish(subject, payload); err != nil {
			return err
		}
	}
	return nil
}

func (f coreFlow) SendAcked(context.Context, []byte) error {
	return errors.New("core NATS has no acks")
}

func (f coreFlow) Flush(context.Context) error { return f.publisher.Flush() }

func (f coreFlow) Broker(_ context.Context, role bench.Role) (bench.Broker, error) {
	return nil, fmt.Errorf("core NATS has no %s", role)
}
