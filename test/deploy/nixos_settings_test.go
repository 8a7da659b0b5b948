package deploy

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const everyOption = `
	meshKeyFile = "/secrets/mesh"; usersFile = "/secrets/users";
	tls = { certFile = "/secrets/cert"; keyFile = "/secrets/key"; };
	tailnet = { enable = true; authKeyFile = "/secrets/tailnet"; controlUrl = "https://control.invalid"; tags = [ "tag:a" "tag:b" ]; peerTag = "tag:a"; };
	settings = {
		broker = { id = 2; host = "0.0.0.0"; };
		brokers = [ { id = 1; host = "alpha.invalid"; } { id = 2; host = "beta.invalid"; port = 8001; } ];
		retention.bytes = "20GiB"; gap_wait = 0.5; snapshot.interval = "off"; tailnet.https = true; mesh_id = null;
		logging.log_file = "a \"b\" #c: é";
	};`

func TestNixOSConfig(t *testing.T) {
	t.Parallel()
	n, aether := newNixRig(t), nixosBinary(t)

	for role, place := range map[string][2]string{
		"broker":       {"data_dir /var/lib/aether/broker", "/run/credentials/aether-broker.service"},
		"bootstrap":    {"tailnet.dir /var/lib/aether/bootstrap/tailnet", "/run/credentials/aether-bootstrap.service"},
		"agent":        {"agent.data_dir /var/lib/aether/agent", "/run/aether-agent/credentials"},
		"orchestrator": {"orchestrator.data_dir /var/lib/aether/orchestrator", "/run/aether-orchestrator/credentials"},
	} {
		t.Run("every option reaches the "+role, func(t *testing.T) {
			h := n.host(t, fmt.Sprintf("roles = [ %q ]; %s", role, everyOption))
			if complaint, err := h.checkConfig(t, aether, role); err != nil || len(h.Problems) > 0 {
				t.Fatalf("%v: %s%v", err, complaint, h.Problems)
			}
			shown := strings.Join(strings.Fields(nixOutput(t, n.command(aether, "config", "show", "--config", h.configFile(t, role)))), " ")
			for _, want := range []string{
				place[0], "mesh_key_file " + place[1] + "/mesh_key_file", "users_file " + place[1] + "/users_file",
				"tls.cert_file " + place[1] + "/tls.cert_file", "tls.key_file " + place[1] + "/tls.key_file",
				"tailnet.auth_key_file " + place[1] + "/tailnet.auth_key_file", "tailnet.enabled true", "tailnet.https true",
				"tailnet.control_url https://control.invalid", "tailnet.tags tag:a,tag:b", "tailnet.peer_tag tag:a",
				"broker.id 2", "brokers[1].port 8001", "retention.bytes 20GiB", `logging.log_file a "b" #c: é`,
			} {
				if !strings.Contains(shown, " "+want+" ") {
					t.Errorf("no %q in: %s", want, shown)
				}
			}
			want := []string{
				"mesh_key_file:/secrets/mesh", "tailnet.auth_key_file:/secrets/tailnet", "tls.cert_file:/secrets/cert",
				"tls.key_file:/secrets/key", "users_file:/secrets/users",
			}
			if got := h.Units[role].directives()["LoadCredential"]; !slices.Equal(got, want) {
				t.Errorf("it loads %v, want %v", got, want)
			}
		})
	}

	for options, want := range map[string]string{
		``: "",
		`settings = { broker.host = "0.0.0.0"; insecure = true; };`: "",
		`settings.gossip.fanuot = 3;`:                               "gossip.fanout",
		`settings.retention.bytes = "lots";`:                        "retention.bytes",
		`settings.broker.host = "0.0.0.0";`:                         "beyond loopback",
		`meshKeyFile = "/key"; tls.certFile = "/cert";`:             "key_file",
	} {
		t.Run("the build checks "+options, func(t *testing.T) {
			complaint, err := n.host(t, options).checkConfig(t, aether, "broker")
			if (err == nil) != (want == "") || !strings.Contains(complaint, want) {
				t.Errorf("it says %q (%v), want %q", complaint, err, want)
			}
		})
	}

	t.Run("the guide's examples", func(t *testing.T) {
		guide, err := os.ReadFile(filepath.Join(checkout(t), "docs", "nixos.md"))
		examples := regexp.MustCompile(`(?ms)^services\.aether = \{$(.*?)^\};$`).FindAllSubmatch(guide, -1)
		if len(examples) == 0 {
			t.Fatalf("found none: %v", err)
		}
		for _, example := range examples {
			h := n.host(t, string(example[1]))
			if len(h.Problems) > 0 {
				t.Errorf("%s: %v", example[0], h.Problems)
			}
			for role := range h.Configs {
				if complaint, err := h.checkConfig(t, aether, role); err != nil {
					t.Errorf("%s: %s", example[0], complaint)
				}
			}
		}
	})

	// A build has no network, and none of the files that the config names.
	t.Run("config check touches only the file", func(t *testing.T) {
		needs(t, "strace")
		file, trace := n.host(t, everyOption).configFile(t, "broker"), filepath.Join(t.TempDir(), "trace")
		nixOutput(t, exec.Command("strace", "-f", "-qq", "-e", "trace=%file,%network", "-e", "signal=none", "-o", trace, aether, "config", "check", file))
		calls, err := os.ReadFile(trace)
		if !strings.Contains(string(calls), `(AT_FDCWD, "`+file+`", O_RDONLY`) {
			t.Fatalf("the trace lacks the file itself (%v):\n%s", err, calls)
		}
		// Before any command, Go and tsnet look at what kind of machine this is.
		forbidden := regexp.MustCompile(`socket\(|mkdir|O_WRONLY|O_RDWR|"/run|"/var|/etc/(hosts|resolv|nsswitch)|\.config|\.local`)
		for call := range strings.Lines(strings.NewReplacer(file, "FILE", aether, "AETHER").Replace(string(calls))) {
			if forbidden.MatchString(call) {
				t.Error(call)
			}
		}
	})
}

