package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	module      = "github.com/aether/aether"
	mainPackage = "./cmd/aether"
)

// validVersion is what a file's name, the linker and dpkg all accept.
var validVersion = regexp.MustCompile(`^[0-9][0-9A-Za-z.+-]*$`)

// undated stands for the time of sources that have no history. Some tools
// take a time near 1970 for damage.
var undated = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// source is a checkout, or a copy of one.
type source struct {
	root      string
	goCommand string
}

// path takes a name with slashes.
func (s source) path(name string) string { return filepath.Join(s.root, filepath.FromSlash(name)) }

// output runs a program in the checkout, with some more variables.
func (s source) output(ctx context.Context, environ []string, program string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.root, append(os.Environ(), environ...), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return out, nil
}

func (s source) git(ctx context.Context, args ...string) (string, error) {
	out, err := s.output(ctx, []string{"GIT_OPTIONAL_LOCKS=0"}, "git", args...)
	return strings.TrimSpace(string(out)), err
}

// hasHistory is false for a copy that lies within some other repository.
func (s source) hasHistory() bool {
	if _, err := exec.LookPath("git"); err != nil {
		return false
	}
	_, err := os.Stat(s.path(".git"))
	return err == nil
}

// identify gives the version, unless one is wanted, and the time of every file.
func (s source) identify(ctx context.Context, wanted string) (version string, at time.Time, err error) {
	if at, err = s.date(ctx); err != nil {
		return "", at, err
	}
	if version = wanted; version == "" {
		if version, err = s.describe(ctx, at); err != nil {
			return "", at, err
		}
	}
	if version = strings.TrimPrefix(version, "v"); !validVersion.MatchString(version) {
		return "", at, fmt.Errorf("%q is no version: it must start with a digit, and hold only letters, digits and .+- (try VERSION=1.2.3)", version)
	}
	return version, at, nil
}

func (s source) date(ctx context.Context) (_ time.Time, err error) {
	epoch := os.Getenv("SOURCE_DATE_EPOCH")
	if epoch == "" {
		if !s.hasHistory() {
			return undated, nil
		}
		if epoch, err = s.git(ctx, "log", "-1", "--no-show-signature", "--format=%ct"); err != nil {
			return time.Time{}, err
		}
	}
	seconds, err := strconv.ParseInt(epoch, 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH must be a number of seconds: %w", err)
	}
	return time.Unix(seconds, 0).UTC(), nil
}

// describe gives a tagged commit its tag. Any other gets a version that dpkg
// puts after the last tag's, and after those of earlier commits.
func (s source) describe(ctx context.Context, at time.Time) (string, error) {
	if !s.hasHistory() {
		return "0.0.0", nil
	}
	// This is TAG-DISTANCE-gCOMMIT, or only COMMIT if there is no tag.
	text, err := s.git(ctx, "describe", "--tags", "--match=v[0-9]*", "--long", "--always", "--abbrev=12")
	if err != nil {
		return "", err
	}
	tag, distance, commit := "0.0.0", "", text
	if m := regexp.MustCompile(`^(.+)-([0-9]+)-g([0-9a-f]+)$`).FindStringSubmatch(text); m != nil {
		tag, distance, commit = m[1], m[2], m[3]
	}
	changes, err := s.git(ctx, "status", "--porcelain", "--untracked-files=no")
	if err != nil || distance == "0" && changes == "" {
		return tag, err
	}
	version := fmt.Sprintf("%s+%s.g%.7s", tag, at.Format("20060102150405"), commit)
	if changes != "" {
		version += ".dirty"
	}
	return version, nil
}
