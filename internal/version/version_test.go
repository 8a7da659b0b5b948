package version

import (
	"runtime/debug"
	"testing"
)

func TestDescribe(t *testing.T) {
	revision := []debug.BuildSetting{{Key: "vcs.revision", Value: "abc"}}
	for name, c := range map[string]struct {
		build                   debug.BuildInfo
		release, commit         string
		wantVersion, wantCommit string
	}{
		"nothing tells": {debug.BuildInfo{Main: debug.Module{Path: module, Version: "(devel)"}}, "", "", "devel", ""},
		"a tag":         {debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3"}, Settings: revision}, "", "", "1.2.3", "abc"},
		"the linker":    {debug.BuildInfo{Main: debug.Module{Path: module, Version: "v1.2.3"}, Settings: revision}, "v2.0.0", "def", "2.0.0", "def"},
		"embedded": {debug.BuildInfo{
			Main: debug.Module{Path: "example.org/shop", Version: "v9.0.0"}, Deps: []*debug.Module{{Path: module, Version: "v1.2.3"}}, Settings: revision,
		}, "", "", "1.2.3", ""},
	} {
		if got := describe(&c.build, c.release, c.commit); got.Version != c.wantVersion || got.Commit != c.wantCommit {
			t.Errorf("%s: got %+v, want version %q and commit %q", name, got, c.wantVersion, c.wantCommit)
		}
	}
}
