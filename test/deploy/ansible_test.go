package deploy

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAnsibleLint(t *testing.T) {
	t.Parallel()
	needs(t, "ansible-lint")
	if output, err := ansibleCommand(copyOfPlaybooks(t), "ansible-lint").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestAnsibleHasThePackagesUnit(t *testing.T) {
	settings := func(path string) []string {
		text, err := os.ReadFile(filepath.Join(checkout(t), path))
		if err != nil {
			t.Fatal(err)
		}
		return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool {
			key, _, _ := strings.Cut(line, "=")
			return line == "" || line[0] == '#' || strings.HasPrefix(line, "{%") || slices.Contains([]string{"ExecStart", "AssertPathExists", "SupplementaryGroups"}, key)
		})
	}
	const template = "ansible/roles/aether/templates/aether.service.j2"
	if role, packaged := settings(template), settings("packaging/aether.service"); !slices.Equal(role, packaged) {
		t.Fatalf("%s has:\n%s\n\nand packaging/aether.service has:\n%s", template, strings.Join(role, "\n"), strings.Join(packaged, "\n"))
	}
}

// copyOfPlaybooks is ansible/ outside the checkout, with nothing of a lab that was run from there.
func copyOfPlaybooks(t *testing.T) string {
	t.Helper()
	source, dir := os.DirFS(filepath.Join(checkout(t), "ansible")), filepath.Join(t.TempDir(), "ansible")
	err := fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil, path == "inventory.yml":
			return err
		case entry.IsDir() && path != "." && !strings.HasPrefix(path, "roles"):
			return fs.SkipDir
		case entry.IsDir():
			return os.Mkdir(filepath.Join(dir, path), 0o755)
		}
		text, err := fs.ReadFile(source, path)
		if err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(dir, path), text, 0o644)
	})
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// ansibleCommand runs in dir, with a home beside that and none of the user's settings.
func ansibleCommand(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Dir(dir), "LC_ALL=C.UTF-8"}
	return cmd
}
