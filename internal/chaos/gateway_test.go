package chaos

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/history"
)

// scripted is a broker that has no session, and dies after some acks.
type scripted struct {
	gatewayConn
	acks uint64
}

func (scripted) subscribe(func([]byte)) (bool, error) { return false, nil }
func (scripted) receive(func([]byte)) error           { return io.EOF }

func (s scripted) awaitAck(number uint64) error {
	if number > s.acks {
		return io.EOF
	}
	return nil
}

func visitorOf(t *testing.T, g gateway) (*visitor, net.Conn) {
	l := newLoad(new(bare), history.New(), Options{Rate: minRate})
	t.Cleanup(l.close)
	raw, _ := net.Pipe()
	return &visitor{load: l, gateway: g, tally: new(tally), gauge: new(gauge), dice: l.random(0)}, raw
}

func TestOnlyASubscriberWithASessionMustFindItAgain(t *testing.T) {
	for _, g := range gateways {
		v, raw := visitorOf(t, g)
		listener := v.checker.Listener("it", history.ListenerRules{})
		var subscribed atomic.Bool
		for range 2 {
			_ = v.listen(scripted{}, raw, listener, &subscribed) // the script ends it
		}
		if err := v.checker.Judge().Err(); (err != nil) != (g.name == "mqtt") {
			t.Errorf("%s: got %v", g.name, err)
		}
	}
}

// Twenty messages go out a second apart.
func TestAPubackIsAPromiseAtOnceAndAPongOnlyIfItsBrokerLivesOn(t *testing.T) {
	for _, c := range []struct {
		gateway    gateway
		acks, want uint64
	}{{gateways[0], 12, 12}, {gateways[1], 12, 7}, {gateways[1], 20, 20}} {
		bubble.Test(t, func(t *testing.T) {
			v, raw := visitorOf(t, c.gateway)
			flights := make(chan flight, 20)
			go func(endRun context.CancelFunc) {
				defer close(flights)
				defer endRun()
				for n := uint64(1); n <= 20; n++ {
					time.Sleep(time.Second)
					flights <- flight{history.Message{Writer: history.FirstGatewayWriter, Number: n}, v.now()}
				}
			}(v.writers.cancel)
			_ = v.collectAcks(scripted{acks: c.acks}, raw, flights) // the script may end it
			<-v.writers.ctx.Done()
			if got := v.checker.Judge().Acked; got != c.want {
				t.Errorf("%s with %d acks: %d are promised, want %d", c.gateway.name, c.acks, got, c.want)
			}
		})
	}
}
