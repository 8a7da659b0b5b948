package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/aether/aether/internal/bench"
)

const (
	scalePatience = 2 * time.Minute
	dialers       = 50 // within Mosquitto's listen backlog of 100
	retainedRun   = 1000
	echoPause     = time.Millisecond
)

// onOneBroker makes a probe of a measure that needs no flow. The end of its context closes its connections.
func (b *gatewayBench) onOneBroker(measure func(context.Context, *bench.Cluster) (bench.Figures, error)) probe {
	return func(ctx context.Context, s server) (figures bench.Figures, err error) {
		err = bench.WithSystem(ctx, s.with(nil), b.options, func(ctx context.Context, sys bench.System) (err error) {
			ctx, cancel := context.WithTimeout(ctx, scalePatience+b.options.Settle)
			defer cancel()
			if figures, err = measure(ctx, sys.(gatewaySystem).Cluster); err != nil && ctx.Err() != nil {
				err = fmt.Errorf("not done in %v: %w", scalePatience, err)
			}
			return err
		})
		return figures, err
	}
}

// inParallel calls do for each number below n.
func inParallel(n int, do func(i int) error) error {
	failures := make([]error, dialers)
	var workers sync.WaitGroup
	for w := range dialers {
		workers.Go(func() {
			for i := w; i < n && failures[w] == nil; i += dialers {
				failures[w] = do(i)
			}
		})
	}
	workers.Wait()
	if i := slices.IndexFunc(failures, func(err error) bool { return err != nil }); i >= 0 {
		return failures[i]
	}
	return nil
}

// echo sends a message to a topic that the connection has subscribed to, and waits for it.
func (c *mqttConn) echo(topic string) error {
	c.publish(topic, []byte("echo"), 0, 0)
	if err := c.flush(); err != nil {
		return err
	}
	m, err := c.receive()
	if err == nil && string(m.topic) != topic {
		err = fmt.Errorf("the subscriber of %s got a message of %s", topic, m.topic)
	}
	return err
}

func (b *gatewayBench) idle(ctx context.Context, c *bench.Cluster) (bench.Figures, error) {
	bare, err := c.Processes[0].ResidentBytes()
	if err != nil {
		return nil, err
	}
	conns := make([]*mqttConn, b.connections)
	topic := func(i int) string { return fmt.Sprintf("devices/%d/set", i) }
	err = inParallel(len(conns), func(i int) (err error) {
		if conns[i], err = dialMQTT(ctx, c.Ports[0].Addr(), fmt.Sprint("device", i), idleBufferBytes); err != nil {
			return err
		}
		return conns[i].subscribe(topic(i), 1)
	})
	if err != nil {
		return nil, err
	}
	if err := bench.Sleep(ctx, b.options.Settle); err != nil {
		return nil, err
	}
	resident, err := c.Processes[0].ResidentBytes()
	if err == nil { // a broker that had dropped them would look lean
		err = inParallel(len(conns), func(i int) error { return conns[i].echo(topic(i)) })
	}
	if err != nil {
		return nil, err
	}
	return bench.Figures{mqttBareRSS: bench.Megabytes(bare), mqttIdleRSS: bench.Megabytes(resident)}, nil
}

func (b *gatewayBench) retained(ctx context.Context, c *bench.Cluster) (_ bench.Figures, err error) {
	var publisher, bystander, subscriber *mqttConn
	for name, conn := range map[string]**mqttConn{"publisher": &publisher, "bystander": &bystander, "subscriber": &subscriber} {
		if *conn, err = dialMQTT(ctx, c.Ports[0].Addr(), name, busyBufferBytes); err != nil {
			return nil, err
		}
	}
	payload := bytes.Repeat([]byte{'x'}, b.options.PayloadBytes)
	if err := errors.Join(b.retain(publisher, payload), bystander.subscribe("echo", 0), bystander.echo("echo")); err != nil {
		return nil, err
	}
	var worst time.Duration
	var echoErr error
	var echoing sync.WaitGroup
	watch, stop := context.WithCancel(ctx)
	echoing.Go(func() {
		for more := true; more; more = echoErr == nil && bench.Sleep(watch, echoPause) == nil {
			sent := time.Now()
			echoErr = bystander.echo("echo")
			worst = max(worst, time.Since(sent))
		}
	})
	began := time.Now()
	err = b.collect(subscriber, payload)
	took := time.Since(began)
	stop()
	if echoing.Wait(); err != nil || echoErr != nil {
		return nil, errors.Join(err, echoErr)
	}
	return bench.Figures{retainedTime: bench.Milliseconds(took), retainedStall: bench.Milliseconds(worst)}, nil
}

// retain publishes to topics that end in their number, a hundred under each parent.
func (b *gatewayBench) retain(publisher *mqttConn, payload []byte) error {
	for first := 0; first < b.topics; first += retainedRun {
		end := min(first+retainedRun, b.topics)
		for i := first; i < end; i++ {
			publisher.publish(fmt.Sprintf("site/%d/%d", i/100, i), payload, 1, mqttRetain)
		}
		err := publisher.flush()
		for i := first; i < end && err == nil; i++ {
			err = publisher.readAck()
		}
		if err != nil {
			return fmt.Errorf("retain topics from number %d: %w", first, err)
		}
	}
	return nil
}

// collect subscribes to # and returns once each topic has come, whole and once.
func (b *gatewayBench) collect(subscriber *mqttConn, payload []byte) error {
	subscriber.request("#", 0)
	if err := subscriber.flush(); err != nil {
		return err
	}
	seen := make([]bool, b.topics)
	for count := 0; count < b.topics; {
		m, err := subscriber.receive()
		if err != nil {
			return fmt.Errorf("after %d of %d retained messages: %w", count, b.topics, err)
		}
		if m.flags&mqttRetain == 0 { // the bystander's
			continue
		}
		i, err := strconv.ParseUint(string(m.topic[bytes.LastIndexByte(m.topic, '/')+1:]), 10, 31)
		if err != nil || int(i) >= b.topics || seen[i] || !bytes.Equal(m.payload, payload) {
			return fmt.Errorf("the retained message of %s is damaged, or came twice", m.topic)
		}
		seen[i], count = true, count+1
	}
	return nil
}
