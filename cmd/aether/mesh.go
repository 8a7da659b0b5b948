package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/agent"
)

func newMeshCommand() *cobra.Command {
	cmd := newParentCommand("mesh", "Watch, change and break the mesh of a demo or an orchestrator",
		newMeshListCommand(), newMeshAddCommand(), newMeshRemoveCommand(), newMeshSeedCommand(),
		newMeshKillCommand(), newMeshFreezeCommand(), newMeshHangCommand(), newMeshThawCommand(),
		newMeshDrainCommand(), newMeshUndrainCommand(), newMeshHostsCommand(), newMeshHostCommand(), newMeshMoveCommand(),
		newMeshRecoveriesCommand(), newMeshSubjectsCommand(), newMeshEventsCommand(), newMeshLogsCommand(), newMeshWaitCommand(),
	)
	cmd.Long = `Watch, change and break the mesh of a demo or an orchestrator, through its API.
Given several orchestrators, it uses the first to answer that knows of a leader.
BROKER is an id or a name: 2 or broker-2.

What deletes data asks first on a terminal, and in a script goes ahead. Ctrl-C ends
only the wait: the orchestrator finishes what it has accepted. Control characters
in subjects, payloads, names and logs are printed as escapes.`
	return cmd
}

// meshTool makes cmd a tool that is handed an orchestrator which has answered.
// check, unless nil, reads the command line first, so that a mistake is named
// before anything is dialled.
func meshTool(cmd *cobra.Command, check func(args []string) error, act func(context.Context, invocation, *remote) error) *cobra.Command {
	orchestratorURLFlag(cmd)
	accessFlags(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		if check != nil {
			if err := check(in.args); err != nil {
				return err
			}
		}
		o, err := in.access.reachOrchestrator(ctx)
		if err != nil {
			return err
		}
		defer o.http.CloseIdleConnections()
		return act(ctx, in, o)
	})
	return cmd
}

func orchestratorURLFlag(cmd *cobra.Command) {
	keyFlag(cmd, "orchestrator-url", "orchestrator_url", "orchestrators, as `url,...`, of which the first that answers is used (default $AETHER_ORCHESTRATOR_URL, those that a broker knows, or "+defaultOrchestratorURL+")")
}

// parseID refuses 0, which the API would take for "any".
func parseID(text string) (id int, ok bool) {
	n, err := strconv.ParseUint(text, 10, 16)
	return int(n), err == nil && n > 0
}

// parseBroker reads 2 or broker-2.
func parseBroker(text string) (int, error) {
	id, ok := parseID(strings.TrimPrefix(text, "broker-"))
	if !ok {
		return 0, usagef("%q names no broker: write its id or its name, such as 2 or broker-2", text)
	}
	return id, nil
}

// checkName refuses what would vanish from a route's path.
func checkName(example string) func(args []string) error {
	return func(args []string) error {
		if strings.Trim(args[0], "./") == "" {
			return usagef("%q is no name: write one such as %s", args[0], example)
		}
		return nil
	}
}

func brokerName(id int) string { return agent.Name{Kind: agent.Broker, ID: id}.String() }
