package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
)

const whichMember = `MEMBER is a broker id, an address, a host's name or an incarnation. Without it, the
first address of --server is meant, and no other.`

func newMemberSafeToStopCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "safe-to-stop [MEMBER]",
		Short: "Check that a broker can stop with no harm to the mesh",
		Long: `Exit 0 if other brokers have this one's messages, can take its clients, and are enough
to ack without it. Otherwise say why not, and exit 1. It changes nothing and reserves
nothing, so check and stop one broker at a time.

` + whichMember,
		Example: `  aether member safe-to-stop 2 --timeout 1m && systemctl restart aether-broker`,
		Args:    arguments("[MEMBER]"),
	}
	var timeout time.Duration
	durationFlag(cmd, &timeout, "timeout", 0, "`time` to wait for it to become safe, or 0 to ask once")
	accessFlags(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		return keepTrying(ctx, cmd, timeout, func(ctx context.Context) error {
			broker, status, err := reachMember(ctx, in)
			if err != nil {
				return err
			}
			check, err := broker.CheckStop(ctx)
			switch {
			case err != nil:
				return err
			case !check.Safe:
				return fmt.Errorf("%s is not safe to stop: %s", describeBroker(status), escapeControls(check.Detail))
			}
			say(cmd, "%s is safe to stop", describeBroker(status))
			return nil
		})
	})
	return cmd
}

func newMemberWaitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait [MEMBER]",
		Short: "Wait until a broker has joined its mesh and caught up",
		Long: `Wait until a broker answers, has met its peers, and holds what they had by then.

` + whichMember,
		Example: `  aether member wait 2
  aether member wait --server 127.0.0.1:8010 --timeout 1h`,
		Args: arguments("[MEMBER]"),
	}
	var timeout time.Duration
	durationFlag(cmd, &timeout, "timeout", defaultWait, "`time` after which to give up, or 0 to ask once")
	accessFlags(cmd)
	cmd.RunE = clientTool(func(ctx context.Context, in invocation) error {
		return keepTrying(ctx, cmd, timeout, func(ctx context.Context) error {
			_, s, err := reachMember(ctx, in)
			switch {
			case err != nil:
				return err
			case s.Stranded:
				return fmt.Errorf("%s has not caught up: none of the addresses that it is to join has answered", describeBroker(s))
			case !hasCaughtUp(s):
				return fmt.Errorf("%s has not caught up: it is %s", describeBroker(s), escapeControls(describeHealth(s.Health)))
			}
			say(cmd, "%s has caught up", describeBroker(s))
			return nil
		})
	})
	return cmd
}

// hasCaughtUp asks more than Ready, which a broker that has found no peer is too.
func hasCaughtUp(s admin.Status) bool {
	meantToBeAlone := len(s.Members) <= 1 && s.Health.AcksWait == "" && !s.Stranded
	return s.Health.Ready && s.Health.Status != admin.HealthCatchingUp && (s.PeerCount > 0 || meantToBeAlone)
}

func describeBroker(s admin.Status) string { return brokerName(s.BrokerID) + " at " + s.Broker }

// reachMember never lets another broker answer for the one that is meant.
func reachMember(ctx context.Context, in invocation) (*admin.Client, admin.Status, error) {
	addrs, err := in.access.brokers(ctx)
	if err != nil {
		return nil, admin.Status{}, err
	}
	if len(in.args) == 0 {
		return in.access.firstAnswerOf(ctx, addrs[:1])
	}
	broker, status, err := in.access.firstAnswerOf(ctx, addrs)
	if err != nil {
		return nil, status, err
	}
	m, err := findMember(status.Members, in.args[0])
	if err != nil || m.Self {
		return broker, status, err
	}
	for _, addr := range m.Addresses { // one of them may be another's here, as loopback is
		if broker, status, err = in.access.firstAnswerOf(ctx, []string{addr}); isRefusal(err) || err == nil && status.Incarnation == m.Incarnation {
			return broker, status, err
		}
	}
	return nil, status, fmt.Errorf("%s does not answer", describeMember(m))
}
