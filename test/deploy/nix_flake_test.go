//go:build unix

package deploy

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

func TestNixFilesParse(t *testing.T) {
	t.Parallel()
	n := newNixRig(t)
	files, err := filepath.Glob(filepath.Join(checkout(t), "nix", "*.nix"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found %v: %v", files, err)
	}
	// That also finds variables that nothing binds.
	nixOutput(t, n.command("nix-instantiate", append([]string{"--parse", filepath.Join(checkout(t), "flake.nix")}, files...)...))
}

func TestNixLockPinsTheFlakesInput(t *testing.T) {
	t.Parallel()
	var urls struct{ Wanted, Locked string }
	newNixRig(t).eval(t, `with (builtins.fromJSON (builtins.readFile (root + "/flake.lock"))).nodes.nixpkgs.original; {
		wanted = (import (root + "/flake.nix")).inputs.nixpkgs.url;
		locked = "${type}:${owner}/${repo}/${ref}";
	}`, &urls)
	if urls.Wanted != urls.Locked {
		t.Errorf("flake.nix wants %s, and flake.lock has %s: run nix flake lock", urls.Wanted, urls.Locked)
	}
}

func TestNixFlake(t *testing.T) {
	t.Parallel()
	f := newFlakeCopy(t)

	if !t.Run("vendorHash is what make nix-hash writes", func(t *testing.T) {
		file := filepath.Join(f.root, "nix", "package.nix")
		committed, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		line := regexp.MustCompile(`vendorHash = ".*"`)
		if err := os.WriteFile(file, line.ReplaceAll(committed, []byte(`vendorHash = ""`)), 0o644); err != nil {
			t.Fatal(err)
		}
		update := f.command("make", "-C", f.root, "nix-hash")
		for name, value := range f.goEnv {
			update.Env = append(update.Env, name+"="+value)
		}
		nixOutput(t, update)
		if now, err := os.ReadFile(file); err != nil || string(now) != string(committed) {
			t.Fatalf("nix/package.nix is stale: run make nix-hash (%v)\n has: %s\nwant: %s", err, line.Find(committed), line.Find(now))
		}
	}) {
		return
	}

	t.Run("nix run .#demo", func(t *testing.T) {
		// It builds first, so that no patience is spent on a cold compiler.
		nixOutput(t, f.nix("build", "--out-link", filepath.Join(f.dir, "result")))
		server, console := f.startDemo(t)
		nixOutput(t, f.nix("run", ".", "--", "pub", "orders.new", "two coffees", "--server", server, "--ack-timeout", patience.String()))
		sub := f.command(filepath.Join(f.dir, "result/bin/aether"), "sub", "orders.>", "--server", server, "--from", "start", "--count", "1")
		if got := nixOutput(t, sub); got != "two coffees" {
			t.Errorf("the subscriber got %q", got)
		}
		for _, path := range []string{"/", "/docs"} {
			response, err := http.Get(console + path)
			if err != nil {
				t.Fatal(err)
			}
			body, err := io.ReadAll(response.Body)
			response.Body.Close()
			if err != nil || response.StatusCode != http.StatusOK || len(body) == 0 {
				t.Errorf("GET %s: %s with %d bytes: %v", path, response.Status, len(body), err)
			}
		}
	})

	t.Run("the package has its version and completions", func(t *testing.T) {
		var got struct{ Version, Commit string }
		text := nixOutput(t, f.command(filepath.Join(f.dir, "result/bin/aether"), "version", "--json"))
		if err := json.Unmarshal([]byte(text), &got); err != nil {
			t.Fatal(err)
		}
		if commit := nixOutput(t, f.git("rev-parse", "HEAD")); got.Version != "0-unstable-"+flakeCopyDay || got.Commit != commit {
			t.Errorf("it is %+v, and was built from %s of %s", got, commit, flakeCopyDay)
		}
		for file, mark := range map[string]string{
			"bash-completion/completions/aether.bash": "bash completion",
			"fish/vendor_completions.d/aether.fish":   "complete -c aether",
			"zsh/site-functions/_aether":              "#compdef aether",
		} {
			if text, err := os.ReadFile(filepath.Join(f.dir, "result/share", file)); !strings.Contains(string(text), mark) {
				t.Errorf("%s lacks %q: %v", file, mark, err)
			}
		}
	})

	t.Run("every system has its outputs", func(t *testing.T) {
		const linux, darwin = `["aether","default","image"]`, `["aether","default"]`
		for output, want := range map[string][2]string{
			"packages":  {darwin, linux},
			"checks":    {`["aether"]`, `["aether","image","nixos"]`},
			"apps":      {`["default","demo"]`, `["default","demo"]`},
			"devShells": {`["default"]`, `["default"]`},
		} {
			all := `{"aarch64-darwin":` + want[0] + `,"aarch64-linux":` + want[1] + `,"x86_64-darwin":` + want[0] + `,"x86_64-linux":` + want[1] + `}`
			if got := nixOutput(t, f.nix("eval", "--json", ".#"+output, "--apply", "builtins.mapAttrs (_: builtins.attrNames)")); got != all {
				t.Errorf("%s are %s, want %s", output, got, all)
			}
		}
	})

	t.Run("the overlay gives the same package", func(t *testing.T) {
		apply := `overlay: let pkgs = ((import ` + f.standIn + `/flake.nix).outputs { self = null; }).legacyPackages.${builtins.currentSystem};
			in (overlay pkgs pkgs).aether.outPath`
		got := nixOutput(t, f.nix("eval", "--impure", "--raw", ".#overlays.default", "--apply", apply))
		if built, err := os.Readlink(filepath.Join(f.dir, "result")); got != built {
			t.Errorf("it gives %s, and the flake built %s: %v", got, built, err)
		}
	})
}

const flakeCopyDay = "2026-01-31"

// flakeCopy is the checkout as it would be if all were committed, beside a stand-in for nixpkgs.
type flakeCopy struct {
	*nixRig
	root, standIn string
	goEnv         map[string]string
}

func newFlakeCopy(t *testing.T) *flakeCopy {
	t.Helper()
	needs(t, "git", "make", "go")
	n := newNixRig(t)
	f := &flakeCopy{nixRig: n, root: filepath.Join(n.dir, "aether"), standIn: filepath.Join(n.dir, "nixpkgs")}
	f.copyCheckout(t)

	// The builds fetch nothing, and share the host's caches.
	nixOutput(t, exec.Command("go", "-C", checkout(t), "mod", "download"))
	if err := json.Unmarshal([]byte(nixOutput(t, exec.Command("go", "env", "-json", "GOCACHE", "GOMODCACHE", "GOROOT"))), &f.goEnv); err != nil {
		t.Fatal(err)
	}
	f.goEnv["PATH"] = filepath.Join(f.goEnv["GOROOT"], "bin") + ":" + os.Getenv("PATH")
	f.goEnv["GOPROXY"], f.goEnv["GOTOOLCHAIN"], f.goEnv["HOME"] = "off", "local", n.dir

	bash, err := exec.LookPath("bash")
	if err == nil {
		err = os.CopyFS(f.standIn, os.DirFS(filepath.Join("testdata", "nixpkgs")))
	}
	if err != nil {
		t.Fatal(err)
	}
	writeJSONFile(t, filepath.Join(f.standIn, "host.json"), map[string]any{"bash": bash, "env": f.goEnv})

	nixOutput(t, f.git("init", "--quiet"))
	nixOutput(t, f.git("add", "--force", "."))
	// Nix tells a flake its commit only if the lock is left as it is.
	lock := f.command("nix", "flake", "lock", "--offline", "--override-input", "nixpkgs", "path:"+f.standIn, f.root)
	nixOutput(t, lock)
	nixOutput(t, f.git("-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "maintenance.auto=false", "commit", "--quiet", "--all", "--message", "All"))
	return f
}

func (f *flakeCopy) copyCheckout(t *testing.T) {
	t.Helper()
	files := nixOutput(t, exec.Command("git", "-C", checkout(t), "ls-files", "-z", "--cached", "--others", "--exclude-standard"))
	for name := range strings.SplitSeq(strings.TrimSuffix(files, "\x00"), "\x00") {
		from, to := filepath.Join(checkout(t), name), filepath.Join(f.root, name)
		info, err := os.Lstat(from)
		if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		text, err := os.ReadFile(from)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, text, info.Mode()))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func (f *flakeCopy) git(args ...string) *exec.Cmd {
	cmd := exec.Command("git", args...)
	cmd.Dir = f.root
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_COMMITTER_DATE=" + flakeCopyDay + "T12:00:00Z"}
	return cmd
}

// nix runs a command of Nix on the flake.
func (f *flakeCopy) nix(command string, args ...string) *exec.Cmd {
	flags := []string{command, "--offline", "--print-build-logs", "--no-write-lock-file", "--override-input", "nixpkgs", "path:" + f.standIn}
	cmd := f.command("nix", append(flags, args...)...)
	cmd.Dir = f.root
	return cmd
}

// startDemo returns where a broker and the console listen.
func (f *flakeCopy) startDemo(t *testing.T) (server, console string) {
	t.Helper()
	log, err := os.Create(filepath.Join(f.dir, "demo.log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	printed := func() string {
		text, _ := os.ReadFile(log.Name()) // it has just been made
		return string(text)
	}
	demo := f.nix("run", ".#demo", "--", "--port", "0", "--broker-port", "0")
	demo.Stdout, demo.Stderr = log, log
	if err := demo.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() { ended <- demo.Wait() }()
	t.Cleanup(func() {
		_ = demo.Process.Signal(syscall.SIGTERM) // it may have ended
		eventually(t, "the demo to stop", func() bool { return len(ended) > 0 })
		if err := <-ended; err != nil || t.Failed() {
			t.Errorf("the demo ended with %v:\n%s", err, printed())
		}
	})
	welcome := regexp.MustCompile(`(?s)Aether is ready.*?broker-1 +(\S+).*?console +(\S+)\s`)
	eventually(t, "the demo to be ready", func() bool { return len(ended) > 0 || welcome.MatchString(printed()) })
	found := welcome.FindStringSubmatch(printed())
	if found == nil {
		t.Fatal("the demo never got ready")
	}
	return found[1], found[2]
}
