//go:build unix

package main

import (
	"os"
	"syscall"
)

var restartSignals = []os.Signal{syscall.SIGUSR2}
