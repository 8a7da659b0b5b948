package conformance

import (
	"bytes"
	"errors"
	"strings"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

func brief(n int) int { return n % 200 }

func (m suite) sizes() {
	size := func(n int) int {
		return max(brief(n), map[int]int{100: 1400, 200: 70_000, 300: 300_000, 400: 1200_000}[n])
	}
	c, p := m.client(m.Token), m.publisher()
	subs := []*client.Subscription{m.subscribe(c, "sizes", client.SubscribeOptions{}), m.subscribe(c, "sizes", client.SubscribeOptions{})}
	m.publish(p, "sizes", 1, 2000, size)
	m.flush(p)
	for _, sub := range append(subs, must(c.Subscribe(m.ctx, "sizes", client.SubscribeOptions{From: client.FromStart()}))) {
		m.expect(sub, 1, 2000, size)
	}
}

func (m suite) slowReader() {
	size := func(int) int { return 60_000 }
	slow, quick := m.subscribe(m.client(m.Token), "slow", client.SubscribeOptions{}), m.subscribe(m.client(m.Token), "slow", client.SubscribeOptions{})
	p := m.publisher()
	for n := 1; n <= 100; n += 10 {
		m.publish(p, "slow", n, n+9, size)
		m.expect(quick, n, n+9, size)
	}
	m.eventually("the slow reader to leave the group", func() bool { return !slow.Multicast() })
	m.expect(slow, 1, 100, size)
	m.awaitGroup(slow)
}

func (m suite) durable() {
	c, p, opts := m.client(m.Token), m.publisher(), client.SubscribeOptions{Durable: "kept"}
	sub := m.subscribe(c, "durable", opts)
	m.publish(p, "durable", 1, 100, brief)
	m.expect(sub, 1, 40, brief)
	if err := errors.Join(sub.Commit(m.ctx), c.Close()); err != nil {
		m.t.Fatal(err)
	}
	m.expect(m.subscribe(m.client(m.Token), "durable", opts), 41, 100, brief)
}

func (m suite) requests() {
	server, asker := m.client(m.Token), m.client(m.Token)
	queue := must(server.JoinQueue(m.ctx, "ask", "workers", client.QueueOptions{}))
	go func() {
		if job, err := queue.Next(m.ctx); err == nil {
			_ = server.Reply(m.ctx, job.Message, client.Message{Payload: bytes.ToUpper(job.Payload)})
		}
	}()
	if answer, err := asker.Request(m.ctx, client.Message{Subject: "ask", Payload: []byte("hello")}); err != nil || string(answer.Payload) != "HELLO" {
		m.t.Errorf("the answer is %q, %v", answer.Payload, err)
	}
}

func (m suite) archive() {
	c, p := m.client(m.Token), m.publisher()
	must(c.Archive().Record(m.ctx, "tape", "taped", client.RecordOptions{}))
	m.publish(p, "taped", 1, 100, brief)
	m.flush(p)
	must(c.Archive().Stop(m.ctx, "tape"))
	replay := must(c.Archive().Replay(m.ctx, "tape", client.ReplayOptions{}))
	defer replay.Close()
	for n := 1; n <= 100; n++ {
		if got, err := replay.Next(m.ctx); err != nil || !bytes.Equal(got.Payload, numbered(n, brief(n))) {
			m.t.Fatalf("message %d of the replay is %.4x: %v", n, got.Payload, err)
		}
	}
}

func (m suite) strangers() {
	for name, opts := range map[string]client.Options{
		"no token":           m.url("", m.Pin),
		"an unknown token":   m.url("ae_"+strings.Repeat("a", len(m.Token)-3), m.Pin),
		"another mesh's pin": m.url(m.Token, keyring.New().Pin()),
	} {
		if _, err := client.Connect(m.ctx, opts); !errors.Is(err, client.ErrUnauthorized) {
			m.t.Errorf("with %s: %v", name, err)
		}
	}
}

func (m suite) permissions() {
	user := admin.User{Name: "limited", Role: admin.RoleClient, Subscribe: []string{"rights.>"}, DenySubscribe: []string{"rights.secret"}}
	limited, p := m.client(m.addUser(user)), m.publisher()
	if _, err := limited.Subscribe(m.ctx, "other", client.SubscribeOptions{}); !errors.Is(err, client.ErrDenied) {
		m.t.Errorf("a forbidden filter: %v", err)
	}
	if _, err := limited.Publish(m.ctx, "rights.open", nil); !errors.Is(err, client.ErrDenied) {
		m.t.Errorf("a forbidden publish: %v", err)
	}
	all, some := m.subscribe(m.client(m.Token), "rights.>", client.SubscribeOptions{}), m.subscribe(limited, "rights.>", client.SubscribeOptions{})
	m.publish(p, "rights.secret", 1, 10, brief)
	m.publish(p, "rights.open", 11, 20, brief)
	m.expect(all, 1, 20, brief)
	m.expect(some, 11, 20, brief)

	m.removeUser(user.Name)
	m.publish(p, "rights.open", 21, 30, brief)
	m.expect(all, 21, 30, brief)
	if got, err := some.Next(m.ctx); !errors.Is(err, client.ErrUnauthorized) {
		m.t.Errorf("after its removal the user got %.4x, %v", got.Payload, err)
	}
	m.awaitGroup(all)
}

func (m suite) failover() {
	c, p := m.client(m.Token), m.publisher()
	sub := m.subscribe(c, "failover", client.SubscribeOptions{})
	m.publish(p, "failover", 1, 1000, brief)
	m.expect(sub, 1, 500, brief)
	m.publish(p, "failover", 1001, 2000, brief)
	m.StopFirst()
	m.publish(p, "failover", 2001, 3000, brief)
	m.flush(p)
	m.expect(sub, 501, 3000, brief)
	m.requireTransport(c)
	m.awaitGroup(sub)
	m.publish(p, "failover", 3001, 3010, brief)
	m.expect(sub, 3001, 3010, brief)
}
