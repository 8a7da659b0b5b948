package child

import (
	"cmp"
	"os/exec"
	"syscall"
)

// dieWithParent covers the one exit that runs no clean-up: kill -9.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, new(syscall.SysProcAttr))
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
}