func TestNixOSRefusals(t *testing.T) {
	t.Parallel()
	n := newNixRig(t)
	for options, want := range map[string]string{
		`settings.tailnet.auth_key = "tskey-x";`:                        "use services.aether.tailnet.authKeyFile",
		`settings."tailnet.auth_key" = "tskey-x";`:                      "use services.aether.tailnet.authKeyFile",
		`settings.tls.key_file = /secrets/key;`:                         "use services.aether.tls.keyFile",
		`settings.mesh_key_file = "/key";`:                              "use services.aether.meshKeyFile",
		`settings.mqtt_port = 1883;`:                                    "use services.aether.mqttPort",
		`roles = [ "broker" "orchestrator" ]; natsPort = 4222;`:         "both roles would want",
		`settings.token = "x";`:                                         "no place for a token",
		`settings.data_dir = "/srv";`:                                   "/var/lib/aether",
		`settings.brokers = [ { id = 1; data_dir = "/srv"; } ];`:        "/var/lib/aether",
		`settings.brokers = [ { id = 1; } { id = 2; } ];`:               "broker.id",
		`roles = [ "agent" ];`:                                          "an agent needs",
		`roles = [ "agent" "orchestrator" ]; settings.join = [ "a" ];`:  `leave out "agent"`,
		`roles = [ "bootstrap" "orchestrator" ];`:                       `leave out "bootstrap"`,
		`tailnet.enable = true;`:                                        "needs meshKeyFile",
		`roles = [ "agent" ]; settings.orchestrator.peers = [ "a:1" ];`: "",
		`settings.token = null;`:                                        "",
	} {
		problems := n.host(t, options).Problems
		if want == "" && len(problems) > 0 || want != "" && (len(problems) != 1 || !strings.Contains(problems[0], want)) {
			t.Errorf("%s has the problems %q, want %q", options, problems, want)
		}
	}
}

