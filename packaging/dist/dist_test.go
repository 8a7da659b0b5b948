package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// These tests package a tiny program. Those in test/deploy package Aether, and run it.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func tinySource(t *testing.T) source {
	t.Helper()
	t.Setenv("SOURCE_DATE_EPOCH", "")
	s := source{root: t.TempDir(), goCommand: "go"}
	must(t, os.CopyFS(s.path("packaging"), os.DirFS("..")))
	put(t, s.path("go.mod"), "module "+module+"\n\ngo 1.26\n")
	put(t, s.path("cmd/aether/main.go"), "package main\n\nfunc main() {}\n")
	put(t, s.path("LICENSE"), "terms")
	put(t, s.path("README.md"), "words")
	return s
}

func TestTheSameSourcesGiveTheSameBytes(t *testing.T) {
	one, other := tinySource(t), tinySource(t)
	// As if another user had checked it out on another day.
	for _, name := range []string{"LICENSE", "packaging/aether.service", "packaging/debian/postinst"} {
		must(t, os.Chmod(other.path(name), 0o600))
		must(t, os.Chtimes(other.path(name), time.Time{}, time.Unix(1e9, 0)))
	}
	sums := func(s source) string {
		must(t, run(t.Context(), s, "dist", "linux/"+hostPlatform.goarch, "1.0.0", defaultMaintainer))
		text, err := os.ReadFile(s.path("dist/" + sumsFile))
		must(t, err)
		return string(text)
	}
	first := sums(one)
	// Archives count in seconds, so within one the clock would go unnoticed.
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
	if second := sums(other); first != second || strings.Count(first, "\n") != 2 {
		t.Errorf("want the same archive and .deb twice, got:\n%s\n%s", first, second)
	}
}

func TestAModuleWithNoLicenceIsRefused(t *testing.T) {
	s := tinySource(t)
	put(t, s.path("go.mod"), "module "+module+"\n\ngo 1.26\n\nrequire example.org/lib v1.0.0\n\nreplace example.org/lib => ./lib\n")
	put(t, s.path("cmd/aether/lib.go"), "package main\n\nimport _ \"example.org/lib/part\"\n")
	put(t, s.path("lib/go.mod"), "module example.org/lib\n")
	put(t, s.path("lib/part/license.go"), "package part\n")
	r := &release{source: s}
	if _, err := r.thirdPartyLicenses(t.Context(), hostPlatform); err == nil || !strings.Contains(err.Error(), "no licence of example.org/lib") {
		t.Fatalf("got the error %v", err)
	}
	put(t, s.path("lib/COPYING"), "the library's terms")
	text, err := r.thirdPartyLicenses(t.Context(), hostPlatform)
	if must(t, err); !strings.Contains(string(text), "example.org/lib@v1.0.0/COPYING\n") || !strings.HasSuffix(string(text), "the library's terms\n") {
		t.Errorf("got:\n%s", text)
	}
}

func TestVersions(t *testing.T) {
	s := tinySource(t)
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	t.Setenv("GIT_COMMITTER_DATE", "2026-01-02T03:04:05+01:00")
	git := func(args ...string) string {
		t.Helper()
		out, err := s.git(t.Context(), append([]string{"-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "maintenance.auto=false"}, args...)...)
		must(t, err)
		return out
	}
	commit := func() (suffix string) {
		git("commit", "--all", "--allow-empty", "--message", "a change")
		return "+20260102020405.g" + git("rev-parse", "HEAD")[:7]
	}
	expect := func(wanted, want string) {
		t.Helper()
		if got, _, err := s.identify(t.Context(), wanted); got != want || (err != nil) != (want == "") {
			t.Errorf("given %q: got %q and the error %v, want %q", wanted, got, err, want)
		}
	}
	expect("", "0.0.0")
	git("init", "--initial-branch=main")
	git("add", "LICENSE")
	suffix := commit()
	expect("", "0.0.0"+suffix)
	git("tag", "v1.0.0-rc.1")
	expect("", "1.0.0-rc.1")
	put(t, s.path("LICENSE"), "other terms")
	expect("", "1.0.0-rc.1"+suffix+".dirty")
	suffix = commit()
	expect("", "1.0.0-rc.1"+suffix)
	expect("v2.0.0", "2.0.0")
	for _, bad := range []string{"latest", "1.0 -X", "1/../2", "1_0"} {
		expect(bad, "")
	}
}

func TestDpkgOrdersVersionsAsTheyAreMade(t *testing.T) {
	if _, err := exec.LookPath("dpkg"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs dpkg")
	}
	versions := []string{"0.0.0+20260102020405.gfffffff", "0.0.0+20260103000000.g0000000", "1.0.0-rc.1", "1.0.0-rc.1+20260104000000.g1234567", "1.0.0-rc.2", "1.0.0", "1.0.0+20260105000000.g1234567", "1.0.1"}
	for i, later := range versions[1:] {
		if err := exec.Command("dpkg", "--compare-versions", debianVersion(versions[i]), "lt", debianVersion(later)).Run(); err != nil {
			t.Errorf("%s does not come before %s: %v", versions[i], later, err)
		}
	}
}

func TestParsePlatforms(t *testing.T) {
	got, err := parsePlatforms("linux/arm, darwin/arm64 linux/armv7")
	if want := []platform{allPlatforms[2], allPlatforms[4]}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v and the error %v, want %v", got, err, want)
	}
	if got, err := parsePlatforms("plan9/amd64"); err == nil {
		t.Errorf("got %v for a platform that has no release", got)
	}
}

func TestOnlyTheFormerReleaseIsRemoved(t *testing.T) {
	out := t.TempDir()
	listed := []string{"aether_1_linux_amd64.tar.gz", "aether_1_linux_arm64.tar.gz", "aether_1_arm64.deb"}
	for _, name := range append(listed, "aether_0_amd64.deb", "notes", "linux_amd64/aether", "linux_arm64/aether") {
		put(t, filepath.Join(out, name), "")
	}
	expect := func(want ...string) {
		t.Helper()
		entries, err := os.ReadDir(out)
		must(t, err)
		if !slices.EqualFunc(entries, want, func(e os.DirEntry, name string) bool { return e.Name() == name }) {
			t.Errorf("it left %v, want %v", entries, want)
		}
	}
	must(t, writeSums(out, listed))
	must(t, removeFormer(out, allPlatforms[:1]))
	expect("aether_0_amd64.deb", "linux_amd64", "notes")

	must(t, writeSums(out, []string{"aether_0_amd64.deb", "notes"}))
	if err := removeFormer(out, nil); err == nil {
		t.Error("it took another's checksums for its own")
	}
	expect(sumsFile, "aether_0_amd64.deb", "linux_amd64", "notes")
}
