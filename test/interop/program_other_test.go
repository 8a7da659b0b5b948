//go:build !linux

package interop

import "syscall"

// endWithParent has no counterpart outside Linux.
func endWithParent() *syscall.SysProcAttr { return nil }
