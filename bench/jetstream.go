package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/aether/aether/internal/bench"
)

const streamLeader bench.Role = "stream leader"

const (
	// Names are short because each delivery repeats them in its reply subject.
	streamName   = "s"
	consumerName = "c"
	// failoverTimeout is how long a publish waits for its ack before it is sent
	// again. The default of 5 s would add to the stall.
	failoverTimeout = 100 * time.Millisecond
	// ackTimeout gives up on a stream that has stopped for good.
	ackTimeout = 30 * time.Second
)

// streamFlow publishes to a file stream and reads it back.
type streamFlow struct {
	ends
	sender
	system  *natsSystem
	js      jetstream.JetStream
	pattern bench.Pattern
	lastID  uint64
}

func (s *natsSystem) connectStream(ctx context.Context, pattern bench.Pattern, sink *bench.Sink) (bench.Flow, error) {
	leader, err := s.createStream(ctx, sink)
	if err != nil {
		return nil, fmt.Errorf("create the stream: %w", err)
	}
	// On the leader the publisher saves a hop. When the leader is to fail, both
	// clients and the consumer sit on the survivors, so that the stall is the
	// election and nothing more.
	publisherAt, subscriberAt := leader, (leader+1)%bench.ClusterSize
	consumerAt := subscriberAt
	if pattern == bench.Failover {
		publisherAt = (leader + 2) % bench.ClusterSize
	} else if pattern == bench.Paced || s.tuning.consumerOnLeader {
		// The leader learns of a commit before any follower does.
		consumerAt = leader
	}
	f := &streamFlow{system: s, pattern: pattern}
	if f.ends, err = s.dialEnds(publisherAt, subscriberAt, sink); err != nil {
		return nil, err
	}
	if err := f.open(ctx, consumerAt, sink); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *streamFlow) open(ctx context.Context, consumerAt int, sink *bench.Sink) (err error) {
	tuning := f.system.tuning
	if f.pattern != bench.Bulk {
		tuning.publish = publishAsync
	}
	unacked := tuning.window
	if tuning.publish == publishAtomic {
		unacked = max(1, unacked/tuning.atomicBatch)
	}
	f.js, err = jetstream.New(f.publisher,
		jetstream.WithPublishAsyncMaxPending(unacked),
		jetstream.WithPublishAsyncErrHandler(func(_ jetstream.JetStream, _ *nats.Msg, err error) { sink.Fail(err) }))
	if err != nil {
		return err
	}
	f.sender = newSender(f.js, tuning, sink)
	if err := f.consume(ctx, consumerAt, sink); err != nil {
		return fmt.Errorf("create the consumer: %w", err)
	}
	return nil
}

// createStream makes an empty stream, in place of an earlier flow's, and
// returns the index of its leader.
func (s *natsSystem) createStream(ctx context.Context, sink *bench.Sink) (int, error) {
	conn, err := s.dial(0, sink.Fail)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return 0, err
	}
	var leader int
	// A new cluster refuses, or does not answer, until it has elected a leader
	// for its metadata and that leader has heard from all three servers.
	err = retry(ctx, requestTimeout, func(ctx context.Context) error {
		if err := js.DeleteStream(ctx, streamName); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		_, err := js.CreateStream(ctx, jetstream.StreamConfig{
			Name: streamName, Subjects: []string{subject},
			Storage: jetstream.FileStorage, Replicas: s.tuning.replicas,
			AllowBatchPublish:  s.tuning.publish == publishFast,
			AllowAtomicPublish: s.tuning.publish == publishAtomic,
		})
		return err
	})
	if err != nil {
		return 0, err
	}
	err = retry(ctx, requestTimeout, func(ctx context.Context) (err error) {
		leader, err = findLeader(ctx, js)
		return err
	})
	return leader, err
}

