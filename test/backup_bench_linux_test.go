package test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkBackup saves and restores the journal of one broker, which holds
// messages of 1,000 bytes and has just restarted. Run it with -benchtime 1x.
func BenchmarkBackup(b *testing.B) {
	for _, megabytes := range []int{100, 1000} {
		b.Run(fmt.Sprint(megabytes, "MB"), func(b *testing.B) {
			source := startMesh(b, 1, "--config", configFile(b, "retention:\n  bytes: 2GiB\n"))[0]
			megabyte, input := lines(1, 1000, 1000), make([]io.Reader, megabytes)
			for i := range input {
				input[i] = strings.NewReader(megabyte)
			}
			command{args: []string{"pub", "load", "--lines", "--server", source.addr()}, stdin: io.MultiReader(input...)}.start(b).succeeds()
			source.stop()
			source.launch(b) // so that its peak is the backup's
			source.awaitReady(0)
			file := filepath.Join(b.TempDir(), "mesh.backup")
			for b.Loop() {
				timeCommand(b, "backup", "backup", file, "--force", "--server", source.addr())
				timeCommand(b, "verify", "backup", "verify", file)
				timeCommand(b, "restore", "restore", file, "--data-dir", b.TempDir())
			}
			b.ReportMetric(peakMegabytes(source.process), "broker-MB")
			if n := verifyBackup(b, file).Messages; n != uint64(1000*megabytes) {
				b.Errorf("the backup has %d messages", n)
			}
		})
	}
}

// timeCommand polls for the peak, since the one that wait reports starts from
// the parent's.
func timeCommand(b *testing.B, name string, args ...string) {
	began, peak := time.Now(), 0.0
	p := start(b, args...)
	for poll := time.Tick(5 * time.Millisecond); p.running(); <-poll {
		peak = max(peak, peakMegabytes(p))
	}
	p.succeeds()
	b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	b.ReportMetric(peak, name+"-MB")
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMegabytes is 0 for a process that has ended.
func peakMegabytes(p *process) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.pid()))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return kibibytes * 1024 / 1e6
}
