//go:build !linux

package tailnettest

import (
	"errors"
	"os/exec"
)

func startInNamespace(*exec.Cmd) error { return errors.ErrUnsupported }

func raiseLoopback() error { return errors.ErrUnsupported }
