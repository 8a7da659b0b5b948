//go:build unix

package test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// checkout is enough of one for make's Docker targets, under names of its own.
// Its binary is a stand-in.
type checkout struct{ dir, name string }

func newCheckout(t *testing.T) checkout {
	t.Helper()
	c := checkout{dir: t.TempDir(), name: uniqueName()}
	makefile, err := os.ReadFile("../Makefile")
	if err := errors.Join(err,
		os.WriteFile(filepath.Join(c.dir, "Makefile"), makefile, 0o600),
		os.CopyFS(filepath.Join(c.dir, "docker"), os.DirFS("../docker")),
		os.MkdirAll(filepath.Join(c.dir, "bin", "image"), 0o700),
	); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c checkout) make(t *testing.T, target string) {
	t.Helper()
	succeed(t, makeCommand([]string{"COMPOSE_PROJECT_NAME=" + c.name, "MESH_IMAGE=" + c.name}, "-C", c.dir, "GO=true", target))
}

// build returns the id of a new image, which takes the name from the last.
func (c checkout) build(t *testing.T) string {
	t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, "bin", "image", "aether"), []byte(uniqueName()), 0o600); err != nil {
		t.Fatal(err)
	}
	c.make(t, "image")
	id := docker(t, "images", "-q", c.name)[0]
	t.Cleanup(func() { _ = exec.Command("docker", "rmi", "--force", id).Run() })
	return id
}

func TestCleanRemovesWhatIsOursAndNothingElse(t *testing.T) {
	program := staticBinary(t)
	needs(t, "make")
	ours, theirs := newCheckout(t), newCheckout(t)
	theirImage, stale, current := theirs.build(t), ours.build(t), ours.build(t)
	derived := uniqueName() // so it has all the labels of ours
	docker(t, "tag", current, derived)
	theirVolume := docker(t, "volume", "create", "--label", "aether.dir="+dockerDir(t))[0]

	dir, link := dockerDir(t), filepath.Join(ours.dir, ".aether", "demo-docker")
	if err := errors.Join(os.Mkdir(filepath.Dir(link), 0o700), os.Symlink(dir, link)); err != nil {
		t.Fatal(err)
	}
	c := dockerDemo(dir)
	c.program = program
	awaitDemo(c.start(t), dir).kill()
	demos := docker(t, "images", "-q", "--filter", "label=aether.built-for="+dir)[0]

	ours.make(t, "clean")
	if left := slices.Concat(owned(t, dir, "container"), owned(t, dir, "volume"), owned(t, dir, "network")); len(left) > 0 {
		t.Errorf("%v were left", left)
	}
	for _, path := range []string{link, filepath.Join(ours.dir, "bin")} {
		if _, err := os.Lstat(path); err == nil {
			t.Errorf("%s was left", path)
		}
	}
	for thing, want := range map[string]bool{
		"image " + stale: false, "image " + ours.name: false, "image " + demos: false,
		"image " + theirImage: true, "image " + derived: true, "volume " + theirVolume: true,
	} {
		kind, name, _ := strings.Cut(thing, " ")
		if there := exec.Command("docker", kind, "inspect", name).Run() == nil; there != want {
			t.Errorf("the %s is there: %t, want %t", thing, there, want)
		}
	}
}
