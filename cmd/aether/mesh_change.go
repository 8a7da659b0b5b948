package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/agent"
	"github.com/aether/aether/internal/orchestrator/api"
)

func newMeshAddCommand() *cobra.Command {
	broker := &cobra.Command{
		Short: "Start another broker, and wait until it has caught up",
		Example: `  aether mesh add broker
  aether mesh add broker --id 7 --on disk=ssd`,
	}
	cmd := newParentCommand("add", "Start a broker, a publisher or a subscriber",
		addCommand(broker, agent.Broker, map[string]any{}), newMeshAddPublisherCommand(), newMeshAddSubscriberCommand())
	cmd.Long = `Start a broker, a publisher or a subscriber, and print its name once it runs.`
	return cmd
}

func newMeshAddPublisherCommand() *cobra.Command {
	cmd := &cobra.Command{
		Short: "Start a publisher of random bytes",
		Example: `  aether mesh add publisher
  aether mesh add publisher --interval 10ms --brokers 2,3`,
	}
	body := map[string]any{}
	cmd.Flags().Func("interval", "`time` between messages (default 1s)", func(text string) error {
		var interval durationValue
		err := interval.Set(text)
		body["interval"] = time.Duration(interval).Seconds()
		return err
	})
	var brokerIDs []int
	cmd.Flags().Func("brokers", "brokers to try first, as `broker,...` (default all)", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			id, err := parseBroker(strings.TrimSpace(name))
			if err != nil {
				return err
			}
			brokerIDs = append(brokerIDs, id)
		}
		body["broker_ids"] = brokerIDs
		return nil
	})
	return addCommand(cmd, agent.Publisher, body)
}

func newMeshAddSubscriberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Short: "Start a subscriber that counts the publishers' bytes",
		Example: `  aether mesh add subscriber
  aether mesh add subscriber --broker broker-1 --range 0-127`,
	}
	body := map[string]any{}
	cmd.Flags().Func("broker", "`broker` to assign it to (default the one with the fewest subscribers)", func(text string) (err error) {
		body["broker_id"], err = parseBroker(text)
		return err
	})
	cmd.Flags().Func("range", "take only payloads whose first byte is in `low-high` (default 0-255)", func(text string) error {
		r, err := parseRange(text)
		if err == nil {
			body["range_low"], body["range_high"] = r.Low, r.High
		}
		return err
	})
	return addCommand(cmd, agent.Subscriber, body)
}

// addCommand completes a command whose own flags fill in the request's body.
func addCommand(cmd *cobra.Command, kind agent.Kind, body map[string]any) *cobra.Command {
	cmd.Use, cmd.Args = string(kind), arguments()
	id := cmd.Flags().Uint16("id", 0, "`number` to give it (default the lowest free one)")
	on := cmd.Flags().String("on", "", "`host` to run it on, by name or as key=value (default the one with the fewest of its kind)")
	asJSON := jsonFlag(cmd)
	return meshTool(cmd, nil, func(ctx context.Context, in invocation, o *remote) error {
		body[string(kind)+"_id"], body["on"] = *id, *on
		added, err := order[api.ComponentAnswer](ctx, o, http.MethodPost, "/api/"+string(kind)+"s", body)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), added.Component)
		}
		return printAdded(in.cmd, added.Component)
	})
}

// printAdded gives a script the bare names, and a person the rest.
func printAdded(cmd *cobra.Command, added ...api.Component) error {
	for _, c := range added {
		if _, err := fmt.Fprintln(cmd.OutOrStdout(), escapeControls(c.Hostname)); err != nil {
			return err
		}
		if c.Status != api.Running {
			sayCondition(cmd, c)
		}
	}
	return nil
}

func sayCondition(cmd *cobra.Command, c api.Component) {
	say(cmd, "%s", escapeControls(describeCondition(c)))
}

func describeCondition(c api.Component) string {
	return strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Hostname, c.Condition, c.Detail), ": ")
}

func newMeshRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Stop a broker, a publisher or a subscriber for good",
		Long: `Stop a component for good, and wait until it is gone.

A broker's subscribers are reassigned and it is drained. Then its data is deleted,
or moved under removed/ if it could not be drained.`,
		Example: `  aether mesh remove publisher-2
  aether mesh remove broker-3 --yes`,
		Args: arguments("NAME"),
	}
	yes, asJSON := yesFlag(cmd), jsonFlag(cmd)
	var name agent.Name
	return meshTool(cmd, func(args []string) (err error) {
		name, err = parseRemovable(args[0])
		return err
	}, func(ctx context.Context, _ invocation, o *remote) error {
		if name.Kind == agent.Broker {
			if err := yes.ask(ctx, fmt.Sprintf("Drain %s, stop it for good and delete its data?", name)); err != nil {
				return err
			}
		}
		answer, err := order[api.ComponentAnswer](ctx, o, http.MethodDelete, fmt.Sprintf("/api/%ss/%d", name.Kind, name.ID), nil)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), answer.Component)
		}
		say(cmd, "%s", escapeControls(strings.TrimSuffix(fmt.Sprintf("removed %s: %s", name, answer.Component.Detail), ": ")))
		return nil
	})
}

func parseRemovable(text string) (agent.Name, error) {
	kind, number, _ := strings.Cut(text, "-")
	id, ok := parseID(number)
	if !ok || !slices.Contains([]agent.Kind{agent.Broker, agent.Publisher, agent.Subscriber}, agent.Kind(kind)) {
		return agent.Name{}, usagef("%q names no broker, publisher or subscriber: write a name such as broker-2, as 'aether mesh list' shows them", text)
	}
	return agent.Name{Kind: agent.Kind(kind), ID: id}, nil
}
