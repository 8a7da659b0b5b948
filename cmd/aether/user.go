package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// maxListedBrokers keeps a connection string short. A client learns the rest.
const maxListedBrokers = 5

func newUserCommand() *cobra.Command {
	return newParentCommand("user", "Add, list or remove those who may log in",
		newUserAddCommand(), newUserListCommand(), newUserRemoveCommand())
}

func newUserAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a user, and print its connection string",
		Long: `Add a user, and print its connection string. Only a hash of the token is kept, so
it cannot be shown again: --replace makes a new one and ends the old. The string
names up to five live brokers, and a client learns the rest.

A client may publish and subscribe. A viewer may also read the status, the metrics
and the console. An admin may do everything.

A client that is given neither --publish nor --subscribe may use every subject.
Otherwise a client or a viewer may use only those that are listed. They are
subjects for MQTT clients too: 'home.>' stands for all beneath home/.

An MQTT or NATS client takes only the token, as its password: see --token-only.`,
		Example: `  aether user add sensor --publish 'sensors.>'
  aether user add billing --subscribe 'orders.>' --deny-subscribe 'orders.private.>' > billing.token
  aether user add prometheus --role viewer --token-only
  aether user add admin --role admin --replace`,
		Args: arguments("NAME"),
	}
	var user admin.User
	flags := cmd.Flags()
	flags.StringVar((*string)(&user.Role), "role", string(admin.RoleClient), "`role`: client, viewer or admin")
	flags.StringSliceVar(&user.Publish, "publish", nil, "subjects that it may publish to, as `filter,...`")
	flags.StringSliceVar(&user.Subscribe, "subscribe", nil, "subjects that it may read, as `filter,...`")
	flags.StringSliceVar(&user.DenyPublish, "deny-publish", nil, "exceptions to --publish, as `filter,...`")
	flags.StringSliceVar(&user.DenySubscribe, "deny-subscribe", nil, "exceptions to --subscribe, as `filter,...`")
	replace := flags.Bool("replace", false, "end the token of any user with this name; its durable subscriptions pass on")
	tokenOnly := flags.Bool("token-only", false, "print only the token")
	asJSON := jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("token-only", "json")
	accessFlags(cmd)
	add := adminTool(func(ctx context.Context, in invocation, broker *admin.Client, status admin.Status) error {
		add := broker.AddUser
		if *replace {
			add = broker.ReplaceUser
		}
		added, err := add(ctx, user)
		if err != nil {
			return err
		}
		text := client.Options{Servers: liveAddresses(status.Members), Token: added.Token, Pin: added.Pin}.ConnectionString()
		say(cmd, "added %s. Its token is shown only this once.", describeUser(added.User))
		if added.Pin == "" {
			say(cmd, "warning: this mesh has no key, so it lets everybody in as an admin, with or without a token (see 'aether key new')")
		}
		switch {
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), struct {
				admin.AddedUser
				ConnectionString string `json:"connection_string"`
			}{added, text})
		case *tokenOnly:
			text = added.Token
		}
		_, err = fmt.Fprintln(in.cmd.OutOrStdout(), text)
		return err
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		user.Name, user.Role = args[0], admin.Role(strings.ToLower(string(user.Role)))
		if !slices.Contains([]admin.Role{admin.RoleClient, admin.RoleViewer, admin.RoleAdmin}, user.Role) {
			return usagef("--role is %q: choose client, viewer or admin", user.Role)
		}
		for _, filters := range [][]string{user.Publish, user.Subscribe, user.DenyPublish, user.DenySubscribe} {
			for i := range filters {
				filters[i] = strings.TrimSpace(filters[i])
			}
			warnOfTopics(cmd, filters...)
		}
		// An empty list, as from an unset variable, must not open every subject.
		if user.Role == admin.RoleClient && !flags.Changed("publish") && !flags.Changed("subscribe") {
			user.Publish, user.Subscribe = []string{">"}, []string{">"}
		}
		return add(cmd, args)
	}
	return cmd
}

// liveAddresses has each broker's best address, and then the first of its others:
// that of its LAN, if the best is on a tailnet.
func liveAddresses(members []admin.Member) []string {
	live := slices.DeleteFunc(byBrokerID(members), func(m admin.Member) bool { return !m.Linked })
	var best, others []string
	for _, m := range live[:min(len(live), maxListedBrokers)] {
		best = append(best, m.Address)
		if i := slices.IndexFunc(m.Addresses, func(addr string) bool { return addr != m.Address }); i >= 0 {
			others = append(others, m.Addresses[i])
		}
	}
	return append(best, others...)
}

func describeUser(u admin.User) string {
	publish, subscribe := describeSubjects(u.Role, u.Publish, u.DenyPublish), describeSubjects(u.Role, u.Subscribe, u.DenySubscribe)
	return escapeControls(fmt.Sprintf("the %s %s, who may publish to %s and subscribe to %s", u.Role, u.Name, publish, subscribe))
}

func describeSubjects(role admin.Role, allowed, denied []string) string {
	text := strings.Join(allowed, ",")
	switch {
	case role == admin.RoleAdmin || slices.Contains(allowed, ">"):
		text = "every subject"
	case len(allowed) == 0:
		return "nothing"
	}
	if len(denied) > 0 {
		text += " but " + strings.Join(denied, ",")
	}
	return text
}

func newUserListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the users, with their roles and subjects",
		Example: "  aether user list",
		Args:    arguments(),
	}
	accessFlags(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = adminTool(func(ctx context.Context, _ invocation, broker *admin.Client, _ admin.Status) error {
		users, err := broker.Users(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSONList(cmd.OutOrStdout(), users)
		}
		t := newTable(cmd.OutOrStdout(), "NAME", "ROLE", "PUBLISH", "SUBSCRIBE", "ADDED")
		for _, u := range users {
			t.row(u.Name, u.Role, describeSubjects(u.Role, u.Publish, u.DenyPublish), describeSubjects(u.Role, u.Subscribe, u.DenySubscribe), formatMoment(u.CreatedAt))
		}
		return t.Flush()
	})
	return cmd
}

func newUserRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "End a user's token for ever, and cut its connections",
		Long: `End a user's token for ever, and cut its connections. It names the brokers that are
out of reach, which hear of it when they are back.`,
		Example: "  aether user remove sensor",
		Args:    cobra.MatchAll(arguments("NAME"), func(_ *cobra.Command, args []string) error { return checkName("sensor")(args) }),
		RunE: adminTool(func(ctx context.Context, in invocation, broker *admin.Client, status admin.Status) error {
			if err := broker.RemoveUser(ctx, in.args[0]); err != nil {
				return err
			}
			say(in.cmd, "removed the user %s", in.args[0])
			if away := slices.DeleteFunc(status.Members, func(m admin.Member) bool { return m.Linked }); len(away) > 0 {
				say(in.cmd, "warning: these are out of reach, and accept its token until they are back in touch:%s", describeMembers(away))
			}
			return nil
		}),
	}
	accessFlags(cmd)
	return cmd
}
