package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const licensesFile = "THIRD_PARTY_LICENSES"

var licenseName = regexp.MustCompile(`(?i)^(.+\.)?(licen[cs]e|copying|notice|patents)(\.txt|\.md)?$`)

// goPackage is a part of what go list prints.
type goPackage struct {
	Dir        string
	EmbedFiles []string
	// Module is nil in the standard library.
	Module *struct {
		Path, Version, Dir string
		Main               bool
	}
}

// thirdPartyLicenses gathers the terms of all that one platform's binary holds.
func (r *release) thirdPartyLicenses(ctx context.Context, p platform) ([]byte, error) {
	listing, err := r.output(ctx, p.environ(), r.goCommand, "list", "-deps", "-json=Dir,EmbedFiles,Module", mainPackage)
	if err != nil {
		return nil, err
	}
	paths := map[string]string{} // by title
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var pkg goPackage
		if err := decoder.Decode(&pkg); err != nil {
			return nil, fmt.Errorf("read go list's output: %w", err)
		}
		if pkg.Module == nil {
			continue
		}
		found, err := pkg.licenses()
		if err != nil {
			return nil, err
		}
		for _, path := range found {
			within := filepath.ToSlash(strings.TrimPrefix(path, pkg.Module.Dir))
			paths[strings.TrimSuffix(pkg.Module.Path+"@"+pkg.Module.Version, "@")+within] = path
		}
	}

	text, err := os.ReadFile(r.path("packaging/third-party.txt"))
	if err != nil {
		return nil, err
	}
	rule := strings.Repeat("=", 80)
	for _, title := range slices.Sorted(maps.Keys(paths)) {
		terms, err := os.ReadFile(paths[title])
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "\n%s\n%s\n%[1]s\n\n%[3]s\n", rule, title, bytes.Trim(terms, "\r\n"))
	}
	return text, nil
}

// licenses finds the licences that a package embeds and, unless it is Aether's
// own, those in its directory and above it.
func (pkg goPackage) licenses() (paths []string, err error) {
	for _, name := range pkg.EmbedFiles {
		if licenseName.MatchString(filepath.Base(name)) {
			paths = append(paths, filepath.Join(pkg.Dir, name))
		}
	}
	if pkg.Module.Main {
		return paths, nil
	}
	for dir := pkg.Dir; pkg.Module.Dir != "" && strings.HasPrefix(dir, pkg.Module.Dir); dir = filepath.Dir(dir) {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !entry.IsDir() && licenseName.MatchString(entry.Name()) {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("found no licence of %s in Go's module cache, and it cannot be shipped without one", pkg.Module.Path)
	}
	return paths, nil
}
