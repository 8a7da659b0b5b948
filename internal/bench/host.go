package bench

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"strings"
)

// Machine describes where the figures were taken, for the head of a report.
func Machine() string {
	cores := strings.TrimSpace(fmt.Sprintf("%d cores %s", runtime.NumCPU(), cpuModel()))
	return fmt.Sprintf("%s, %s/%s, %s", cores, runtime.GOOS, runtime.GOARCH, runtime.Version())
}

// DiskWarning is empty unless the brokers' files would not reach a disk, which
// makes every figure that includes a sync look better than it is.
func (o Options) DiskWarning() string {
	dir := cmp.Or(o.Dir, os.TempDir())
	if !inMemory(dir) {
		return ""
	}
	return dir + " is in memory (tmpfs), where a sync costs nothing: pass --dir with a directory on a disk"
}

// NeedDisk refuses a run that would fill the disk, where the platform can tell.
func (o Options) NeedDisk(bytes int64) error {
	dir := cmp.Or(o.Dir, os.TempDir())
	if free, known := freeBytes(dir); known && free < bytes {
		return fmt.Errorf("this needs %s MB in %s, which has %s MB free: pass --dir with a directory on a larger disk",
			Number(Megabytes(bytes)), dir, Number(Megabytes(free)))
	}
	return nil
}
