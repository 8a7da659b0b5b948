//go:build linux || darwin || freebsd

package doctor

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func freeBytes(dir string) (free int64, known bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0, false
	}
	return int64(stat.Bavail) * int64(stat.Bsize), true //nolint:unconvert // the field types differ between systems
}

func inMemory(dir string) bool {
	const tmpfs = 0x01021994
	var stat unix.Statfs_t
	return runtime.GOOS == "linux" && unix.Statfs(dir, &stat) == nil && stat.Type == tmpfs
}
