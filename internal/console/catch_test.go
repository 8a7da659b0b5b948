package console

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/console/templates"
	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/node/client"
)

// trawled is a mesh of three brokers in which only rounds that one of them begins
// record a batch in flight. The orchestrator hears of a round a little late.
type trawled struct {
	scripted
	operator
	lucky      int
	publishErr error
	published  atomic.Int64
	rounds     atomic.Int64
	latest     atomic.Pointer[api.Cut]
}

func (*trawled) Overview() (o api.Overview) {
	for id := 1; id <= 3; id++ {
		o.Brokers = append(o.Brokers, api.BrokerView{Component: api.Component{ID: id, Managed: true, Condition: api.Healthy}})
	}
	return o
}

func (m *trawled) Publish(context.Context, client.Message, client.AckLevel) (client.Ack, error) {
	m.published.Add(1)
	time.Sleep(time.Millisecond)
	return client.Ack{}, m.publishErr
}

func (m *trawled) TakeSnapshot(_ context.Context, initiatorID int) (api.Round, error) {
	time.Sleep(20 * time.Millisecond)
	n := m.rounds.Add(1)
	cut := api.Cut{SnapshotID: fmt.Sprint("round-", n), Parts: []api.CutPart{{BrokerID: initiatorID}}, InitiatorBrokerID: initiatorID}
	if initiatorID == m.lucky {
		cut.InFlightBatches = 2
	}
	time.AfterFunc(10*time.Millisecond, func() { m.latest.Store(&cut) })
	return api.Round{SnapshotID: cut.SnapshotID, InFlightBatches: cut.InFlightBatches}, nil
}

func (m *trawled) LatestCut(context.Context) (api.Cut, error) {
	if cut := m.latest.Load(); cut != nil {
		return *cut, nil
	}
	return api.Cut{}, api.ErrNotFound
}

// visit makes requests with no network, so that a test can run on synctest's clock.
func (m *trawled) visit(t *testing.T) (expect func(request, phrase string)) {
	c := adminsConsole(m)
	c.operator = m
	return func(request, phrase string) {
		t.Helper()
		method, path, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		c.routes().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, http.NoBody))
		if time.Sleep(time.Second); !strings.Contains(w.Body.String(), phrase) {
			t.Errorf("%s answers %d, without %q", request, w.Code, phrase)
		}
	}
}

func TestACaughtRoundIsShownUntilItIsReleasedOrOld(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := &trawled{lucky: 2}
		expect := m.visit(t)
		expect("POST /console/actions/catch", "Round 2 caught 2 batches in flight")
		m.latest.Store(&api.Cut{SnapshotID: "periodic", Parts: []api.CutPart{{}}})
		expect("GET /console/snapshots", "round-2")
		expect("GET /console/snapshots?round=latest", "periodic")
		time.Sleep(templates.CatchHeldFor)
		expect("GET /console/snapshots", "periodic")

		expect("POST /console/actions/catch", "Round 2 caught")
		expect("POST /console/actions/snapshot", "round-5")
		expect("GET /console/snapshots", "round-5")
	})
}

func TestACatchThatFailsIsBoundedAndSaysWhy(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		m := &trawled{}
		m.visit(t)("POST /console/actions/catch", "No round caught a batch")
		if n := m.published.Load(); n < maxCatchMessages || n >= maxCatchMessages+catchSenders {
			t.Errorf("it published %d messages", n)
		}
		(&trawled{publishErr: errors.New("the disk is full")}).visit(t)("POST /console/actions/catch", "disk is full")
	})
}
