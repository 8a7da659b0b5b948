package docker

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/volume"

	"github.com/aether/aether/node/internal/driver/home"
)

func (d *Driver) owns(v home.Volume) bool { return strings.HasPrefix(v.Volume, d.networkName()+"-") }

func (d *Driver) hasVolume(ctx context.Context, name string) (bool, error) {
	_, err := d.engine.VolumeInspect(ctx, name)
	if errdefs.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

// volumeFor returns the volume of a name, or makes one that is not yet noted as such.
func (d *Driver) volumeFor(ctx context.Context, name string) (v string, fresh bool, err error) {
	noted, err := d.home.VolumeOf(name)
	if err != nil {
		return "", false, err
	}
	if noted.Volume != "" {
		if there, err := d.hasVolume(ctx, noted.Volume); there || err != nil {
			return noted.Volume, false, err
		}
		d.cfg.Logger.Warn(fmt.Sprintf("the Docker volume %s is gone, so %s starts without its data", noted.Volume, name))
	}
	// Volumes cannot be renamed, so one that was set aside still has the plain name.
	v = d.qualified(name)
	for n := 2; ; n++ {
		taken, err := d.hasVolume(ctx, v)
		if err != nil {
			return "", false, err
		}
		if !taken {
			break
		}
		v = fmt.Sprintf("%s.%d", d.qualified(name), n)
	}
	labels := d.labels()
	labels[labelName] = name
	_, err = d.engine.VolumeCreate(ctx, volume.CreateOptions{Name: v, Labels: labels})
	return v, true, err
}

// carryOver fills a fresh volume with what a plain process or a restore has left.
func (d *Driver) carryOver(ctx context.Context, id, name string) error {
	from := os.DirFS(d.home.Data(name))
	err := d.copyInto(ctx, id, dataDir, func(w *tar.Writer) error {
		return fs.WalkDir(from, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || path == "." {
				return err
			}
			header := tar.Header{Name: path, Mode: 0o700, Uid: userID, Gid: userID, Typeflag: tar.TypeDir}
			if entry.IsDir() {
				return w.WriteHeader(&header)
			}
			f, err := from.Open(path)
			if err != nil {
				return err
			}
			defer f.Close()
			info, err := f.Stat()
			if err != nil {
				return err
			}
			header.Typeflag, header.Mode, header.Size, header.ModTime = tar.TypeReg, 0o600, info.Size(), info.ModTime()
			return writeFile(w, header, f)
		})
	})
	if err != nil {
		return fmt.Errorf("copy %s into a Docker volume: %w", d.home.Data(name), d.explain(err))
	}
	return nil
}

// retire sets aside the directory of a name that runs on a volume. Even one that
// was just carried over is kept, since the engine does not sync what it copies.
func (d *Driver) retire(name, volume string, carried bool) {
	switch keptIn, err := d.home.Forget(name, true); {
	case err != nil:
		d.cfg.Logger.Warn(fmt.Sprintf("%s uses the Docker volume %s, and its old directory cannot be set aside", name, volume), "error", err)
	case keptIn == "":
	case carried:
		d.cfg.Logger.Info(fmt.Sprintf("the data of %s was copied to the Docker volume %s, and the original is set aside in %s", name, volume, keptIn))
	default:
		d.cfg.Logger.Warn(fmt.Sprintf("%s uses the Docker volume %s, and a directory that it also had is set aside in %s", name, volume, keptIn))
	}
}

// Forget implements driver.Driver.
func (d *Driver) Forget(ctx context.Context, name string, keepData bool) (keptIn string, err error) {
	if err := d.clearName(ctx, name); err != nil {
		return "", d.explain(err)
	}
	noted, err := d.home.VolumeOf(name)
	if err != nil {
		return "", err
	}
	if keptIn, err = d.home.Forget(name, keepData); err != nil || noted.Volume == "" {
		return keptIn, err
	}
	if keepData {
		keptIn = "the Docker volume " + noted.Volume
	} else if d.owns(noted) {
		if err := d.engine.VolumeRemove(ctx, noted.Volume, false); err != nil && !errdefs.IsNotFound(err) {
			return "", d.explain(err)
		}
	}
	return keptIn, d.home.SetVolume(name, "")
}

// dropVolume undoes volumeFor.
func (d *Driver) dropVolume(ctx context.Context, name, volume string) error {
	return errors.Join(d.home.SetVolume(name, ""), d.engine.VolumeRemove(ctx, volume, true))
}
