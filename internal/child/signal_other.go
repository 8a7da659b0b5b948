//go:build !unix

package child

import (
	"errors"
	"os/exec"
)

// Unix says whether a child can be frozen and terminated.
const Unix = false

var errNoSignals = errors.New("this platform cannot freeze a process")

func (p *Process) Freeze() error { return errNoSignals }
func (p *Process) Thaw() error   { return errNoSignals }

// Shield does nothing without process groups.
func Shield(*exec.Cmd) {}
