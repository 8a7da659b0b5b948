//go:build unix

package host

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/aether/aether/node/internal/driver"
	"github.com/aether/aether/node/internal/driver/drivertest"
)

func TestMain(m *testing.M) {
	drivertest.ActAsInstance()
	goleak.VerifyTestMain(m)
}

func open(t *testing.T, executable, dir string) *Driver {
	t.Helper()
	d, err := Open(Config{Executable: executable, Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestConformance(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	drivertest.Run(t, func(t *testing.T) func() driver.Driver {
		dir := t.TempDir()
		return func() driver.Driver { return open(t, self, dir) }
	})
}

func TestRecordOfAReusedPIDIsNotAdopted(t *testing.T) {
	d := open(t, "sleep", t.TempDir())
	record, err := createRecord(d.runDir, driver.Instance{ID: "old", Name: "a"})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(recordPID(record, os.Getpid()), record.Close()); err != nil {
		t.Fatal(err)
	}
	if got, err := d.List(t.Context()); len(got) != 0 || err != nil {
		t.Fatalf("List = %+v, %v; want nothing", got, err)
	}
}

func TestProcessWhosePIDWasNeverRecordedIsFound(t *testing.T) {
	dir := t.TempDir()
	d := open(t, "sleep", dir)
	instance, err := d.Start(t.Context(), driver.Spec{Name: "a", Args: []string{"60"}})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = d.Signal(t.Context(), instance, driver.Kill)
		_, _ = d.Wait(t.Context(), instance)
	}()
	path := recordPath(d.runDir, instance.ID)
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, int64(strings.Index(string(whole), "\n")+1)); err != nil {
		t.Fatal(err)
	}
	if got, err := open(t, "sleep", dir).List(t.Context()); len(got) != 1 || got[0] != instance {
		t.Fatalf("List = %+v, %v; want %+v", got, err, instance)
	}
	if _, err := exec.LookPath("lsof"); err == nil {
		if pid := holderByLsof(path); pid != instance.PID {
			t.Errorf("lsof finds pid %d, want %d", pid, instance.PID)
		}
	}
}

func TestFailedStartLeavesNothing(t *testing.T) {
	d := open(t, filepath.Join(t.TempDir(), "missing"), t.TempDir())
	if _, err := d.Start(t.Context(), driver.Spec{Name: "a"}); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("Start: %v, want it to say that the program is missing", err)
	}
	if left, _ := os.ReadDir(d.runDir); len(left) != 0 {
		t.Fatalf("left behind: %v", left)
	}
}

func TestLogIsTrimmedUnderItsWriter(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.log")
	writer, err := openLog(path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = writer.Close() }()
	for _, line := range []string{"one\n", "two\n", "3\n"} {
		if _, err := writer.WriteString(line); err != nil {
			t.Fatal(err)
		}
		if err := trimLog(path, 5); err != nil {
			t.Fatal(err)
		}
	}
	for file, want := range map[string]string{path: "3\n", path + ".1": "one\ntwo\n"} {
		if got, _ := os.ReadFile(file); string(got) != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
}
