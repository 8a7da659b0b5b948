package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
)

const (
	// A small body costs about what its connection does, and waits for no other.
	smallBodyBytes = 32 << 10
	// A large one holds memory that others may be waiting for, so it has to keep coming.
	bodySilence  = 10 * time.Second
	bodyPatience = 2 * time.Minute
)

// body reads one request's payload.
type body struct {
	io.Reader
	control  *http.ResponseController
	deadline time.Time
	// release gives back what it has of the allowance, and may be called again.
	release func()
}

func (b *body) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(min(bodySilence, time.Until(b.deadline)))) // if it fails, so does the read
	return b.Reader.Read(p)
}

func tooLarge(limit int) *admin.Error {
	return refusalOf(wire.Errorf(wire.CodeTooLarge, "the body is over the broker's limit of %d bytes (split it, or raise limits.message_bytes)", limit))
}

// read allocates for a large body only once it has the allowance. One of unknown length
// that proves not to be small counts as the largest.
func (b *body) read(ctx context.Context, g *Gateway, length int64, patience time.Duration) ([]byte, *admin.Error) {
	limit := g.Host.Limits.MessageBytes
	if length > int64(limit) {
		return nil, tooLarge(limit)
	}
	var payload []byte
	var err error
	size := int(length)
	if b.deadline = time.Now().Add(bodyPatience); length < 0 {
		if payload, err = io.ReadAll(io.LimitReader(b, smallBodyBytes)); err != nil || len(payload) < smallBodyBytes {
			return payload, b.finish(err)
		}
		size = limit
	}
	if size >= smallBodyBytes {
		release, refusal := g.reserve(ctx, size, patience)
		if refusal != nil {
			return nil, refusal
		}
		b.release, b.deadline = release, time.Now().Add(bodyPatience)
		_ = b.control.SetWriteDeadline(b.deadline) // the first read may write 100 Continue
	}
	// The spare byte shows whether more follows.
	payload = append(make([]byte, 0, size+1), payload...)
	for err == nil && len(payload) <= size {
		var n int
		n, err = b.Read(payload[len(payload):cap(payload)])
		payload = payload[:len(payload)+n]
	}
	if len(payload) > size {
		return nil, tooLarge(limit)
	}
	return payload, b.finish(err)
}

// reserve watches for a stop itself: while a body is unread, closing its connection ends no context.
func (g *Gateway) reserve(ctx context.Context, bytes int, patience time.Duration) (release func(), _ *admin.Error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	watching.Go(func() {
		select {
		case <-g.Closing:
			cancel()
		case <-ctx.Done():
		}
	})
	release, err := g.Allowance.Reserve(ctx, int64(bytes))
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, refusalOf(wire.Errorf(wire.CodeLimit,
			"other large messages took the broker's memory for %v, and nothing was published (try again, or raise limits.memory_bytes)", patience))
	case err != nil:
		return nil, errStopping
	}
	return release, nil
}

func (b *body) finish(err error) *admin.Error {
	switch {
	case err == nil || errors.Is(err, io.EOF):
		_ = b.control.SetReadDeadline(time.Time{}) // the server reads on, to notice a caller that leaves
		return nil
	case errors.Is(err, os.ErrDeadlineExceeded):
		return refuse(http.StatusRequestTimeout, "bad_body", "the body paused for %v or took over %v, and nothing was published", bodySilence, bodyPatience)
	}
	return refuse(http.StatusBadRequest, "bad_body", "the body cannot be read, and nothing was published: %v", err)
}
