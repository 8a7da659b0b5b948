package cluster

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/cluster/internal/faults"
)

func (r *rig) request(c *Client, request string) string {
	r.t.Helper()
	reply, err := c.Request(r.ctx, []byte(request))
	r.must(err)
	return string(reply)
}

func (r *rig) receives(c *Client, want ...string) {
	r.t.Helper()
	for _, each := range want {
		if got, err := c.Receive(r.ctx); err != nil || string(got) != each {
			r.t.Fatalf("received %q, %v; want %q", got, err, each)
		}
	}
}

func TestClientKeepsItsSessionAndMessagesAcrossLeaders(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old := r.leader(r.members...)
		var states []ClientState
		c := r.connect(ClientOptions{Members: []string{old.Addr()}, NewLeaderTimeout: patience, OnStateChange: func(s ClientState) { states = append(states, s) }})
		r.request(c, "send 1 2")
		r.receives(c, "2.0")

		r.net.Mute(faults.AnyHost, "client")
		old.submit("send 1 1")
		r.await("it misses the leader", func() bool { return c.State() == AwaitingNewLeader })
		_, err := c.Request(r.briefly(), nil)
		r.fails(err, ErrNoLeader, context.DeadlineExceeded)
		old.kill()
		r.net.Heal()
		r.request(c, "send 1 1")
		r.receives(c, "2.1", "3.0", "4.0")
		next := r.without(old)[0]
		r.await("what was read is forgotten", func() (forgotten bool) {
			next.machine.look(func(s *state) { forgotten = len(s.sessions[1].unread) == 0 })
			return forgotten
		})

		r.must(c.Close())
		next.has("open 1", "send 1 2", "send 1 1", "send 1 1", "end 1: closed by the client")
		_, err = c.Request(r.ctx, nil)
		r.fails(err, ErrClosed)
		if !slices.Equal(states[:3], []ClientState{Connected, AwaitingNewLeader, Connected}) || states[len(states)-1] != Closed || c.State() != Closed || c.Session() != 1 {
			t.Fatalf("session %d went through %q", c.Session(), states)
		}
	})
}

func TestClientClosesItselfWhenTheBreakOutlastsItsTimeout(t *testing.T) {
	t.Parallel()
	for configured, want := range map[time.Duration]time.Duration{0: 6 * time.Second, time.Minute / 2: time.Minute / 2} {
		bubble.Test(t, func(t *testing.T) {
			r := newRig(t, 1)
			r.members[0].cfg.LeadershipTimeout = 0
			c := r.start().connect(ClientOptions{NewLeaderTimeout: configured})
			r.members[0].kill()
			began := time.Now()
			_, err := c.Request(r.ctx, nil)
			r.fails(err, ErrNoLeader, "closed itself", "connection refused")
			if took := time.Since(began); took != want || c.State() != Closed {
				t.Errorf("it is %s after %v, want closed after %v", c.State(), took, want)
			}
		})
	}
}

func TestClientWaitsTwiceTenSecondsWhereNoTimeoutIsStated(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, began := newRig(t, 0), time.Now()
		_, err := Connect(r.ctx, ClientOptions{Members: []string{"127.0.0.1:7001"}, Dial: network.NewMemory().Dial})
		r.fails(err, ErrNoLeader, "127.0.0.1:7001")
		if took := time.Since(began); took != 20*time.Second {
			t.Errorf("it gave up after %v", took)
		}
	})
}

func TestKeepAlivesHoldASessionAndSilenceEndsIt(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		m := r.members[0]
		m.cfg.SessionTimeout = 2 * time.Second
		c := r.start().connect(ClientOptions{NewLeaderTimeout: patience})
		time.Sleep(5 * m.cfg.SessionTimeout)
		r.net.Isolate("client")
		time.Sleep(m.cfg.SessionTimeout * 9 / 10)
		m.has("open 1")
		m.awaitLine("end 1: expired")
		r.net.Heal()
		_, err := c.Request(r.ctx, nil)
		r.fails(err, ErrSessionClosed)
		r.fails(c.Err(), ErrSessionClosed)
	})
}

func TestClientThatIsNotHeardLetsGoBeforeItsSessionExpires(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		m := r.members[0]
		m.cfg.LeadershipTimeout, m.cfg.SessionTimeout = 0, 0
		c := r.start().connect(ClientOptions{})
		r.net.Mute("client", faults.AnyHost)
		_, err := c.Receive(r.ctx)
		r.fails(err, ErrNoLeader)
		m.has("open 1")
	})
}

