package main

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
)

const archiveSuffix = ".tar.gz"

func (r *release) archiveName(p platform) string {
	return "aether_" + r.version + "_" + p.label() + archiveSuffix
}

// writeArchive puts everything in one directory, which has the archive's name.
func (r *release) writeArchive(path string, p platform, licenses []byte) error {
	sources := map[string]string{
		"aether":                  r.binary(p),
		"LICENSE":                 r.path("LICENSE"),
		"README.md":               r.path("README.md"),
		"aether.1":                r.path("packaging/aether.1"),
		"completions/aether.bash": r.completion("bash"),
		"completions/aether.fish": r.completion("fish"),
		"completions/_aether":     r.completion("zsh"),
	}
	if p.os == "linux" {
		sources["systemd/aether.service"] = r.path("packaging/aether.service")
		sources["systemd/aether.sysusers"] = r.path("packaging/aether.sysusers")
	}
	contents := map[string][]byte{licensesFile: licenses}
	for name, source := range sources {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		contents[name] = content
	}

	top := strings.TrimSuffix(r.archiveName(p), archiveSuffix)
	return create(path, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		archive := tar.NewWriter(compressed)
		for _, name := range slices.Sorted(maps.Keys(contents)) {
			header := &tar.Header{Name: top + "/" + name, Size: int64(len(contents[name])), Mode: 0o644, ModTime: r.time, Uname: "root", Gname: "root"}
			if name == "aether" {
				header.Mode = 0o755
			}
			if err := archive.WriteHeader(header); err != nil {
				return err
			}
			if _, err := archive.Write(contents[name]); err != nil {
				return err
			}
		}
		return errors.Join(archive.Close(), compressed.Close())
	})
}
