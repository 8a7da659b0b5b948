// Package version says which build of Aether this is.
//
// It imports nothing of Aether's.
package version

import (
	"cmp"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

const module = "github.com/aether/aether"

// release and commit are set with the linker's -X, by builds that have no Git
// history to go by.
var release, commit string

// Info describes a build.
type Info struct {
	// Version has no leading v, and is "devel" where nothing tells.
	Version string `json:"version"`
	// Commit is empty if it is not known.
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Get describes this build.
var Get = sync.OnceValue(func() Info {
	build, _ := debug.ReadBuildInfo()
	return describe(cmp.Or(build, &debug.BuildInfo{}), release, commit)
})

func describe(build *debug.BuildInfo, release, commit string) Info {
	// A program that embeds a broker has a version and a commit of its own.
	for _, m := range append([]*debug.Module{&build.Main}, build.Deps...) {
		if m.Path == module && m.Version != "(devel)" {
			release = cmp.Or(release, m.Version)
		}
	}
	for _, s := range build.Settings {
		if s.Key == "vcs.revision" && build.Main.Path == module {
			commit = cmp.Or(commit, s.Value)
		}
	}
	return Info{
		Version: cmp.Or(strings.TrimPrefix(release, "v"), "devel"), Commit: commit,
		Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
	}
}
