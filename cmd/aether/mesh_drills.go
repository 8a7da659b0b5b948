package main

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/orchestrator/api"
)

type killFlags struct {
	wipe, pathB, wait bool
	yes               *consent
	asJSON            *bool
	// id is 0 for a broker at random.
	id int
}

func newMeshKillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kill [BROKER]",
		Short: "Kill a broker as kill -9 would, and let the mesh heal",
		Long: `Kill a broker as kill -9 would, and print its name once its death is noticed.
BROKER is an id or a name. Without one, a running broker is picked at random,
but never the last.

With --wait, print the recovery's timeline instead, once the broker is back. It
then exits 1 if the recovery failed.`,
		Example: `  aether mesh kill --wait
  aether mesh kill broker-2 --wipe --wait     # it refills from its peers
  aether mesh kill 2 --path-b --wait          # its subscribers move elsewhere`,
		Args: arguments("[BROKER]"),
	}
	f := &killFlags{yes: yesFlag(cmd), asJSON: jsonFlag(cmd)}
	cmd.Flags().BoolVar(&f.wipe, "wipe", false, "delete its data too")
	cmd.Flags().BoolVar(&f.pathB, "path-b", false, "ignore its snapshots, so that the recovery takes Path B (its subscribers move to other brokers)")
	cmd.Flags().BoolVar(&f.wait, "wait", false, "follow the recovery to its end, and print its timeline")
	return meshTool(cmd, func(args []string) (err error) {
		if len(args) > 0 {
			f.id, err = parseBroker(args[0])
		}
		return err
	}, f.run)
}

func (f *killFlags) run(ctx context.Context, in invocation, o *remote) error {
	if f.wipe {
		victim := "a broker at random"
		if f.id != 0 {
			victim = brokerName(f.id)
		}
		if err := f.yes.ask(ctx, fmt.Sprintf("Kill %s and delete its data?", victim)); err != nil {
			return err
		}
	}
	id, err := f.kill(ctx, o)
	if err != nil {
		return err
	}
	out := in.cmd.OutOrStdout()
	if !f.wait && !*f.asJSON {
		_, err = fmt.Fprintln(out, brokerName(id))
		return err
	}
	r, err := latestDrill(ctx, o, id)
	if err == nil && f.wait {
		say(in.cmd, "killed %s, and following recovery %d", brokerName(id), r.ID)
		r, err = followRecovery(ctx, in.cmd, o, r)
	}
	if err != nil {
		return err
	}
	if *f.asJSON {
		err = printJSON(out, r)
	} else {
		err = printRecovery(out, r)
	}
	if f.wait && r.Reason != nil {
		return fmt.Errorf("the recovery of %s failed: %s", brokerName(id), escapeControls(*r.Reason))
	}
	return err
}

func (f *killFlags) kill(ctx context.Context, o *remote) (id int, err error) {
	body := map[string]any{"wipe": f.wipe, "path_b": f.pathB}
	if f.id != 0 {
		_, err = order[api.ComponentAnswer](ctx, o, http.MethodPost, fmt.Sprintf("/api/brokers/%d/kill", f.id), body)
		return f.id, err
	}
	answer, err := order[struct {
		Target int `json:"chaos_target"`
	}](ctx, o, http.MethodPost, "/api/chaos", body)
	return answer.Target, err
}

func newMeshFreezeCommand() *cobra.Command {
	return drillCommand("freeze", "Stop a broker as SIGSTOP would, and keep it so until it is thawed", sayCondition)
}

func newMeshHangCommand() *cobra.Command {
	return drillCommand("hang", "Stop a broker as SIGSTOP would, and let it be found dead and replaced",
		func(cmd *cobra.Command, c api.Component) {
			say(cmd, "%s hangs: 'aether mesh recoveries' shows it once it is found dead", brokerName(c.ID))
		})
}

func newMeshThawCommand() *cobra.Command {
	return drillCommand("thaw", "Let a frozen broker go on, and wait until it answers", sayCondition)
}

func newMeshDrainCommand() *cobra.Command {
	cmd := drillCommand("drain", "Move a broker's clients away, and wait until it is safe to stop", sayCondition)
	cmd.Long = `Move a broker's clients away, and wait until others hold all that it has. It stays
on its host, and runs on. To empty a host, use 'aether mesh host drain'.`
	return cmd
}

func newMeshUndrainCommand() *cobra.Command {
	return drillCommand("undrain", "Have a drained broker take clients again", sayCondition)
}

// drillCommand makes the command for a route that takes only a broker.
func drillCommand(verb, short string, report func(*cobra.Command, api.Component)) *cobra.Command {
	cmd := &cobra.Command{
		Use:     verb + " BROKER",
		Short:   short,
		Example: fmt.Sprintf("  aether mesh %[1]s 2\n  aether mesh %[1]s broker-2", verb),
		Args:    arguments("BROKER"),
	}
	asJSON := jsonFlag(cmd)
	var id int
	return meshTool(cmd, func(args []string) (err error) {
		id, err = parseBroker(args[0])
		return err
	}, func(ctx context.Context, _ invocation, o *remote) error {
		stop := narrate(ctx, cmd, o, func(v api.Overview) string { return drillProgress(v, id) })
		answer, err := order[api.ComponentAnswer](ctx, o, http.MethodPost, fmt.Sprintf("/api/brokers/%d/%s", id, verb), nil)
		switch stop(); {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), answer.Component)
		}
		report(cmd, answer.Component)
		return nil
	})
}

// drillProgress says what a drain or a thaw waits for.
func drillProgress(v api.Overview, id int) string {
	for _, b := range v.Brokers {
		if b.ID == id && (b.Condition == api.Draining || b.Condition == api.CatchingUp) {
			return describeCondition(b.Component)
		}
	}
	return ""
}
