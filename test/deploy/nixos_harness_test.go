package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// nixosHost is what the module's functions make of one host's services.aether.
type nixosHost struct {
	Problems []string
	Firewall nixosFirewall
	// Configs and Units are by role, and are empty if there are problems.
	Configs map[string]string
	Units   map[string]nixosUnit
	// Check examines the file $target with the program $aether.
	Check string
}

type nixosFirewall struct {
	AllowedTCPPorts, AllowedUDPPorts           []int
	AllowedTCPPortRanges, AllowedUDPPortRanges []nixosPortRange
}

type nixosPortRange struct{ From, To int }

type nixosUnit struct {
	Wants, After  []string
	StopIfChanged *bool
	PreStart      string
	ServiceConfig map[string]any
}

// directives is the section [Service], in which a list is one line for each of its values.
func (u nixosUnit) directives() map[string][]string {
	section := map[string][]string{}
	for name, value := range u.ServiceConfig {
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		for _, v := range values {
			section[name] = append(section[name], fmt.Sprint(v))
		}
	}
	return section
}

// Where the units look for what NixOS would have in its store.
const nixosProgram, nixosConfigDir = "/usr/local/bin/aether", "/etc/aether"

// host takes the body of a Nix attribute set. No module system merges or checks it.
func (n *nixRig) host(t *testing.T, options string) (h nixosHost) {
	t.Helper()
	n.eval(t, fmt.Sprintf(`import (root + "/test/deploy/testdata/nixos-host.nix") { aether = %q; configDir = %q; } { %s }`,
		nixosProgram, nixosConfigDir, options), &h)
	return h
}

func (h nixosHost) configFile(t *testing.T, role string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), role+".json")
	if err := os.WriteFile(file, []byte(h.Configs[role]), 0o644); err != nil {
		t.Fatal(err)
	}
	return file
}

// checkConfig does what the build of a role's config file does.
func (h nixosHost) checkConfig(t *testing.T, aether, role string) (complaint string, err error) {
	t.Helper()
	cmd := exec.Command("bash", "-euo", "pipefail", "-c", h.Check)
	cmd.Env = []string{"aether=" + aether, "target=" + h.configFile(t, role)}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// nixosBinary builds with the package's flags, and so shares the compiler's work with it.
func nixosBinary(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "aether")
	cmd := exec.Command("go", "-C", checkout(t), "build", "-buildvcs=false", "-trimpath", "-ldflags", "-s -w", "-o", binary, "./cmd/aether")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	nixOutput(t, cmd)
	return binary
}
