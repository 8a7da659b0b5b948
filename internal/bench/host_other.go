//go:build !linux

package bench

import (
	"os/exec"
	"strconv"
	"strings"
)

func residentBytes(pid int) (int64, error) {
	out, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(strings.TrimSpace(string(out)), 10, 64)
	return kibibytes << 10, err
}

func cpuModel() string { return "" }

func inMemory(string) bool { return false }
