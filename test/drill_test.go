//go:build unix

package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/aether/aether/internal/orchestrator/api"
	"github.com/aether/aether/node/admin"
)

func TestKillDrillsLoseNothing(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, meshDir(t))
	load := startLoad(t, demo.broker(2).Address)

	old := demo.broker(2)
	wiped := cliJSON[api.Recovery](demo, "kill broker-2 --wipe --wait --yes")
	requireSteps(t, wiped, "inflicted declared_dead wiped path_chosen process_started snapshot_restored caught_up")
	fresh := demo.broker(2)
	kept, _ := filepath.Glob(filepath.Join(demo.dataDir, "removed", "*"))
	if wiped.Result != "success" || *wiped.Trigger != "wipe" || wiped.Shortfall != 0 || fresh.Incarnation == old.Incarnation || len(kept) > 0 {
		t.Errorf("after %+v broker-2 is %+v, and %q was kept", wiped, fresh, kept)
	}
	load.heldBy(fresh)
	demo.await("drop the old incarnation", func() bool { return len(brokerStatus(t, demo.broker(1).Address).Members) == 3 })
	demo.awaitSettled()

	victim := demo.brokerOf("writer")
	timeline := demo.cli("kill " + strconv.Itoa(victim.ID) + " --path-b --wait").stdout()
	requireText(t, timeline, "recovery 2 of "+victim.Hostname, "after a kill", "path B (redistribution): whoever killed it", "result success in", "caught_up")
	requireSteps(t, demo.awaitRecovery(2, victim.ID, "redistribution"), "inflicted declared_dead path_chosen subscribers_reassigned process_started caught_up")
	if back := demo.broker(victim.ID); back.Status != api.Running || back.Incarnation != victim.Incarnation || *back.PID == *victim.PID {
		t.Errorf("%+v was refilled as %+v", victim, back)
	}
	load.flows()
	demo.awaitSettled()

	name := strings.TrimSpace(demo.cli("kill").stdout())
	id, _ := strconv.Atoi(strings.TrimPrefix(name, "broker-"))
	demo.awaitRecovery(3, id, "replacement")
	load.finish()

	var drills []string
	for _, e := range cliJSON[[]api.Event](demo, "events --category mesh") {
		if data, _ := e.Data.(map[string]any); e.Type == "broker_drill" {
			drills = append(drills, fmt.Sprint(data["action"], " ", data["broker_id"], " ", data["path_b"]))
		}
	}
	if want := []string{"wipe 2 false", fmt.Sprintf("kill %d true", victim.ID), fmt.Sprintf("kill %d false", id)}; !slices.Equal(drills, want) {
		t.Errorf("the events tell of the drills %q, want %q", drills, want)
	}
	requireText(t, demo.cli("recoveries").stdout(), "recovery 1 of broker-2", "after a wipe", "path A (replacement): its newest snapshot is", "recovery 3 of "+name)
}

