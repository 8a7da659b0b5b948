package workload

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/client"
)

// stage plays both the orchestrator and the client for a follower.
type stage struct {
	mu     sync.Mutex
	code   int
	body   string
	broker string
	moves  []string
}

func (s *stage) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.URL.String() != "/api/assignment?subscriber_id=7" {
		http.NotFound(w, r)
		return
	}
	w.WriteHeader(s.code)
	fmt.Fprint(w, s.body)
}

func (s *stage) Stats() client.Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return client.Stats{Broker: s.broker}
}

func (s *stage) Move(addr string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moves = append(s.moves, addr)
	if addr != "dead:1" {
		s.broker = addr
	}
}

// play gives one answer for a minute, and returns the moves that it caused.
func (s *stage) play(code int, body string) []string {
	s.mu.Lock()
	s.code, s.body, s.moves = code, body, nil
	s.mu.Unlock()
	time.Sleep(time.Minute)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.moves
}

func TestFollower(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		n, s := network.NewMemory(), &stage{broker: "a:1", code: http.StatusNotFound}
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() {
			newFollower(SubscriberConfig{ID: 7, OrchestratorURL: "http://localhost:9000/"}, s, n, orSilent(nil)).run(ctx)
		})

		// The orchestrator starts late.
		time.Sleep(time.Minute + assignmentInterval/2)
		l, err := n.Listen("localhost:9000")
		if err != nil {
			t.Fatal(err)
		}
		server := &http.Server{Handler: s}
		defer server.Close()
		running.Go(func() { _ = server.Serve(l) })

		for _, c := range []struct {
			code  int
			body  string
			moves []string
		}{
			{200, `{"broker_host": "a", "broker_port": 1}`, nil},
			{404, `{"detail": "unknown"}`, nil},
			{500, `{"broker_host": "b", "broker_port": 1}`, nil},
			{200, `<html>`, nil},
			{200, `{"broker_host": "::1", "broker_port": 2}`, []string{"[::1]:2"}},
			// At 0, 2, 6, 14 and 30 s, and not each second.
			{200, `{"broker_host": "dead", "broker_port": 1}`, slices.Repeat([]string{"dead:1"}, 5)},
			{200, `{"broker_host": "a", "broker_port": 1}`, []string{"a:1"}},
		} {
			if moves := s.play(c.code, c.body); !slices.Equal(moves, c.moves) {
				t.Errorf("%d %s: moves %q, want %q", c.code, c.body, moves, c.moves)
			}
		}
	})
}
