package interop

import "syscall"

// endWithParent covers a run that times out or panics, when no cleanup runs.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