func TestAFrozenBrokerIsKeptWhileAHungOneIsReplaced(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, meshDir(t), "--snapshot-max-age", "1h")
	frozen, hung := demo.broker(2), demo.broker(3)
	load := startLoad(t, frozen.Address)
	demo.refuses("POST /api/brokers/2/thaw", http.StatusConflict, "not frozen")

	requireText(t, demo.cli("freeze 2").stderr(), "broker-2 is frozen")
	demo.cli("freeze 2")
	demo.refuses("POST /api/brokers/2/drain", http.StatusConflict, "thaw it first")
	demo.refuses("POST /api/brokers/2/hang", http.StatusConflict, "thaw it first")
	demo.refuses(`POST /api/brokers/1/kill {"wipe":true}`, http.StatusConflict, "while broker-2 is out of service")
	load.flows()
	demo.await("see the peers give broker-2 up", func() bool {
		members := slices.Concat(brokerStatus(t, demo.broker(1).Address).Members, brokerStatus(t, hung.Address).Members)
		return !slices.ContainsFunc(members, func(m admin.Member) bool { return m.BrokerID == 2 && m.Alive })
	})

	// All that it takes to replace broker-3 has now been true of broker-2 for longer.
	demo.cli("hang broker-3")
	demo.awaitCondition(3, api.Suspect)
	r := demo.awaitRecovery(1, 3, "replacement")
	requireSteps(t, r, "inflicted declared_dead path_chosen process_started snapshot_restored caught_up")
	if *r.Trigger != "hang" || !strings.Contains(r.Cause, "polls in a row failed") || isRunning(*hung.PID) {
		t.Errorf("the recovery is %+v, and the hung process is running: %t", r, isRunning(*hung.PID))
	}
	requireText(t, demo.cli("list").stdout(), fmt.Sprintf("broker-2 frozen %s %d - -", frozen.Address, *frozen.PID))
	load.flows()

	demo.cli("thaw 2")
	load.heldBy(frozen)
	demo.awaitCondition(2, api.Healthy)
	demo.awaitSettled()
	load.finish()
	if thawed := demo.broker(2); *thawed.PID != *frozen.PID || len(demo.recoveries()) != 1 {
		t.Errorf("broker-2 is %+v after %+v", thawed, demo.recoveries())
	}

	demo.cli("freeze 1")
	pids := demo.pids()
	demo.stop()
	requireGone(t, demo.dataDir, pids)
}

func requireDrained(t *testing.T, addr string) {
	t.Helper()
	// It says draining again while a new message is on its way to the others.
	if s := brokerStatus(t, addr); !strings.HasPrefix(string(s.Health.Status), "drain") || len(s.Clients) > 0 {
		t.Fatalf("%s is %+v, with the clients %+v", addr, s.Health, s.Clients)
	}
}

func TestDrainingLosesNothing(t *testing.T) {
	t.Parallel()
	demo := startDemo(t, meshDir(t))
	addr := demo.broker(2).Address
	load := startLoad(t, addr)
	takesClients := func(addr string) {
		t.Helper()
		if status := brokerStatus(t, addr); !status.Health.Ready {
			t.Fatalf("%s is %+v", addr, status.Health)
		}
		run(t, "pub", "orders.new", "served", "--server", addr)
	}
	demo.refuses("POST /api/brokers/2/undrain", http.StatusConflict, "not drained")

	requireText(t, demo.cli("drain 2").stderr(), "broker-2 is drained", "safe to stop")
	requireDrained(t, addr)
	demo.refuses("POST /api/brokers/2/freeze", http.StatusConflict, "undrain it first")
	demo.startCLI("add subscriber --broker 2").fails("broker-2 is drained and takes no clients")
	if home := ask[api.Assignment](demo, "GET /api/assignment?subscriber_id=2"); home.BrokerID == 2 {
		t.Error("subscriber-2 is still assigned to the drained broker")
	}
	load.flows()
	demo.cli("undrain 2")
	takesClients(addr)

	// A drain ends with the process that was drained.
	demo.cli("drain 2")
	demo.cli("kill 2 --wait")
	demo.awaitCondition(2, api.Healthy)
	takesClients(demo.broker(2).Address)
	demo.refuses("POST /api/brokers/2/undrain", http.StatusConflict, "not drained")

	// Of two brokers, the drained one still takes the second copy.
	demo.cli("remove broker-3 --yes")
	requireText(t, demo.cli("drain 1").stderr(), "broker-1 is drained", "publishes will wait once it stops")
	demo.refuses("POST /api/brokers/2/drain", http.StatusConflict, "no other broker could take the clients")
	takesClients(demo.broker(2).Address)
	load.finish()
}

