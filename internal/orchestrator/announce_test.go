package orchestrator

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/aether/aether/internal/orchestrator/plan"
	"github.com/aether/aether/node/admin"
)

func TestAFailedPathAIsLoggedAndSendsNoEvent(t *testing.T) {
	var log strings.Builder
	a := &announcer{log: slog.New(slog.NewTextHandler(&log, nil)), events: newHub()}
	a.counters = newCounters()
	a.announceRecovery(plan.PathFailed, &plan.Component{Recovery: &plan.Recovery{BrokerID: 2, Path: plan.Replacement, Failure: "it has exited"}})
	if want := "error_kind=replacement_failed event_type=broker_recovery_failed broker_id=2"; !strings.Contains(log.String(), want) {
		t.Errorf("the log lacks %s:\n%s", want, &log)
	}
	if events := a.events.recentEvents(); len(events) > 0 {
		t.Errorf("a recovery that goes on has sent %+v", events)
	}
}

func TestADisksFaultAndItsEndAreEachToldOnce(t *testing.T) {
	var log strings.Builder
	a := &announcer{log: slog.New(slog.NewTextHandler(&log, nil)), events: newHub()}
	var before *admin.Status
	for _, status := range []admin.HealthStatus{"disk_fault", "disk_fault", "catching_up", "ok"} {
		after := &admin.Status{BrokerID: 2, HostID: "pi", Health: admin.Health{Status: status, Detail: "it is full"}}
		a.announceDisk(before, after)
		before = after
	}
	events := a.events.recentEvents()
	if len(events) != 2 || events[0].Type != "broker_disk_fault" || events[1].Type != "broker_disk_recovered" ||
		!strings.Contains(log.String(), "the disk of broker-2 on pi has a fault: it is full") {
		t.Errorf("the events are %+v, and the log:\n%s", events, &log)
	}
}
