package agent

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/aether/aether/node/trust"
)

func TestWhatOutdatesAComponent(t *testing.T) {
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	for name, c := range map[string]struct {
		driver string
		change func(*Config)
		want   bool
	}{
		"the same binary elsewhere": {"host", func(c *Config) { c.Executable = file("old") }, false},
		"another binary":            {"host", func(c *Config) { c.Executable = file("new") }, true},
		"no binary to start":        {"host", func(c *Config) { c.Executable += ".gone" }, false},
		"a setting":                 {"host", func(c *Config) { c.Settings = "copies=3" }, true},
		"an image":                  {"docker", func(c *Config) { c.Image = "aether:2" }, true},
		"the key of a process":      {"host", func(c *Config) { c.Trust.KeyFile = file("new") }, false},
		"the key of a container":    {"docker", func(c *Config) { c.Trust.KeyFile = file("new") }, true},
	} {
		cfg := Config{Driver: c.driver, Executable: file("old"), Trust: trust.Config{KeyFile: file("old")}}
		before := editionOf(cfg)
		if c.change(&cfg); editionOf(cfg).outdates(before) != c.want {
			t.Errorf("%s: want outdated to be %t", name, c.want)
		}
	}
}
