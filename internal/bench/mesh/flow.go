package mesh

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/client"
)

const connectTimeout = 10 * time.Second

// system is a mesh. Its Cluster is empty when the brokers are someone else's.
type system struct {
	*bench.Cluster
	servers []string
	subject string
	ack     client.AckLevel
	// credentials are empty for a mesh with no key.
	credentials client.Options
}

type flow struct {
	system     *system
	publishing *client.Client
	receiving  *client.Client
	publisher  *client.Publisher
	batch      []client.Message

	stopReceiving context.CancelFunc
	receiver      sync.WaitGroup
}

// Connect ignores the pattern: the client has no setting that trades latency
// against throughput, and it always fails over.
func (s *system) Connect(ctx context.Context, _ bench.Pattern, sink *bench.Sink) (bench.Flow, error) {
	f := &flow{system: s}
	ctx, f.stopReceiving = context.WithCancel(ctx)
	if err := f.open(ctx, sink); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *flow) open(ctx context.Context, sink *bench.Sink) (err error) {
	servers := f.system.servers
	if f.publishing, err = f.system.connect(ctx, "bench-publisher", servers); err != nil {
		return err
	}
	if f.receiving, err = f.system.connect(ctx, "bench-subscriber", slices.Concat(servers[1:], servers[:1])); err != nil {
		return err
	}
	if at := f.receiving.Stats().Broker; len(servers) > 1 && at == f.publishing.Stats().Broker {
		return fmt.Errorf("only %s is in reach, and the subscriber needs another broker than the publisher's: check the addresses that the others advertise", at)
	}
	sub, err := f.receiving.Subscribe(ctx, f.system.subject, client.SubscribeOptions{})
	if err != nil {
		return err
	}
	f.receiver.Go(func() { receive(ctx, sub, sink) })
	f.publisher, err = f.publishing.NewPublisher(client.PublisherOptions{Ack: f.system.ack})
	return err
}

func (s *system) connect(ctx context.Context, name string, servers []string) (*client.Client, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	opts := s.credentials
	opts.Servers, opts.Name = servers, name
	return client.Connect(ctx, opts)
}

// receive treats a gap as any other error: the run has lost messages.
func receive(ctx context.Context, sub *client.Subscription, sink *bench.Sink) {
	for {
		m, err := sub.Next(ctx)
		if err != nil {
			if ctx.Err() == nil {
				sink.Fail(err)
			}
			return
		}
		sink.Deliver(m.Payload)
	}
}

func (f *flow) Send(ctx context.Context, payloads [][]byte) error {
	f.batch = f.batch[:0]
	for _, payload := range payloads {
		f.batch = append(f.batch, client.Message{Subject: f.system.subject, Payload: payload})
	}
	_, err := f.publisher.PublishBatch(ctx, f.batch)
	return err
}

func (f *flow) SendAcked(ctx context.Context, payload []byte) error {
	_, err := f.publisher.Publish(ctx, client.Message{Subject: f.system.subject, Payload: payload})
	return err
}

func (f *flow) Flush(ctx context.Context) error { return f.publisher.Flush(ctx) }

func (f *flow) Broker(_ context.Context, role bench.Role) (bench.Broker, error) {
	c := f.publishing
	if role == subscribersBroker {
		c = f.receiving
	}
	addr := c.Stats().Broker
	i := slices.Index(addresses(f.system.Ports), addr)
	if i < 0 {
		return nil, fmt.Errorf("the client is at %q, which is none of the benchmark's own brokers", addr)
	}
	return f.system.Processes[i], nil
}

func (f *flow) Close() {
	f.stopReceiving()
	f.receiver.Wait()
	for _, c := range []*client.Client{f.publishing, f.receiving} {
		if c != nil {
			_ = c.Close() // the harness has already flushed, or given up
		}
	}
}
