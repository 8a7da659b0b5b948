//go:build unix

package child

import (
	"os/exec"
	"syscall"
)

// Unix says whether a child can be frozen and terminated.
const Unix = true

// Freeze sends SIGSTOP. Its sockets stay open, as those of a hung host do.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw sends SIGCONT.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Shield keeps a terminal's Ctrl-C from reaching cmd along with its parent.
func Shield(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }
