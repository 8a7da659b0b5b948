package test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/doctor"
)

// diagnosis is one run of aether doctor, whose exit code fits its findings.
type diagnosis struct {
	t        testing.TB
	findings []doctor.Finding
}

func (m *machine) diagnose(flags string, env ...string) diagnosis {
	m.t.Helper()
	p, d := m.try("doctor --json "+flags, append(env, "AETHER_CLIENT_CONNECT_TIMEOUT=2s")...), diagnosis{t: m.t}
	code := p.wait()
	if err := json.Unmarshal([]byte(p.stdout()), &d.findings); err != nil || (code == 1) != d.fails() || code > 1 {
		m.t.Fatalf("doctor exited with %d: %v\n%s", code, err, p.stdout())
	}
	return d
}

func (d diagnosis) fails() bool {
	return slices.ContainsFunc(d.findings, func(f doctor.Finding) bool { return f.Level == doctor.Failure })
}

func (d diagnosis) passes() diagnosis {
	d.t.Helper()
	if d.fails() {
		d.t.Errorf("doctor found %+v", d.findings)
	}
	return d
}

func (d diagnosis) has(level doctor.Level, check, phrase string) diagnosis {
	d.t.Helper()
	if !slices.ContainsFunc(d.findings, func(f doctor.Finding) bool {
		return f.Level == level && f.Check == check && strings.Contains(f.Detail, phrase) && (f.Fix == "") == (level == doctor.OK)
	}) {
		d.t.Errorf("no %s of %s says %q in %+v", level, check, phrase, d.findings)
	}
	return d
}

func TestDoctorBeforeAMeshRuns(t *testing.T) {
	t.Parallel()
	m := machinesOn(t, newLAN(t, 1).hosts)[0]
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	m.diagnose("").passes().has(doctor.Warning, "peers", "no broker is running")
	m.do("init --tailnet")
	m.diagnose("").passes().has(doctor.OK, "ports", "0.0.0.0:9000 is free").has(doctor.Warning, "tailnet", "no reusable auth key")

	var squatter net.Listener
	must(m.inside(func() (err error) { squatter, err = net.Listen("tcp", "127.0.0.1:9000"); return err }))
	defer squatter.Close()
	go func() {
		for conn, err := squatter.Accept(); err == nil; conn, err = squatter.Accept() {
			conn.Close()
		}
	}()
	key := filepath.Join(m.dir, "mesh.key")
	must(os.WriteFile(key, []byte(m.key()+"\n"+m.do("key new --successor")), 0o600))
	must(os.Chmod(key, 0o644))
	m.diagnose("").has(doctor.Failure, "ports", "another program holds 0.0.0.0:9000").
		has(doctor.Failure, "keys", "open to other users").has(doctor.Warning, "keys", "a rotation is unfinished")

	must(os.WriteFile(key, []byte(m.key()[:40]), 0o600))
	m.diagnose("", "AETHER_ORCHESTRATOR_HOST=10.77.0.9", "AETHER_ORCHESTRATOR_DATA_DIR="+filepath.Join(key, "data"), "AETHER_JOIN=10.77.0.1:9010").
		has(doctor.Failure, "keys", "cut short").has(doctor.Failure, "ports", "cannot listen").
		has(doctor.Failure, "disk", "not a directory").has(doctor.Failure, "peers", "10.77.0.1:9010 does not answer: connect: connection refused")

	must(os.WriteFile(filepath.Join(m.dir, "config.yaml"), []byte("mesh_idd: a\n"), 0o600))
	m.diagnose("").has(doctor.Failure, "config", `did you mean "mesh_id"`)
}

func TestDoctorOnTheDemoAndOnAMeshThatIsCut(t *testing.T) {
	parallelCrowd(t)
	l := newLAN(t, 3)
	all := machinesOn(t, l.hosts)
	a, b, laptop := all[0], all[1], all[2]
	b.awaitUp(b.feed(a.awaitUp(a.try("up --host-id a")), "up --host-id b"))
	eventually(t, "the news of b to reach every node", func() bool {
		return strings.Contains(fmt.Sprint(b.diagnose("").findings), "(5) has the same") && !b.diagnose("").fails()
	})
	b.diagnose("").passes().has(doctor.OK, "ports", "0.0.0.0:9010 is held by this mesh").has(doctor.OK, "clock", "(5) is within").has(doctor.OK, "keys", "(5) has the same")

	// Whoever has a context is told how to reach a demo.
	laptop.feed(a.do("user add eye --role viewer"), "context add home").succeeds()
	demo := laptop.try("demo --data-dir " + meshDir(t))
	demo.awaitStdout("Aether is ready")
	requirePhrases(t, demo.stdout(), "export AETHER_CONTEXT=none")
	laptop.do("pub orders.new hello", "AETHER_CONTEXT=none")
	laptop.diagnose("", "AETHER_CONTEXT=none").passes().has(doctor.OK, "ports", "127.0.0.1:9000 is held by this mesh").has(doctor.OK, "peers", "broker-3 at")
	demo.stop()

	l.cut([]*host{laptop.host}, []*host{b.host})
	laptop.diagnose("").has(doctor.Failure, "peers", "broker-2 at 10.77.0.2:8001 does not answer: no answer in 2s")
	b.up.stop()
	removal := a.try("user remove eye")
	removal.succeeds()
	requirePhrases(t, removal.stderr(), "out of reach", "broker 2 at 10.77.0.2:8001")
	eventually(t, "the orchestrator to miss b", func() bool { return strings.Contains(a.do("mesh hosts --json"), "silent") })
	a.diagnose("").has(doctor.Failure, "peers", "the host b at 10.77.0.2 is")
}
