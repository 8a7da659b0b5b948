//go:build unix

package bench

import (
	"os"
	"syscall"
)

// unixProcesses says whether a child can be frozen and its memory read.
const unixProcesses = true

func freeze(p *os.Process) error { return p.Signal(syscall.SIGSTOP) }