func TestABrokerThatWasStartedByHandCanOnlyBeDrained(t *testing.T) {
	t.Parallel()
	mesh := startMesh(t, 2)
	o := startOrchestrator(t, meshDir(t), 0, "--join", mesh[0].addr())
	o.awaitCondition(1, api.Healthy)
	o.awaitCondition(2, api.Healthy)
	load := startLoad(t, mesh[0].addr())
	for _, verb := range []string{"kill", "freeze", "hang", "thaw"} {
		o.refuses("POST /api/brokers/1/"+verb, http.StatusConflict, "can only drain it")
	}
	o.refuses("GET /api/components/broker-1/logs", http.StatusConflict, "whoever started it")
	o.refuses("POST /api/brokers/1/undrain", http.StatusConflict, "not drained")

	requireText(t, o.cli("drain 1").stderr(), "broker-1 is drained")
	requireDrained(t, mesh[0].addr())
	requireText(t, o.cli("list").stdout(), "broker-1 drain", mesh[0].addr(), "started by hand")
	o.refuses("POST /api/brokers/2/drain", http.StatusConflict, "no other broker could take the clients")
	load.flows()
	o.cli("undrain 1")
	o.cli("drain 2")
	load.finish()

	// While it is down, a wiped broker could have had the only copy in reach.
	o.cli("add broker --id 3")
	mesh[1].kill()
	o.awaitCondition(2, api.Dead)
	o.refuses("POST /api/brokers/2/drain", http.StatusConflict, "not running")
	o.refuses(`POST /api/brokers/3/kill {"wipe":true}`, http.StatusConflict, "while broker-2 is out of service")
}

func TestAuditsAndFreezesOutlastTheOrchestrator(t *testing.T) {
	t.Parallel()
	dir, port := meshDir(t), freePort(t)
	o := startOrchestrator(t, dir, port)
	requireText(t, o.cli("seed").stdout(), "broker-1 broker-2 broker-3 publisher-1 publisher-2 subscriber-1")
	o.cli("add publisher --interval 10ms")
	o.awaitSettled()

	o.cli("kill 1 --wait")
	o.await("count messages after the failure", func() bool { return o.recoveries()[0].Audit.Received > 0 })
	// A count that is closed goes by the samples, so one must hold those messages.
	counted := ask[api.Metrics](o, "GET /api/metrics").FetchedAt
	o.await("take a sample", func() bool { return len(o.samples(counted)) > 0 })
	o.awaitSettled()
	o.send("broker-2", syscall.SIGKILL)
	second := o.awaitRecovery(2, 2, "replacement")
	requireSteps(t, second, "declared_dead path_chosen process_started snapshot_restored caught_up")
	first := *o.recoveries()[0].Audit
	if want := (api.Audit{Tally: api.Tally{Received: first.Received}, Subscribers: 3, Final: true, CutShort: true}); first != want || first.Received == 0 {
		t.Errorf("the first audit is %+v, want a final one with only messages received", first)
	}
	if second.Trigger != nil || second.Audit == nil {
		t.Errorf("a death that nobody asked for is told as %+v", second)
	}

	o.cli("freeze 3")
	frozen := o.broker(3)
	o.kill()
	o = startOrchestrator(t, dir, port)
	if after := o.recoveries()[0].Audit; after == nil || *after != first {
		t.Errorf("the restart turned the audit %+v into %+v", first, after)
	}
	requireText(t, o.cli("recoveries").stdout(), fmt.Sprintf("counted %d received, 0 duplicates, 0 gaps, 0 lost, 0 missing (3 subscribers, until the next failure)", first.Received))
	o.awaitCondition(3, api.Frozen)
	o.cli("thaw 3")
	o.awaitSettled()
	if thawed := o.broker(3); *thawed.PID != *frozen.PID {
		t.Errorf("%+v was thawed as %+v", frozen, thawed)
	}
}

func TestTheLastBrokerIsKilledOnlyByName(t *testing.T) {
	t.Parallel()
	o := startOrchestrator(t, meshDir(t), 0)
	requireSame(t, "the new broker's name", o.cli("add broker").stdout(), "broker-1\n")
	o.startCLI("kill").fails("needs 2 running brokers")
	o.startCLI("kill 1 --wipe --yes").fails("the only copy of every message")
	o.startCLI("drain 1").fails("no other broker")
	p := o.startCLI("kill 1 --wait")
	p.fails("the recovery of broker-1 failed: no_surviving_brokers")
	requireText(t, p.stdout(), "result failure: no_surviving_brokers", "none of the orchestrator's subscribers was counting", "caught_up")
}
