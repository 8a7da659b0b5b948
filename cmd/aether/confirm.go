package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
)

// consent is the --yes of a command that cannot be undone. Every such command
// follows one rule: it goes ahead only on a yes, so a script must say so too.
type consent struct {
	cmd   *cobra.Command
	given bool
}

func yesFlag(cmd *cobra.Command) *consent {
	c := &consent{cmd: cmd}
	cmd.Flags().BoolVarP(&c.given, "yes", "y", false, "do not ask first; with no answer it changes nothing")
	return c
}

// ask returns nil on --yes, or on a yes from standard input, whatever that is.
func (c *consent) ask(ctx context.Context, question string) error {
	if c.given {
		return nil
	}
	fmt.Fprint(c.cmd.ErrOrStderr(), escapeControls(question), " [y/N] ")
	// A read cannot be cancelled, so after Ctrl-C it ends with the process.
	answered := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.cmd.InOrStdin()).ReadString('\n') // no answer is a no
		answered <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return errInterrupted
	case answer := <-answered:
		if answer == "" && !isTerminal(os.Stdin) {
			say(c.cmd, "")
			return errors.New("nothing was done, since no answer came (pass --yes)")
		}
		if answer != "y" && answer != "yes" {
			return errors.New("nothing was done, since the answer was not yes")
		}
		return nil
	}
}

// askForYes has a command ask before anything is dialled, so that no timeout runs
// meanwhile. The question has a %s for the argument.
func askForYes(cmd *cobra.Command, question string) *cobra.Command {
	yes, run := yesFlag(cmd), cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := yes.ask(cmd.Context(), fmt.Sprintf(question, args[0])); err != nil {
			return err
		}
		return run(cmd, args)
	}
	return cmd
}
