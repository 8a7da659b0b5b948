package client_test

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aether/aether/node/client"
)

// Run this in as many processes as you like: each job goes to one of them.
func ExampleClient_JoinQueue() {
	b := embed()
	defer b.Close()
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{Servers: []string{b.Addr()}})
	check(err)
	defer c.Close()

	queue, err := c.JoinQueue(ctx, "photos.new", "thumbnails", client.QueueOptions{})
	check(err)
	_, err = c.Publish(ctx, "photos.new", []byte("door.jpg"))
	check(err)

	job, err := queue.Next(ctx)
	check(err)
	fmt.Printf("%s fails\n", job.Payload)
	check(job.Retry())

	job, err = queue.Next(ctx)
	check(err)
	fmt.Printf("%s is done, redelivered: %v\n", job.Payload, job.Redelivered)
	check(job.Ack())
	// Output:
	// door.jpg fails
	// door.jpg is done, redelivered: true
}

// Responders in one ephemeral group share the requests.
func ExampleClient_Request() {
	b := embed()
	defer b.Close()
	ctx := context.Background()
	c, err := client.Connect(ctx, client.Options{Servers: []string{b.Addr()}})
	check(err)
	defer c.Close()

	requests, err := c.JoinQueue(ctx, "text.upper", "upper", client.QueueOptions{Ephemeral: true})
	check(err)
	go func() {
		for job, err := requests.Next(ctx); err == nil; job, err = requests.Next(ctx) {
			answer := client.Message{Payload: []byte(strings.ToUpper(string(job.Payload)))}
			_ = errors.Join(c.Reply(ctx, job.Message, answer), job.Ack()) // a real one would log it
		}
	}()

	answer, err := c.Request(ctx, client.Message{Subject: "text.upper", Payload: []byte("hello")})
	check(err)
	fmt.Printf("%s\n", answer.Payload)

	_, err = c.Request(ctx, client.Message{Subject: "text.lower"})
	fmt.Println(errors.Is(err, client.ErrNoResponders))
	// Output:
	// HELLO
	// true
}
