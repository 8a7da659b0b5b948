package main

import (
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// TestMain keeps the commands away from the user's own contexts and mesh.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "aether-user-")
	if err = errors.Join(err, os.Setenv("XDG_CONFIG_HOME", dir), os.Setenv("XDG_STATE_HOME", dir), os.Unsetenv(contextVariable)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func leafCommands(cmd *cobra.Command) []*cobra.Command {
	if !cmd.HasSubCommands() {
		return []*cobra.Command{cmd}
	}
	var leaves []*cobra.Command
	for _, sub := range cmd.Commands() {
		leaves = append(leaves, leafCommands(sub)...)
	}
	return leaves
}

func TestEveryCommandIsDocumentedAndHasExamplesThatParse(t *testing.T) {
	docs, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	// An example runs from "aether" to a comment, a pipe or a redirection.
	example, word := regexp.MustCompile(`(?m)(?:^|\s)aether (.*?)(?:\s+[#|<>&].*)?$`), regexp.MustCompile(`'[^']*'|\S+`)
	for _, cmd := range leafCommands(newRootCommand()) {
		if name := strings.TrimPrefix(cmd.CommandPath(), "aether "); !strings.Contains(string(docs), "| `"+name) {
			t.Errorf("docs/cli.md has no row for %s", name)
		}
		examples := example.FindAllStringSubmatch(cmd.Example, -1)
		if len(examples) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, m := range examples {
			found, args, err := newRootCommand().Find(word.FindAllString(m[1], -1))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("aether %s: %v", m[1], err)
			}
		}
	}
}
