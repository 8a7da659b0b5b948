package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// DataDir is where a driver on dir keeps the data of a name.
func DataDir(dir, name string) string { return filepath.Join(dir, "data", name) }

// Forget implements driver.Driver.
func (d *Driver) Forget(_ context.Context, name string, keepData bool) (keptIn string, err error) {
	// The rename comes first even for a deletion, since a crash must not leave
	// half a directory where a broker would use it.
	keptIn, err = d.setAside(name)
	if err == nil && keptIn != "" && !keepData {
		return "", os.RemoveAll(filepath.Dir(keptIn))
	}
	return keptIn, err
}

func (d *Driver) setAside(name string) (string, error) {
	if _, err := os.Stat(DataDir(d.cfg.Dir, name)); errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	removed := filepath.Join(d.cfg.Dir, "removed")
	if err := os.MkdirAll(removed, 0o700); err != nil {
		return "", err
	}
	holder, err := os.MkdirTemp(removed, "")
	if err != nil {
		return "", err
	}
	to := filepath.Join(holder, name)
	if err := os.Rename(DataDir(d.cfg.Dir, name), to); err != nil {
		return "", errors.Join(err, os.Remove(holder))
	}
	return to, nil
}
