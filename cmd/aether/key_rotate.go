package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/keyring"
)

func newKeyRotateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate",
		Short: "Give a running mesh a new key, with no downtime",
		Long: `List the nodes, ask, and give the running mesh a new key. Every node accepts it, then
uses it, and then drops the old one. Clients stay connected, and their connection
strings stay valid. Old join secrets do not. If it stops halfway the mesh works on:
run it again.

It changes nothing while a node is out of reach or cannot save a key. With --force
such a node is shut out until it is given a fresh join secret or key file.

After a leak use --new-identity, since whoever has the old key can otherwise still
pose as the mesh to its clients. Every connection string must then be reissued.`,
		Example: `  aether key rotate
  aether key rotate --mesh-key-file mesh.key --server 10.0.0.1:8000 --yes`,
		Args: arguments(),
	}
	force := cmd.Flags().Bool("force", false, "leave behind the nodes that are out of reach")
	newIdentity := cmd.Flags().Bool("new-identity", false, "also change the pin and the certificate authority")
	yes := yesFlag(cmd)
	accessFlags(cmd)
	orchestratorURLFlag(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		ring, err := in.access.ring()
		if err != nil {
			return err
		}
		if err := keyring.CanSave(in.access.keyFile); err != nil {
			return fmt.Errorf("the new key could not be saved in %s: %w", in.access.keyFile, err)
		}
		operator, err := in.access.operator(ctx)
		if err != nil {
			return err
		}
		if err := survey(ctx, in, operator, *force); err != nil {
			return orInterrupted(ctx, err)
		}
		next, question := ring[0].Successor(), "Give these nodes a new key?"
		if *newIdentity {
			next, question = keyring.New(), "Give these nodes a new key, and void every connection string?"
		}
		if err := yes.ask(ctx, question); err != nil {
			return err
		}
		err = operator.Rotate(ctx, next, *force, func(step string, nodes int) { say(cmd, "%d of the nodes %s the key %s", nodes, step, next.ID()) })
		if err != nil {
			return fmt.Errorf("%w (run 'aether key rotate' again to finish)", orInterrupted(ctx, err))
		}
		say(cmd, "The key is rotated, and %s has it. Earlier join secrets and copies of the key are void.", operator.File)
		if *newIdentity {
			say(cmd, "The pin is now %s. Tokens stay valid: put that pin in each connection string, and hand out 'aether key ca' again.", next.Pin())
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), next.ID())
		return err
	})
	return cmd
}

// operator starts from every node that the command knows of.
func (a *access) operator(ctx context.Context) (o keyring.Operator, err error) {
	o = keyring.Operator{File: a.keyFile, Seeds: slices.Concat(a.credentials.Servers, addressesOf(a.orchestrators), a.in.cfg.Join)}
	o.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, a.patience())
		defer cancel()
		return a.dialPlain(ctx, addr)
	}
	if len(o.Seeds) == 0 {
		o.Seeds, err = a.brokers(ctx)
	}
	if err == nil && a.tailnet.Enabled { // where nodes name each other by their addresses on it
		err = a.join(ctx)
	}
	return o, err
}

// survey lists the nodes, and fails if a rotation should not begin.
func survey(ctx context.Context, in invocation, operator keyring.Operator, force bool) error {
	reports, err := operator.Survey(ctx)
	if err != nil {
		return err
	}
	obstacles := escapeLines(keyring.Obstacles(reports))
	answered := slices.DeleteFunc(reports, func(r keyring.Report) bool { return r.Problem != "" })
	if len(answered) == 0 {
		return fmt.Errorf("no node accepts the key in %s:%s\n%s", operator.File, obstacles, in.access.remedy("Name a running broker with --server HOST:PORT."))
	}
	t := newTable(in.cmd.ErrOrStderr(), "NODE", "ADDRESS", "KEYS")
	for _, r := range answered {
		t.row(r.Role, r.Address, strings.Join(r.Keys, ","))
	}
	if err := t.Flush(); err != nil || obstacles == "" {
		return err
	}
	if !force {
		return fmt.Errorf("nothing was changed, since a new key would shut nodes out:%s\nBring them back or remove them, or pass --force to leave them behind", obstacles)
	}
	say(in.cmd, "warning: these are left behind:%s", obstacles)
	return nil
}

// escapeLines puts each text on an indented line of its own.
func escapeLines(texts []string) (lines string) {
	for _, text := range texts {
		lines += "\n  " + escapeControls(text)
	}
	return lines
}
