// These take too long for every change: make test-ansible runs them.

//go:build manual

package deploy

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aether/aether/internal/tailnettest"
)

func TestAnsibleGrowsAndShrinks(t *testing.T) {
	l := openLab(t, 3)
	if l == nil {
		return
	}
	first, second, third := l.hosts[0], l.hosts[1], l.hosts[2]
	l.step(t, "check mode on a bare host", func(t *testing.T, l *lab) {
		l.inventory(t, nil, first)
		l.play(t, "deploy.yml", "--check")
		requireUninstalled(t, first)
	})
	l.step(t, "one host", func(t *testing.T, l *lab) {
		l.play(t, "deploy.yml")
		requireMesh(t, labOld, 1, first)
		l.refused(t, "Name the one host", "remove-host.yml")
	})
	load := startLoad(t, l)
	l.step(t, "two hosts", func(t *testing.T, l *lab) {
		l.inventory(t, nil, second, first)
		l.refused(t, "would start a second mesh", "deploy.yml")
		l.inventory(t, nil, first, second)
		l.play(t, "deploy.yml")
		requireMesh(t, labOld, 1, first, second)
		l.refused(t, "is the only orchestrator", "remove-host.yml", "--limit", first.name)
	})
	l.step(t, "three hosts", func(t *testing.T, l *lab) {
		l.inventory(t, nil, l.hosts...)
		l.play(t, "deploy.yml")
		requireMesh(t, labOld, 3, l.hosts...)
	})
	l.step(t, "harmless runs", changesNothingThatItShouldNot)
	l.step(t, "a dead host", func(t *testing.T, l *lab) {
		third.cutPower()
		eventually(t, "the mesh to miss host-3", func() bool {
			hosts, _ := first.try(sudoAether + "mesh hosts") // it may have no leader for a moment
			return strings.Contains(strings.Join(strings.Fields(hosts), " "), "host-3 down")
		})
		backUp(t, l)
		l.play(t, "upgrade.yml", "--limit", "!"+third.name, "-e", `{"aether_force": true, "aether_host_settings": {"gap_wait": "45s"}}`)
		second.run(t, "sudo grep -q 'gap_wait: 45s' /etc/aether/config.yaml")
		l.play(t, "remove-host.yml", "--limit", third.name)
		requireMesh(t, labOld, 2, first, second)
	})
	l.step(t, "back to one orchestrator", func(t *testing.T, l *lab) {
		l.inventory(t, nil, first, second)
		l.play(t, "deploy.yml")
		requireMesh(t, labOld, 1, first, second)
	})
	requireReplay(t, l, load.finish(t))
}

func changesNothingThatItShouldNot(t *testing.T, l *lab) {
	requireUndisturbed := watch(t, l.hosts...)
	if output := l.play(t, "deploy.yml", "--check", "-e", `{"aether_host_settings": {"gap_wait": "45s"}}`); !strings.Contains(output, "+gap_wait: 45s") {
		t.Errorf("check mode does not show the change:\n%s", output)
	}
	l.refused(t, "gap_wiat", "deploy.yml", "-e", `{"aether_host_settings": {"gap_wiat": "45s"}}`)
	l.refused(t, "The role sets agent.driver", "deploy.yml", "-e", `{"aether_host_settings": {"agent": {"driver": "docker"}}}`)
	first := l.hosts[0]
	first.run(t, "sudo sh -c 'groupadd docker && touch /var/lib/aether/config.yaml'")
	l.refused(t, "belongs to", "teardown.yml", "--limit", first.name, "-e", "aether_purge=true")
	first.run(t, "sudo rm /var/lib/aether/config.yaml")
	l.refused(t, "runs another driver", "deploy.yml", "--limit", first.name, "-e", "aether_driver=docker")
	if err := os.Remove(l.kept("admin.token")); err != nil {
		t.Fatal(err)
	}
	if output := l.play(t, "deploy.yml"); !strings.Contains(output, "aether_admin_replace") {
		t.Errorf("it does not say how to get a token:\n%s", output)
	}
	requireUndisturbed()
}