// findLeader fails until the stream has a leader and all its followers are current.
func findLeader(ctx context.Context, js jetstream.JetStream) (int, error) {
	stream, err := js.Stream(ctx, streamName)
	if err != nil {
		return 0, err
	}
	group := stream.CachedInfo().Cluster
	if group == nil || len(group.Replicas) != stream.CachedInfo().Config.Replicas-1 {
		return 0, errors.New("the stream lacks replicas")
	}
	for _, replica := range group.Replicas {
		if !replica.Current {
			return 0, fmt.Errorf("replica %s is behind", replica.Name)
		}
	}
	for i := range bench.ClusterSize {
		if serverName(i) == group.Leader {
			return i, nil
		}
	}
	return 0, errors.New("the stream has no leader")
}

// consume feeds sink from the cheapest consumer there is: one replica, state in
// memory, no acks. Like an Aether subscription it keeps nothing on disk.
func (f *streamFlow) consume(ctx context.Context, at int, sink *bench.Sink) error {
	js, err := jetstream.New(f.subscriber)
	if err != nil {
		return err
	}
	config := jetstream.ConsumerConfig{
		AckPolicy: jetstream.AckNonePolicy, Replicas: 1, MemoryStorage: true, InactiveThreshold: time.Minute,
	}
	if f.system.tuning.consumer == consumePull {
		var consumer jetstream.Consumer
		err := placeConsumer(ctx, js, at, config, func(ctx context.Context, config jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error) {
			if consumer, err = js.CreateConsumer(ctx, streamName, config); err != nil {
				return nil, err
			}
			return consumer.CachedInfo(), nil
		})
		if err != nil {
			return err
		}
		// Consume ends when the connection closes.
		_, err = consumer.Consume(func(m jetstream.Msg) { sink.Deliver(m.Data()) }, jetstream.PullMaxMessages(pullMessages))
		return err
	}
	config.DeliverSubject = "d"
	if err := f.subscribe(config.DeliverSubject, sink); err != nil {
		return err
	}
	return placeConsumer(ctx, js, at, config, func(ctx context.Context, config jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error) {
		consumer, err := js.CreatePushConsumer(ctx, streamName, config)
		if err != nil {
			return nil, err
		}
		return consumer.CachedInfo(), nil
	})
}

// placeConsumer creates consumers until one lands on server at, since NATS
// picks among the stream's servers at random and offers no way to choose.
func placeConsumer(ctx context.Context, js jetstream.JetStream, at int, config jetstream.ConsumerConfig,
	create func(context.Context, jetstream.ConsumerConfig) (*jetstream.ConsumerInfo, error),
) error {
	for attempt := 0; ; attempt++ {
		config.Name = consumerName + strconv.Itoa(attempt)
		// Right after a stream is made anew, a request now and then goes
		// unanswered. Both of these are safe to repeat.
		var info *jetstream.ConsumerInfo
		err := retry(ctx, requestTimeout, func(ctx context.Context) (err error) {
			info, err = create(ctx, config)
			return err
		})
		if err != nil {
			return err
		}
		if info.Cluster != nil && info.Cluster.Leader == serverName(at) {
			return nil
		}
		err = retry(ctx, requestTimeout, func(ctx context.Context) error {
			if err := js.DeleteConsumer(ctx, streamName, config.Name); !errors.Is(err, jetstream.ErrConsumerNotFound) {
				return err
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func (f *streamFlow) SendAcked(ctx context.Context, payload []byte) error {
	if f.pattern != bench.Failover {
		_, err := f.js.Publish(ctx, subject, payload)
		return err
	}
	// The id lets the stream drop a retry of what it already holds.
	f.lastID++
	id := jetstream.WithMsgID(strconv.FormatUint(f.lastID, 10))
	return retry(ctx, failoverTimeout, func(ctx context.Context) error {
		_, err := f.js.Publish(ctx, subject, payload, id, jetstream.WithRetryAttempts(0))
		return err
	})
}

func (f *streamFlow) Broker(ctx context.Context, role bench.Role) (bench.Broker, error) {
	if role != streamLeader {
		return nil, fmt.Errorf("JetStream has no %s", role)
	}
	var leader int
	err := retry(ctx, requestTimeout, func(ctx context.Context) (err error) {
		leader, err = findLeader(ctx, f.js)
		return err
	})
	return f.system.Processes[leader], err
}
