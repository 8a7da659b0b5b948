package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
)

func newDurableCommand() *cobra.Command {
	return newParentCommand("durable", "List or remove durable subscriptions",
		newDurableListCommand(), newDurableRemoveCommand())
}

func newDurableListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List durable subscriptions, and how far behind each is",
		Example: "  aether durable list",
		Args:    arguments(),
	}
	accessFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = adminTool(func(ctx context.Context, _ invocation, broker *admin.Client, _ admin.Status) error {
		durables, err := broker.Durables(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(cmd.OutOrStdout(), durables)
		}
		t := newTable(cmd.OutOrStdout(), "NAME", "FILTER", "RANGE", "LAG")
		for _, d := range durables {
			t.row(d.Name, d.Filter, fmt.Sprintf("%d-%d", d.Low, d.High), d.Lag)
		}
		return t.Flush()
	})
	return cmd
}

func newDurableRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove NAME",
		Short:   "Forget a durable subscription's place, and keep the messages",
		Example: "  aether durable remove billing",
		Args:    arguments("NAME"),
	}
	accessFlags(cmd)
	cmd.RunE = adminTool(func(ctx context.Context, in invocation, broker *admin.Client, _ admin.Status) error {
		if err := broker.RemoveDurable(ctx, in.args[0]); err != nil {
			return err
		}
		say(in.cmd, "removed the durable subscription %s", in.args[0])
		return nil
	})
	return askForYes(cmd, "Forget where the durable subscription %s has got to, and dismiss any workers of that queue group?")
}
