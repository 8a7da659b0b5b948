package deploy

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// nixRig runs Nix offline, with a store, settings and caches that end with the test.
type nixRig struct {
	dir string
	env []string
}

func newNixRig(t *testing.T) *nixRig {
	t.Helper()
	needs(t, "nix", "nix-instantiate", "bash")
	dir, err := filepath.EvalSymlinks(t.TempDir()) // Nix refuses a store behind a link
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { // a store is read-only
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700) // or else its removal says why
			}
			return nil
		})
	})
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NIX_") || strings.HasPrefix(v, "AETHER_") })
	for _, name := range []string{"NIX_STORE_DIR", "NIX_STATE_DIR", "NIX_LOG_DIR", "NIX_CONF_DIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"} {
		env = append(env, name+"="+filepath.Join(dir, strings.ToLower(name)))
	}
	registry := filepath.Join(dir, "registry.json")
	writeJSONFile(t, registry, map[string]any{"version": 2, "flakes": []any{}})
	return &nixRig{dir: dir, env: append(env, "NIX_REMOTE=local", "NIX_CONFIG="+strings.Join([]string{
		"experimental-features = nix-command flakes", "flake-registry = " + registry,
		"substituters =", "sandbox = false", "build-users-group =", "fsync-metadata = false", //nolint:misspell // it is Nix's word
	}, "\n"))}
}

func (n *nixRig) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = n.dir, slices.Clone(n.env)
	return cmd
}

// eval decodes the value of an expression, in which root is the checkout.
func (n *nixRig) eval(t *testing.T, expression string, into any) {
	t.Helper()
	cmd := n.command("nix", "eval", "--offline", "--impure", "--json", "--expr", `let root = /. + builtins.getEnv "CHECKOUT"; in `+expression)
	cmd.Env = append(cmd.Env, "CHECKOUT="+checkout(t))
	text := nixOutput(t, cmd)
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
}

// nixOutput requires that a command succeeds, and returns its standard output.
func nixOutput(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stdout, &stderr)
	}
	return strings.TrimSpace(stdout.String())
}

func writeJSONFile(t *testing.T, path string, value any) {
	t.Helper()
	text, err := json.Marshal(value)
	if err == nil {
		err = os.WriteFile(path, text, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}
