package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
)

func newMemberCommand() *cobra.Command {
	return newParentCommand("member", "List the roster of brokers, check on one, or take one off it",
		newMemberListCommand(), newMemberRemoveCommand(), newMemberSafeToStopCommand(), newMemberWaitCommand())
}

func newMemberListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List every broker on the roster, running or not",
		Long: `List every broker on the roster, running or not. Its state is self, linked,
unlinked (alive, but with no link to the broker that answers) or down.`,
		Example: "  aether member list",
		Args:    arguments(),
	}
	accessFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = adminTool(func(_ context.Context, _ invocation, _ *admin.Client, status admin.Status) error {
		if *asJSON {
			return printJSONList(cmd.OutOrStdout(), byBrokerID(status.Members))
		}
		defer sayMemberTrouble(cmd, status.Members)
		return printMembers(cmd.OutOrStdout(), status.Members)
	})
	return cmd
}

func newMemberRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove MEMBER",
		Short: "Take a broker off the roster for ever",
		Long: `Take a broker off the roster for ever. MEMBER is its broker id, its address,
its host or its incarnation. One that fits two members is refused.

If it is running, or comes back, it moves its clients away, waits until others
hold all that it holds, and exits. Its data directory is left as it is, but
cannot join again.`,
		Example: `  aether member remove 3
  aether member remove 127.0.0.1:8020 --yes`,
		Args: arguments("MEMBER"),
	}
	yes := yesFlag(cmd)
	cmd.RunE = adminTool(func(ctx context.Context, in invocation, broker *admin.Client, status admin.Status) error {
		m, err := findMember(status.Members, in.args[0])
		if err == nil {
			err = yes.ask(ctx, fmt.Sprintf("Remove %s for ever?", describeMember(m)))
		}
		if err != nil {
			return err
		}
		if err := broker.RemoveMember(ctx, m.Incarnation); err != nil {
			return err
		}
		say(in.cmd, "removed %s", describeMember(m))
		return nil
	})
	accessFlags(cmd)
	return cmd
}

// findMember never guesses. A replacement has the id, and often the address, of
// the broker that it replaced, and a removal cannot be undone.
func findMember(members []admin.Member, name string) (admin.Member, error) {
	var found []admin.Member
	for _, m := range members {
		if name == m.Incarnation || strings.TrimPrefix(name, "broker-") == strconv.Itoa(m.BrokerID) || name == m.HostID || name == m.Address || slices.Contains(m.Addresses, name) {
			found = append(found, m)
		}
	}
	switch len(found) {
	case 0:
		return admin.Member{}, fmt.Errorf("unknown broker id, address, host or incarnation %q: the roster has%s", name, describeMembers(members))
	case 1:
		return found[0], nil
	}
	return admin.Member{}, fmt.Errorf("%q names %d members, so give the incarnation of the one that you mean:%s", name, len(found), describeMembers(found))
}

func describeMember(m admin.Member) string {
	return fmt.Sprintf("broker %d at %s (incarnation %s)", m.BrokerID, m.Address, m.Incarnation)
}

func describeMembers(members []admin.Member) string {
	var text strings.Builder
	for _, m := range byBrokerID(members) {
		fmt.Fprintf(&text, "\n  %s, %s", describeMember(m), memberState(m))
	}
	return text.String()
}

func printMembers(w io.Writer, members []admin.Member) error {
	t := newTable(w, "ID", "ADDRESS", "STATE", "HOST", "STORAGE", "INCARNATION")
	for _, m := range byBrokerID(members) {
		t.row(m.BrokerID, m.Address, memberState(m), m.HostID, m.Storage, m.Incarnation)
	}
	return t.Flush()
}

// sayMemberTrouble gives what is too long for the table.
func sayMemberTrouble(cmd *cobra.Command, members []admin.Member) {
	for _, m := range byBrokerID(members) {
		if trouble := memberTrouble(m); trouble != "" {
			say(cmd, "warning: %s", escapeControls(fmt.Sprintf("%s on %s %s", brokerName(m.BrokerID), m.HostID, trouble)))
		}
	}
}

func memberTrouble(m admin.Member) string {
	switch {
	case m.Self: // whose health says more
	case m.DiskFault:
		return "has a disk fault, and takes no copies"
	case m.Flapping:
		return fmt.Sprintf("has a link that keeps breaking (%d times so far; last: %s)", m.LinkBreaks, m.LinkProblem)
	case m.LinkProblem != "":
		return "is not in reach: " + m.LinkProblem
	}
	return ""
}

func memberState(m admin.Member) string {
	switch {
	case m.Self:
		return "self"
	case m.Linked:
		return "linked"
	case m.Alive:
		return "unlinked"
	}
	return "down"
}

func byBrokerID(members []admin.Member) []admin.Member {
	return slices.SortedStableFunc(slices.Values(members), func(a, b admin.Member) int { return cmp.Compare(a.BrokerID, b.BrokerID) })
}
