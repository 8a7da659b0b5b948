package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const sumsFile = "SHA256SUMS"

// writeSums writes what sha256sum --check reads.
func writeSums(out string, names []string) error {
	var sums []byte
	for _, name := range slices.Sorted(slices.Values(names)) {
		content, err := os.ReadFile(filepath.Join(out, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	return os.WriteFile(filepath.Join(out, sumsFile), sums, 0o644)
}

// removeFormer deletes what the last run made and nothing else, so that a
// directory never mixes two builds. A binary that is wanted again stays, since
// Go need not link one that is current.
func removeFormer(out string, wanted []platform) error {
	sums, err := os.ReadFile(filepath.Join(out, sumsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var former []string
	for line := range strings.Lines(string(sums)) {
		_, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		if !strings.HasPrefix(name, "aether_") || name != filepath.Base(name) {
			return fmt.Errorf("%s lists other files than Aether's, and would be overwritten (choose another directory with DIST=)", filepath.Join(out, sumsFile))
		}
		former = append(former, filepath.Join(out, name))
		for _, p := range allPlatforms {
			if strings.HasSuffix(name, p.label()+archiveSuffix) && !slices.Contains(wanted, p) {
				former = append(former, binaryIn(out, p))
			}
		}
	}
	for _, path := range append(former, filepath.Join(out, sumsFile)) {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if dir := filepath.Dir(path); dir != filepath.Clean(out) {
			_ = os.Remove(dir) // it stays if anything else is in it
		}
	}
	return nil
}
