// Package userdir says where Aether keeps a user's own files. XDG_CONFIG_HOME and
// XDG_STATE_HOME move them on every system.
//
// It imports nothing of Aether's.
package userdir

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

// Config is ~/.config/aether. It may not exist.
func Config() (string, error) { return find("XDG_CONFIG_HOME", "APPDATA", ".config") }

// State is ~/.local/state/aether. It may not exist.
func State() (string, error) { return find("XDG_STATE_HOME", "LOCALAPPDATA", ".local/state") }

func find(variable, onWindows, inHome string) (string, error) {
	if base := os.Getenv(variable); filepath.IsAbs(base) {
		return filepath.Join(base, "aether"), nil
	}
	if base := os.Getenv(onWindows); base != "" && runtime.GOOS == "windows" {
		return filepath.Join(base, "aether"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("this user has no home directory (set HOME or %s)", variable)
	}
	return filepath.Abs(filepath.Join(home, inHome, "aether"))
}