func TestNixOSFirewall(t *testing.T) {
	t.Parallel()
	n := newNixRig(t)
	const listed = `settings.brokers = [ { id = 1; } { id = 2; port = 8100; status_port = 81; } ];`
	for options, want := range map[string]string{ // TCP and UDP ports, and then their ranges
		``:                                  "{[8000 18000] [8000] [] []}",
		`settings.broker.port = "8100";`:    "{[8100 18100] [8100] [] []}",
		`settings.broker.port = 0;`:         "{[] [] [] []}",
		`settings.broker.status_port = 81;`: "{[8000 81] [8000] [] []}",
		listed + `settings.broker.id = 1;`:  "{[8000 18000] [8000] [] []}",
		listed + `settings.broker.id = 2;`:  "{[8100 81] [8100] [] []}",
		`mqttPort = 1883; natsPort = 4222;`: "{[8000 18000 1883 4222] [8000] [] []}",
		`mqttPort = 1883; natsPort = 4222; settings.brokers = [ { id = 1; mqtt_port = 1884; nats_port = -1; } ];`: "{[8000 18000 1884] [8000] [] []}",
		`roles = [ "orchestrator" ]; mqttPort = 1883;`:                                                            "{[9000 7000 17000] [9000 7000] [{8000 8099} {18000 18099} {20000 31999} {1883 1892}] [{8000 8099} {20000 31999}]}",
		`roles = [ "broker" "bootstrap" ];`:                                                                       "{[8000 18000 7000 17000] [8000 7000] [] []}",
		`roles = [ "orchestrator" ];`:                                                                             "{[9000 7000 17000] [9000 7000] [{8000 8099} {18000 18099} {20000 31999}] [{8000 8099} {20000 31999}]}",
		`roles = [ "agent" ]; settings.agent = { port = 9011; broker_port = 65500; };`:                            "{[9011 7000 17000] [9011 7000] [{65500 65535} {20000 31999}] [{65500 65535} {20000 31999}]}",
	} {
		if got := fmt.Sprint(n.host(t, options).Firewall); got != want {
			t.Errorf("%s opens %s, want %s", options, got, want)
		}
	}
}

func TestNixOSUnitsMatchThePackagedOne(t *testing.T) {
	t.Parallel()
	n := newNixRig(t)
	text, err := os.ReadFile(filepath.Join(checkout(t), "packaging", "aether.service"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "[Service]\n")
	section, _, _ = strings.Cut(section, "\n[")
	packaged := map[string]string{}
	for _, line := range regexp.MustCompile(`(?m)^(\w+)=(.*)$`).FindAllStringSubmatch(section, -1) {
		packaged[line[1]] = strings.TrimSpace(packaged[line[1]] + " " + line[2])
	}

	for _, role := range []string{"agent", "bootstrap", "broker", "orchestrator"} {
		unit := n.host(t, fmt.Sprintf(`roles = [ %q ]; settings.join = [ "a" ];`, role)).Units[role]
		got, want := map[string]string{}, maps.Clone(packaged)
		for name, values := range unit.directives() {
			got[name] = strings.Join(values, " ")
		}
		want["ExecStart"] = fmt.Sprintf("%s %s --config %s/%[2]s.json", nixosProgram, role, nixosConfigDir)
		want["StateDirectory"], want["WorkingDirectory"] = "aether/"+role, "/var/lib/aether/"+role
		if role == "agent" || role == "orchestrator" {
			want["ExecStart"] += " --stop-components"
		} else { // it has no children
			for _, name := range []string{"KillMode", "KillSignal", "RestartKillSignal", "OOMPolicy"} {
				delete(want, name)
			}
		}
		either := maps.Clone(got)
		maps.Copy(either, want)
		for name := range either {
			value, isSet := got[name]
			if wanted, isWanted := want[name]; value != wanted || isSet != isWanted {
				t.Errorf("%s: %s is %q (set: %t) in nix/unit.nix, want %q (set: %t)", role, name, value, isSet, wanted, isWanted)
			}
		}
		if unit.StopIfChanged == nil || *unit.StopIfChanged {
			t.Errorf("%s: a switch would stop it, and not restart it", role)
		}
	}
}

func TestNixOSGivesDockerOnlyToTheAgent(t *testing.T) {
	t.Parallel()
	h := newNixRig(t).host(t, `roles = [ "broker" "orchestrator" ]; settings.agent.driver = "docker";`)
	for role, want := range map[string]bool{"broker": false, "orchestrator": true} {
		unit := h.Units[role]
		if groups := unit.directives()["SupplementaryGroups"]; slices.Contains(groups, "docker") != want || slices.Contains(unit.After, "docker.service") != want {
			t.Errorf("the %s is in the groups %v, and starts after %v", role, groups, unit.After)
		}
	}
}