func TestBusyLeaderIsNotSentTheSameRequestsAgain(t *testing.T) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		cfg := Config{}.withDefaults()
		caller := newLink(t.Context(), near, cfg.silence())
		var tasks, calls sync.WaitGroup
		defer tasks.Wait()
		defer caller.close()
		tasks.Go(func() { caller.run(cfg.silence()/4, func(frame) {}) })
		tasks.Go(func() {
			newServer(t.Context(), far, cfg).serve(cfg, func(context.Context, frame) (frame, error) {
				time.Sleep(2 * cfg.LeadershipTimeout)
				return frame{}, nil
			})
		})
		large := frame{op: opRequest, body: make([]byte, maxMessageBytes)}
		for range maxCallBytes/maxMessageBytes + 2 {
			calls.Go(func() {
				if _, err := caller.call(t.Context(), large); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
	})
}

func TestServiceClosesASessionAfterItsLastWords(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 1)
		c := r.connect(ClientOptions{})
		if reply := r.request(c, "quit"); reply != "2" {
			t.Fatalf("the reply is %q", reply)
		}
		r.receives(c, "bye")
		_, err := c.Receive(r.ctx)
		r.fails(err, ErrSessionClosed, "closed by the service")
		r.members[0].has("open 1", "quit", "end 1: closed by the service")
	})
}

func TestSessionLimits(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		m := r.members[0]
		m.cfg.MaxSessions = 1
		c := r.start().connect(ClientOptions{})
		_, err := Connect(r.ctx, ClientOptions{Members: r.addresses(), Dial: m.cfg.Network.Dial})
		r.fails(err, "limit of 1 sessions")

		largest := append([]byte("echo "), make([]byte, maxMessageBytes-5)...)
		if reply, err := c.Request(r.ctx, largest); err != nil || !bytes.Equal(reply, largest) {
			t.Fatalf("the largest request got %d bytes, %v", len(reply), err)
		}
		_, err = c.Request(r.ctx, append(largest, 0))
		r.fails(err, "the limit is")
		_, err = m.Submit(r.ctx, append(largest, 0))
		r.fails(err, "the limit is")
		_, err = c.Request(r.ctx, append([]byte("double "), make([]byte, maxMessageBytes/2)...))
		r.fails(err, "was applied, but its reply")
		_, err = m.Submit(r.ctx, append([]byte("double "), make([]byte, maxMessageBytes/2)...))
		r.fails(err, "was applied, but its reply")

		m.submit(fmt.Sprint("send 1 ", maxUnread+1))
		m.awaitLine("end 1: " + TooSlow.String())
		r.await("the client is told", func() bool { return c.State() == Closed })
		r.connect(ClientOptions{})
	})
}

func TestSessionsMayBeAsGoodAsUnlimited(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 1)
		r.members[0].cfg.MaxSessions = math.MaxInt
		r.start().connect(ClientOptions{})
	})
}

func TestConcurrentRequestsLeaveFewRepliesBehind(t *testing.T) {
	t.Parallel()
	r := startRig(t, 1)
	c := r.connect(ClientOptions{NewLeaderTimeout: patience})
	var callers sync.WaitGroup
	for i := range 3 * maxOpenRequests {
		callers.Go(func() {
			request := fmt.Append(nil, "echo ", i)
			if reply, err := c.Request(r.ctx, request); err != nil || !bytes.Equal(reply, request) {
				t.Errorf("%q got %q, %v", request, reply, err)
			}
		})
	}
	callers.Wait()
	r.request(c, "echo")
	r.members[0].machine.look(func(s *state) {
		if kept := len(s.sessions[1].window.replies); kept != 1 {
			t.Errorf("%d replies are kept", kept)
		}
	})
}

func TestSendersAtRestLeaveNoLargeRepliesBehind(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 1)
		m, c := r.members[0], r.connect(ClientOptions{})
		large := "echo " + string(make([]byte, releaseBytes))
		r.request(c, large)
		m.submit(large)
		r.await("the replies are forgotten", func() (forgotten bool) {
			m.machine.look(func(s *state) {
				forgotten = len(s.sessions[1].window.replies)+len(s.members[m.self.id].window.replies) == 0
			})
			return forgotten
		})
		r.request(c, "one")
		m.submit("two")
		last := m.raft.LastIndex()
		time.Sleep(3 * releaseAfter)
		if m.has("open 1", "one", "two"); m.raft.LastIndex() != last {
			t.Fatal("small replies cost another entry")
		}
	})
}

func TestClientLearnsOfMembersThatJoinAfterIt(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 1)
		first, c := r.members[0], r.connect(ClientOptions{})
		r.whole(first, r.add().start(), r.add().start())
		r.request(c, "one")
		first.kill()
		r.request(c, "two")
	})
}

func TestClientThatStartsLongBeforeItsClusterWaitsForTheFirstLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 2)
		failure := make(chan error, 1)
		go func() {
			c, err := Connect(r.ctx, ClientOptions{Members: r.addresses(), Dial: r.net.Host("client").Dial})
			if err == nil {
				err = c.Close()
			}
			failure <- err
		}()
		time.Sleep(unstatedLeadershipTimeout)
		r.members[0].start()
		time.Sleep(testLeadership / 2)
		r.members[1].start()
		r.must(<-failure)
	})
}
