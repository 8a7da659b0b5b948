package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// usage is what a running process has cost so far, as /proc tells it.
type usage struct {
	cpu          time.Duration
	peakBytes    int64 // resident, since its start or resetPeak
	writtenBytes int64 // to any disk, its log included
	logLines     int
}

func (p *process) proc(name string) string { return fmt.Sprintf("/proc/%d/%s", p.pid(), name) }

// usage takes CPU time from the scheduler's nanoseconds: the hundredths of a
// second in stat are too coarse for an idle process.
func (p *process) usage() usage {
	p.t.Helper()
	u := usage{peakBytes: p.procNumber(p.proc("status"), "VmHWM:") << 10, writtenBytes: p.procNumber(p.proc("io"), "\nwrite_bytes:")}
	u.logLines = strings.Count(p.stderr(), "\n")
	threads, _ := filepath.Glob(p.proc("task/*/schedstat")) // the pattern is well formed
	for _, path := range threads {
		u.cpu += time.Duration(p.procNumber(path, ""))
	}
	if u.cpu == 0 {
		p.t.Fatal("this kernel gives no CPU time in /proc/PID/task/TID/schedstat")
	}
	return u
}

// procNumber returns the number that follows a label in a file.
func (p *process) procNumber(path, label string) int64 {
	p.t.Helper()
	data, err := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(data), label)
	fields := strings.Fields(rest)
	if len(fields) == 0 {
		p.t.Fatalf("no %q in %s (%v)", label, path, err)
	}
	n, err := strconv.ParseInt(fields[0], 10, 64)
	if err != nil {
		p.t.Fatal(err)
	}
	return n
}

func (p *process) resetPeak() {
	p.t.Helper()
	if err := os.WriteFile(p.proc("clear_refs"), []byte("5"), 0); err != nil {
		p.t.Fatal(err)
	}
}
