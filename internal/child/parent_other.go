//go:build !linux

package child

import "os/exec"

func dieWithParent(*exec.Cmd) {}
