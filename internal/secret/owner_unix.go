//go:build unix

package secret

import (
	"os"
	"syscall"
)

// keepOwner lets root replace a service's file without locking the service out.
func keepOwner(file *os.File, replaced string) {
	if info, err := os.Stat(replaced); err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && file.Chown(int(stat.Uid), int(stat.Gid)) == nil {
			_ = file.Chmod(0o600 | info.Mode().Perm()&0o040) // else it stays the stricter one
		}
	}
}
