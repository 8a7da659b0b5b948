//go:build !unix

package bench

import (
	"errors"
	"os"
)

// unixProcesses says whether a child can be frozen and its memory read.
const unixProcesses = false

func freeze(*os.Process) error { return errors.New("this platform cannot freeze a process") }
