package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/orchestrator/api"
)

const progressInterval = 200 * time.Millisecond

func newMeshHostCommand() *cobra.Command {
	return newParentCommand("host", "Drain a host, put it back in service, or forget it",
		newHostDrainCommand(), newHostUndrainCommand(), newHostRemoveCommand())
}

// hostCommand completes a command that acts on the host at an API path, and then
// says that it is done.
func hostCommand(cmd *cobra.Command, done string, act func(ctx context.Context, o *remote, name, path string) (api.HostAnswer, error)) *cobra.Command {
	cmd.Args = arguments("NAME")
	asJSON := jsonFlag(cmd)
	return meshTool(cmd, checkName("those that 'aether mesh hosts' shows"), func(ctx context.Context, in invocation, o *remote) error {
		answer, err := act(ctx, o, in.args[0], "/api/hosts/"+url.PathEscape(in.args[0]))
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), answer.Host)
		}
		say(cmd, "%s %s", escapeControls(answer.Host.Name), done)
		return nil
	})
}

func newHostDrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Move every component off a host, and keep it empty",
		Long: `Move every component off a host, and wait until it is empty. Brokers go one at a
time, and each hands over only once its successor has caught up. The host then
takes nothing until it is undrained. To move only one broker's clients, use
'aether mesh drain'.`,
		Example: "  aether mesh host drain second",
	}
	return hostCommand(cmd, "is drained: it is empty, and takes nothing until it is undrained", func(ctx context.Context, o *remote, name, path string) (api.HostAnswer, error) {
		defer narrate(ctx, cmd, o, func(v api.Overview) string { return drainProgress(v.Hosts, name) })()
		return order[api.HostAnswer](ctx, o, http.MethodPost, path+"/drain", nil)
	})
}

func drainProgress(all api.Hosts, name string) string {
	at := slices.IndexFunc(all.Hosts, func(h api.Host) bool { return h.Name == name && h.Status == api.HostDraining })
	if at < 0 {
		return ""
	}
	h := all.Hosts[at]
	return fmt.Sprintf("%d left: %s", len(h.Components)+len(h.Extras), h.Detail)
}

func newHostUndrainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "undrain NAME",
		Short:   "Let a drained host take components again",
		Example: "  aether mesh host undrain second",
	}
	return hostCommand(cmd, "is no longer drained", func(ctx context.Context, o *remote, _, path string) (api.HostAnswer, error) {
		return order[api.HostAnswer](ctx, o, http.MethodPost, path+"/undrain", nil)
	})
}

func newHostRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Forget a host that is gone for good",
		Long: `Forget a host whose agent has stopped. Whatever was on it is replaced elsewhere.
If its agent does come back, it is a host again.`,
		Example: "  aether mesh host remove second --yes",
	}
	yes := yesFlag(cmd)
	return hostCommand(cmd, "is removed", func(ctx context.Context, o *remote, name, path string) (api.HostAnswer, error) {
		if err := yes.ask(ctx, fmt.Sprintf("Forget %s, and replace whatever was on it?", name)); err != nil {
			return api.HostAnswer{}, err
		}
		return order[api.HostAnswer](ctx, o, http.MethodDelete, path, nil)
	})
}

func newMeshMoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "move NAME",
		Short: "Move a component to another host",
		Long: `Move a component to a host, or to one with a label, and wait until it runs there.
A broker hands over only once its successor has caught up.

The component then belongs there, and goes back after a failure. --anywhere
undoes that, and leaves it where it is.`,
		Example: `  aether mesh move broker-2 --to second
  aether mesh move broker-2 --to disk=ssd
  aether mesh move broker-2 --anywhere`,
		Args: arguments("NAME"),
	}
	to := cmd.Flags().String("to", "", "`host` to move it to, by name or as key=value")
	anywhere := cmd.Flags().Bool("anywhere", false, "let the orchestrator place it again")
	asJSON := jsonFlag(cmd)
	return meshTool(cmd, func(args []string) error {
		if (*to != "") == *anywhere {
			return usagef("say where it is to go, with one of --to HOST, --to key=value and --anywhere")
		}
		return checkName("broker-1")(args)
	}, func(ctx context.Context, in invocation, o *remote) error {
		stop := narrate(ctx, cmd, o, func(v api.Overview) string { return moveProgress(v, in.args[0]) })
		answer, err := order[api.ComponentAnswer](ctx, o, http.MethodPost, componentPath(in.args[0])+"/move", map[string]any{"on": *to})
		stop()
		switch c := answer.Component; {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), c)
		case *anywhere:
			say(cmd, "%s", escapeControls(fmt.Sprintf("%s is on %s, and may be placed anywhere", c.Hostname, cmp.Or(c.HostID, "no host"))))
		default:
			say(cmd, "%s", escapeControls(fmt.Sprintf("%s is on %s", c.Hostname, c.HostID)))
		}
		return nil
	})
}

func moveProgress(v api.Overview, name string) string {
	for _, c := range v.Components() {
		if c.Hostname == name && c.Status == api.Starting {
			return fmt.Sprintf("%s is %s on %s", name, c.Condition, c.HostID)
		}
	}
	for _, h := range v.Hosts.Hosts {
		if slices.Contains(h.Extras, name) {
			return fmt.Sprintf("the previous %s on %s is handing over", name, h.Name)
		}
	}
	return ""
}

// narrate shows what describe makes of the mesh, unless that is nothing, until
// stop is called.
func narrate(ctx context.Context, cmd *cobra.Command, o *remote, describe func(api.Overview) string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var polling sync.WaitGroup
	polling.Go(func() {
		line := newWaitLine(cmd.ErrOrStderr())
		defer line.finish()
		for pause(ctx, progressInterval) {
			// The action itself reports an orchestrator that is lost.
			v, err := getOnce[api.Overview](ctx, o, "/api/overview")
			if text := describe(v); err == nil && text != "" {
				line.show(text)
			}
		}
	})
	return func() {
		cancel()
		polling.Wait()
	}
}
