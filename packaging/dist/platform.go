package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

// platform is a system that a release is built for.
type platform struct {
	// os and arch are as in the files' names.
	os, arch string
	goarch   string
	// debianArch is empty where there is no .deb.
	debianArch string
}

var allPlatforms = []platform{
	{"linux", "amd64", "amd64", "amd64"},
	{"linux", "arm64", "arm64", "arm64"},
	{"linux", "armv7", "arm", "armhf"},
	{"darwin", "amd64", "amd64", ""},
	{"darwin", "arm64", "arm64", ""},
}

var hostPlatform = platform{os: runtime.GOOS, arch: runtime.GOARCH, goarch: runtime.GOARCH}

func (p platform) String() string { return p.os + "/" + p.arch }

// label is the platform's part of a file's name.
func (p platform) label() string { return p.os + "_" + p.arch }

func (p platform) isHost() bool { return p.os == hostPlatform.os && p.goarch == hostPlatform.goarch }

// environ names the oldest processors too, lest the builder's own settings raise them.
func (p platform) environ() []string {
	return []string{"CGO_ENABLED=0", "GOOS=" + p.os, "GOARCH=" + p.goarch, "GOAMD64=v1", "GOARM64=v8.0", "GOARM=7"}
}

// parsePlatforms takes an empty list for all, and Go's linux/arm for linux/armv7.
func parsePlatforms(list string) ([]platform, error) {
	var chosen []platform
	for name := range strings.FieldsSeq(strings.ReplaceAll(list, ",", " ")) {
		i := slices.IndexFunc(allPlatforms, func(p platform) bool { return name == p.String() || name == p.os+"/"+p.goarch })
		if i < 0 {
			return nil, fmt.Errorf("there is no platform %q (choose among %v)", name, allPlatforms)
		}
		if !slices.Contains(chosen, allPlatforms[i]) {
			chosen = append(chosen, allPlatforms[i])
		}
	}
	if len(chosen) == 0 {
		return allPlatforms, nil
	}
	return chosen, nil
}
