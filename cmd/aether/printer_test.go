package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/jsonl"
	"github.com/aether/aether/node/client"
)

// queued is a subscription that yields its items, each a payload or an error,
// and is then idle. It notes what had been written out at each commit.
type queued struct {
	items     []any
	out       bytes.Buffer
	commits   []string
	commitErr error
}

func (q *queued) Next(ctx context.Context) (client.Message, error) {
	if len(q.items) == 0 {
		<-ctx.Done()
		return client.Message{}, ctx.Err()
	}
	item := q.items[0]
	q.items = q.items[1:]
	if err, ok := item.(error); ok {
		return client.Message{}, err
	}
	return client.Message{Payload: []byte(item.(string))}, nil
}

func (q *queued) Buffered() bool { return len(q.items) > 0 }

func (q *queued) Commit(ctx context.Context) error {
	if err := errors.Join(ctx.Err(), q.commitErr); err != nil {
		return err
	}
	q.commits = append(q.commits, q.out.String())
	return nil
}

func durablePrinter(q *queued, out, notices io.Writer) *printer {
	p := newPrinter(q, out, notices, false)
	p.durable = true
	return p
}

func TestCountCommitsExactlyWhatWasPrinted(t *testing.T) {
	gap := &client.GapError{First: 2, Last: 4}
	q := &queued{items: []any{"a", gap, "b", "c"}}
	var notices strings.Builder
	if err := durablePrinter(q, &q.out, &notices).run(t.Context(), 2); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(q.commits, []string{"a\nb\n"}) || len(q.items) != 1 {
		t.Errorf("commits %q, with %v unread", q.commits, q.items)
	}
	if !strings.Contains(notices.String(), gap.Error()) {
		t.Errorf("the gap is not in %q", notices.String())
	}
}

func TestIdlePrinterHasFlushedAndCommitsOnce(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		q := &queued{items: []any{"a", "b"}}
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- durablePrinter(q, &q.out, io.Discard).run(ctx, 100) }()
		synctest.Wait()
		if q.out.String() != "a\nb\n" {
			t.Errorf("before any time has passed the output is %q", q.out.String())
		}
		time.Sleep(10 * commitInterval)
		synctest.Wait()
		if !slices.Equal(q.commits, []string{"a\nb\n"}) {
			t.Errorf("commits %q", q.commits)
		}
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
}

func TestInterruptedPrinterCommits(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		q := &queued{items: []any{"a"}}
		ctx, cancel := context.WithTimeout(t.Context(), commitInterval/2)
		defer cancel()
		if err := durablePrinter(q, &q.out, io.Discard).run(ctx, 100); err != nil || !slices.Equal(q.commits, []string{"a\n"}) {
			t.Errorf("got %v and commits %q", err, q.commits)
		}
	})
}

func TestNothingIsCommittedWhenTheOutputFails(t *testing.T) {
	r, w := io.Pipe()
	r.Close()
	q := &queued{items: []any{"a", "b"}}
	if err := durablePrinter(q, w, io.Discard).run(t.Context(), 2); !errors.Is(err, io.ErrClosedPipe) || len(q.commits) > 0 {
		t.Errorf("got %v and commits %q", err, q.commits)
	}
}

func TestFailedLastCommitIsAnError(t *testing.T) {
	q := &queued{items: []any{"a"}, commitErr: errors.New("no broker")}
	if err := durablePrinter(q, &q.out, io.Discard).run(t.Context(), 1); !errors.Is(err, q.commitErr) {
		t.Errorf("got %v", err)
	}
}

func TestJSONKeepsEveryByte(t *testing.T) {
	for payload, want := range map[string]string{
		"":         `"payload":""}`,
		"é\x00\n":  `"payload":"é\u0000\n"}`,
		"\xff\x00": `"payload_base64":"/wA="}`,
	} {
		var got strings.Builder
		err := jsonl.NewWriter(&got).Write(jsonl.Line{Message: jsonMessage(&client.Message{Payload: []byte(payload), Headers: []client.Header{{Key: "k", Value: "\xfe"}}})})
		if want := `"headers":[{"key":"k","value_base64":"/g=="}],` + want; err != nil || !strings.HasSuffix(got.String(), want+"\n") {
			t.Errorf("%q gave %s, %v; want it to end in %s", payload, &got, err, want)
		}
	}
}
