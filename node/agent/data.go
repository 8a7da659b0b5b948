package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// DataDirOf is where an agent with this configuration keeps a component's data.
func (c Config) DataDirOf(name Name) string { return filepath.Join(c.DataDir, "data", name.String()) }

func (a *Agent) dataDir(name Name) string { return a.cfg.DataDirOf(name) }

// Forget ends the life of a stopped component, so that the next one of that
// name starts afresh. Its data is deleted, or with keepData moved to the
// directory that Forget returns, which is empty if there was none.
func (a *Agent) Forget(name Name, keepData bool) (keptIn string, err error) {
	a.mu.Lock()
	if p := a.processes[name]; p != nil && p.Running {
		a.mu.Unlock()
		return "", fmt.Errorf("forget %s: it is still running", name)
	}
	delete(a.processes, name)
	a.mu.Unlock()

	// The rename comes first even for a deletion, since a crash must not leave
	// half a directory where a broker would use it.
	keptIn, err = a.setAside(name)
	if err == nil && keptIn != "" && !keepData {
		keptIn, err = "", os.RemoveAll(filepath.Dir(keptIn))
	}
	if err != nil {
		return "", fmt.Errorf("clear away the data of %s: %w", name, err)
	}
	return keptIn, nil
}

func (a *Agent) setAside(name Name) (string, error) {
	if _, err := os.Stat(a.dataDir(name)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	removed := filepath.Join(a.cfg.DataDir, "removed")
	if err := os.MkdirAll(removed, 0o700); err != nil {
		return "", err
	}
	holder, err := os.MkdirTemp(removed, "")
	if err != nil {
		return "", err
	}
	to := filepath.Join(holder, name.String())
	if err := os.Rename(a.dataDir(name), to); err != nil {
		return "", errors.Join(err, os.Remove(holder))
	}
	return to, nil
}
