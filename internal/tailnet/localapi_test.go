package tailnet

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"tailscale.com/client/local"

	"github.com/aether/aether/internal/network/networktest"
)

func TestARequestGivenUpWhileDiallingLeavesNoConnection(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	near, far := net.Pipe()
	opened(far, far.SetReadDeadline(time.Now().Add(patience)))(t)
	returned := make(chan struct{})
	client := unpooled(&local.Client{Dial: func(context.Context, string, string) (net.Conn, error) {
		giveUp()
		<-returned
		return near, nil
	}})

	_, err := client.Status(ctx)
	close(returned)
	networktest.WantError(t, err, context.Canceled)
	_, err = far.Read(make([]byte, 1))
	networktest.WantError(t, err, io.EOF)
}

func TestNothingOutlivesANodeWhoseRequestsWereGivenUp(t *testing.T) {
	isolated(t, func(w *world) {
		n := w.open(w.config("a"))
		var requests sync.WaitGroup
		for i := range 400 {
			requests.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*5*time.Microsecond)
				defer cancel()
				_, _ = n.local.Status(ctx)
			})
		}
		requests.Wait()
		// isolated looks for goroutines once the node has closed.
		w.close(n)
	})
}
