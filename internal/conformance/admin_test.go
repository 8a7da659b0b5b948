package conformance

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/node/admin"
)

func TestOnlyACallThatOutlastedTheHandshakeLimitIsRepeated(t *testing.T) {
	refusal := &admin.Error{Code: "user_exists"}
	for _, c := range []struct {
		name        string
		takes       time.Duration
		first, want error
		calls       int
	}{
		{"a late hang-up", handshakeLimit, io.EOF, nil, 2},
		{"an early hang-up", handshakeLimit - time.Millisecond, io.EOF, io.EOF, 1},
		{"a late refusal", handshakeLimit, refusal, refusal, 1},
		{"a late success", handshakeLimit, nil, nil, 1},
		{"a hang-up after the case's deadline", patience + time.Second, io.EOF, io.EOF, 1},
	} {
		bubble.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			calls := 0
			err := despiteSlowHandshakes(ctx, func() error {
				if calls++; calls > 1 {
					return nil
				}
				time.Sleep(c.takes)
				return c.first
			})
			if !errors.Is(err, c.want) || calls != c.calls {
				t.Errorf("%s: got %v after %d calls, want %v after %d", c.name, err, calls, c.want, c.calls)
			}
		})
	}
}
