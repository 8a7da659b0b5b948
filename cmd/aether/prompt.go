package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/aether/aether/internal/secret"
)

// isPiped reports whether standard input is a pipe or a file: neither a terminal nor /dev/null.
func isPiped() bool {
	info, err := os.Stdin.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice == 0
}

// readSecret reads a file, or standard input for -.
func readSecret(ctx context.Context, path string) (string, error) {
	return awaitRead(ctx, func() (string, error) {
		if path == "-" {
			return secret.ReadFrom(os.Stdin, "standard input")
		}
		return secret.Read(path)
	})
}

// askSecret reads a line from the terminal, and does not show it.
func askSecret(ctx context.Context, cmd *cobra.Command, question string) (string, error) {
	fd := int(os.Stdin.Fd())
	state, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	fmt.Fprint(cmd.ErrOrStderr(), question, " ")
	defer say(cmd, "")
	defer func() { _ = term.Restore(fd, state) }() // or Ctrl-C would leave the terminal with no echo
	return awaitRead(ctx, func() (string, error) {
		line, err := term.ReadPassword(fd)
		return strings.TrimSpace(string(line)), err
	})
}

// awaitRead leaves a read that ctx has outlasted to end with the process, since
// none can be cancelled.
func awaitRead(ctx context.Context, read func() (string, error)) (string, error) {
	type result struct {
		text string
		err  error
	}
	done := make(chan result, 1)
	go func() {
		text, err := read()
		done <- result{text, err}
	}()
	select {
	case r := <-done:
		return r.text, r.err
	case <-ctx.Done():
		return "", errInterrupted
	}
}
