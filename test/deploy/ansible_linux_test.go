package deploy

import (
	"encoding/base64"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const hostKeyFile = "/var/lib/aether/mesh.key"

// TestAnsible follows one lab through its life, under a load that must lose nothing.
func TestAnsible(t *testing.T) {
	t.Parallel()
	l := openLab(t, 4)
	if l == nil {
		return
	}
	l.step(t, "deploy", deploysToThree)
	l.step(t, "deploy again", func(t *testing.T, l *lab) { requireUnchanged(t, l.play(t, "deploy.yml"), 3) })
	load := startLoad(t, l)
	l.step(t, "bad upgrade", stopsABadUpgradeAndGoesBack)
	l.step(t, "add a host", addsAHostAfterARotation)
	l.step(t, "upgrade", func(t *testing.T, l *lab) {
		l.play(t, "upgrade.yml", "-e", "aether_dist="+l.dist(labNew))
		requireMesh(t, labNew, 3, l.hosts...)
		requireOneAtATime(t, l.hosts...)
		load.requireFlow(t)
	})
	l.step(t, "brokers outlive the service", brokersOutliveTheService)
	l.step(t, "drill", func(t *testing.T, l *lab) { requireDrill(t, l, l.hosts[1], "wipe") })
	l.step(t, "remove an orchestrator", removesAnOrchestrator)
	acked := load.finish(t)
	requireReplay(t, l, acked)
	t.Logf("%d messages were acked, and each came once", acked)
	l.step(t, "back up", func(t *testing.T, l *lab) { backUp(t, l) })
	l.step(t, "tear down", tearsDown)
}

func deploysToThree(t *testing.T, l *lab) {
	l.inventory(t, nil, l.hosts[:3]...)
	l.play(t, "deploy.yml")
	requireMesh(t, labOld, 3, l.hosts[:3]...)
	for _, h := range l.hosts[:3] {
		h.run(t, sudoAether+"status && systemctl is-enabled aether")
		requireMQTT(t, l, h)
	}
	for _, name := range []string{"mesh.key", "admin.token", "admin.connection"} {
		requirePrivate(t, l.kept(name))
	}
}

func addsAHostAfterARotation(t *testing.T, l *lab) {
	stale := fileText(t, l.kept("mesh.key"))
	l.hosts[0].run(t, sudoAether+"key rotate --yes")
	requireUndisturbed := watch(t, l.hosts[:3]...)
	l.inventory(t, nil, l.hosts...)
	l.play(t, "add-host.yml", "--limit", "host-4")
	requireMesh(t, labOld, 3, l.hosts...)
	requireUndisturbed()
	kept := fileText(t, l.kept("mesh.key"))
	for _, h := range l.hosts {
		if key := h.run(t, "sudo cat "+hostKeyFile) + "\n"; key == stale || key != kept {
			t.Errorf("%s and the control machine do not both have the rotated key", h.name)
		}
	}
}

func stopsABadUpgradeAndGoesBack(t *testing.T, l *lab) {
	// It passes the check of its settings, and so gets as far as the first host.
	bad := t.TempDir()
	if err := os.MkdirAll(filepath.Dir(labBinary(bad)), 0o755); err != nil {
		t.Fatal(err)
	}
	putFile(t, labBinary(bad), "#!/bin/sh\n[ \"$1\" = config ] || { echo 'this build is broken' >&2; exit 1; }\n")
	requireUndisturbed := watch(t, l.hosts[1:3]...)
	output := l.refused(t, "Aether did not settle on host-1", "upgrade.yml", "-e", "aether_dist="+bad)
	for _, h := range l.hosts[1:3] {
		if got := h.run(t, "aether version"); !strings.Contains(got, labOld) {
			t.Errorf("%s has %s", h.name, got)
		}
	}
	wayBack := regexp.MustCompile(`ansible-playbook\s+(upgrade.yml)\s+(-e)\s+(aether_dist=\S+)`).FindStringSubmatch(output)
	if wayBack == nil {
		t.Fatalf("it does not say how to go back:\n%s", output)
	}
	l.play(t, wayBack[1:]...)
	requireMesh(t, labOld, 3, l.hosts[:3]...)
	requireUndisturbed()
}

func brokersOutliveTheService(t *testing.T, l *lab) {
	const dropIn = "/run/systemd/system/aether.service.d"
	h := l.hosts[3]
	_, broker := h.service(t)
	survives := func(what, line string) {
		t.Helper()
		before := h.unit(t, "InvocationID")
		h.run(t, line)
		eventually(t, "the service to be back after "+what, func() bool {
			return h.unit(t, "InvocationID") != before && h.unit(t, "SubState") == "running"
		})
		if _, now := h.service(t); now != broker {
			t.Fatalf("after %s the broker is %v, and it was %v", what, now, broker)
		}
	}
	survives("kill -9", "sudo systemctl kill --kill-who=main --signal=KILL aether")
	survives("a restart", "sudo systemctl restart aether")
	// The short watchdog holds only for the run that is frozen.
	h.run(t, `sudo sh -ec 'mkdir `+dropIn+`; printf "[Service]\nWatchdogSec=5\n" >`+dropIn+`/test.conf; systemctl daemon-reload'`)
	survives("a hang", `sudo sh -ec 'systemctl restart aether; systemctl kill --kill-who=main --signal=STOP aether
		rm -r `+dropIn+`; systemctl daemon-reload
		for i in $(seq 600); do journalctl --unit aether | grep -q "Watchdog timeout" && exit; sleep 0.2; done; exit 1'`)
	requireMesh(t, labNew, 3, l.hosts...)
	if _, now := h.service(t); now != broker {
		t.Fatalf("the broker was not adopted: it is %v, and was %v", now, broker)
	}
}

func requireDrill(t *testing.T, l *lab, victim *testHost, fault string) {
	t.Helper()
	_, before := victim.service(t)
	output := l.play(t, "drill.yml", "--limit", victim.name, "-e", "aether_drill="+fault)
	if !strings.Contains(output, "messages were acked") {
		t.Errorf("the drill has no verdict:\n%s", output)
	}
	if _, after := victim.service(t); after == before {
		t.Errorf("the drill spared the broker of %s", victim.name)
	}
}

func removesAnOrchestrator(t *testing.T, l *lab) {
	gone, rest := l.hosts[0], l.hosts[1:]
	l.play(t, "remove-host.yml", "--limit", gone.name)
	requireMesh(t, labNew, 2, rest...)
	requireUninstalled(t, gone)
	gone.run(t, "sudo test ! -e "+hostKeyFile)

	// The fourth host takes its place, and every broker gets a new setting. It must not matter that the key's copy is lost.
	key := fileText(t, l.kept("mesh.key"))
	if err := os.Remove(l.kept("mesh.key")); err != nil {
		t.Fatal(err)
	}
	l.inventory(t, map[string]any{"aether_dist": l.dist(labNew), "aether_host_settings": map[string]any{"gap_wait": "45s"}}, rest...)
	l.play(t, "deploy.yml")
	requireMesh(t, labNew, 3, rest...)
	requireOneAtATime(t, rest...)
	if fileText(t, l.kept("mesh.key")) != key {
		t.Error("the mesh has another key")
	}
}

// backUp returns the file.
func backUp(t *testing.T, l *lab) string {
	t.Helper()
	l.play(t, "backup.yml")
	files, _ := filepath.Glob(l.kept("backups/*")) // the pattern is valid
	if len(files) != 1 {
		t.Fatalf("the backups are %q", files)
	}
	requirePrivate(t, files[0])
	outputOf(t, exec.Command(labBinary(l.dist(labOld)), "backup", "verify", files[0]))
	return files[0]
}

func tearsDown(t *testing.T, l *lab) {
	stopped := l.hosts[3]
	stopped.run(t, "sudo systemctl stop aether")
	if left, result := stopped.processes(t), stopped.unit(t, "Result"); len(left) > 0 || result != "success" {
		t.Errorf("a stop ended with %s, and left %v", result, left)
	}
	l.play(t, "teardown.yml")
	for _, h := range l.hosts[1:] {
		requireUninstalled(t, h)
		h.run(t, "sudo sh -c 'ls "+hostKeyFile+" /var/lib/aether/node/data/broker-*/journal/*'")
	}
}

func requireUninstalled(t *testing.T, h *testHost) {
	t.Helper()
	if left := h.processes(t); len(left) > 0 {
		t.Errorf("%s still runs %v", h.name, left)
	}
	if left := h.run(t, "find /etc /usr/local -name 'aether*' 2>/dev/null; true"); left != "" {
		t.Errorf("%s still has %s", h.name, left)
	}
}

func requirePrivate(t *testing.T, path string) {
	t.Helper()
	if info, err := os.Stat(path); err != nil {
		t.Error(err)
	} else if info.Mode().Perm() != 0o600 {
		t.Errorf("%s has the mode %v", path, info.Mode())
	}
}

// leaks also knows a key file as slurp returns it.
func leaks(output, secret string) bool {
	return strings.Contains(output, secret) || strings.Contains(output, base64.StdEncoding.EncodeToString([]byte(secret+"\n")))
}

// labBinary is where the role looks in a dist directory, for hosts of this machine's kind.
func labBinary(dist string) string { return filepath.Join(dist, "linux_"+runtime.GOARCH, "aether") }