func TestAnsibleComesBackFromDisasters(t *testing.T) {
	l := openLab(t, 3)
	if l == nil {
		return
	}
	l.inventory(t, map[string]any{"aether_settings": map[string]any{"orchestrator": map[string]any{"spread_after": "2s"}}}, l.hosts...)
	l.play(t, "deploy.yml")
	load := startLoad(t, l)
	l.step(t, "a host fails", func(t *testing.T, l *lab) { requireDrill(t, l, l.hosts[0], "host") })
	acked, backup := load.finish(t), backUp(t, l)
	l.step(t, "a teardown keeps the data", func(t *testing.T, l *lab) {
		l.play(t, "teardown.yml")
		l.refused(t, "has data in", "restore.yml", "-e", "aether_backup="+backup)
		l.play(t, "deploy.yml")
		requireMesh(t, labOld, 3, l.hosts...)
		requireReplay(t, l, acked)
	})
	l.step(t, "a restore after a purge", func(t *testing.T, l *lab) {
		l.play(t, "teardown.yml", "-e", "aether_purge=true")
		for _, h := range l.hosts {
			h.run(t, "test ! -e /var/lib/aether && ! id aether")
		}
		l.play(t, "restore.yml", "-e", "aether_backup="+backup)
		requireMesh(t, labOld, 3, l.hosts...)
		requireReplay(t, l, acked)
	})
	l.step(t, "keys in doubt", func(t *testing.T, l *lab) {
		l.hosts[2].run(t, "sudo sh -c 'systemctl stop aether && aether key new >"+hostKeyFile+"'")
		l.refused(t, "different mesh keys", "deploy.yml")
		l.hosts[2].run(t, "sudo rm "+hostKeyFile)
		l.hosts[0].cutPower()
		l.hosts[1].cutPower()
		l.refused(t, "Another key would split the mesh", "deploy.yml", "--limit", "host-3")
	})
}

func TestAnsibleStopsAtABuildWhoseBrokersCrash(t *testing.T) {
	l := openLab(t, 3)
	if l == nil {
		return
	}
	bad := t.TempDir()
	putFile(t, filepath.Join(bad, "crash.go"), `package main; import "os"; func init() { if os.Args[1] == "broker" { os.Exit(1) } }`)
	putFile(t, filepath.Join(bad, "overlay.json"), fmt.Sprintf(`{"Replace": {%q: %q}}`, filepath.Join(checkout(t), "cmd/aether/crash.go"), filepath.Join(bad, "crash.go")))
	buildDist(t, bad, labNew, "-overlay", filepath.Join(bad, "overlay.json"))
	l.inventory(t, nil, l.hosts...)
	l.play(t, "deploy.yml")
	load := startLoad(t, l)
	for range 2 { // by the second try, the broker may have lost its home
		l.refused(t, "Aether did not settle on host-1", "upgrade.yml", "-e", "aether_dist="+bad)
	}
	l.play(t, "upgrade.yml")
	requireMesh(t, labOld, 3, l.hosts...)
	requireReplay(t, l, load.finish(t))
}

func TestAnsibleOnATailnet(t *testing.T) {
	l := openLab(t, 4)
	if l == nil {
		return
	}
	tailnet := tailnettest.Start(t, switchIP)
	for _, h := range l.hosts {
		h.run(t, "sudo sh -ec '"+`printf "%s\n" "$@" >/etc/offline; echo Defaults env_file=/etc/offline >/etc/sudoers.d/offline
			systemctl set-environment "$@"' sh `+strings.Join(tailnet.Env(), " "))
	}
	// On loopback, the hosts can meet only on the tailnet.
	loopback := map[string]any{"host": "127.0.0.1"}
	vars := map[string]any{
		"aether_tailnet": true, "aether_tailnet_auth_key": tailnet.AuthKey, "aether_tailnet_control_url": tailnet.ControlURL,
		"aether_tailnet_tags": []string{"tag:aether"}, "aether_host_settings": map[string]any{"orchestrator": loopback, "agent": loopback},
	}
	l.inventory(t, vars, l.hosts...)
	if output := l.play(t, "deploy.yml"); leaks(output, tailnet.AuthKey) {
		t.Errorf("it printed the auth key:\n%s", output)
	}
	requireMesh(t, labOld, 3, l.hosts...)
	if status := l.hosts[3].run(t, sudoAether+"status"); !strings.Contains(status, " at 100.") {
		t.Errorf("the broker is not on the tailnet:\n%s", status)
	}
	requireUnchanged(t, l.play(t, "deploy.yml"), 4)
	l.play(t, "upgrade.yml", "-e", "aether_dist="+l.dist(labNew))
	requireMesh(t, labNew, 3, l.hosts...)
	requireDrill(t, l, l.hosts[1], "kill")
	backUp(t, l)
	l.play(t, "remove-host.yml", "--limit", "host-3")
	requireMesh(t, labNew, 2, l.hosts[0], l.hosts[1], l.hosts[3])
}
