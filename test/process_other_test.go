//go:build !linux

package test

import "syscall"

// endWithParent has no counterpart outside Linux.
func endWithParent() *syscall.SysProcAttr { return nil }
