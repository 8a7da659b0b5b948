package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// question says what a command would cost a recording. It fails where the broker
// surely would, so that nobody is asked in vain.
type question func(context.Context, archiveCall, client.Recording) (string, error)

// askFirst adds --yes, and returns the function that asks.
func askFirst(cmd *cobra.Command, q question) func(context.Context, archiveCall) error {
	yes := yesFlag(cmd)
	return func(ctx context.Context, a archiveCall) error {
		if yes.given {
			return nil
		}
		r, err := a.Get(ctx, a.name)
		if err != nil {
			return err
		}
		text, err := q(ctx, a, r)
		if err != nil {
			return err
		}
		return yes.ask(ctx, text)
	}
}

func checkReachable(r client.Recording) error {
	if r.State == admin.RecordingUnavailable {
		return unavailable(r)
	}
	return nil
}

func checkStopped(r client.Recording) error {
	if r.State == admin.RecordingStopped || r.State == admin.RecordingUnavailable {
		return checkReachable(r)
	}
	return fmt.Errorf("%s is %s (stop it first: aether archive stop %[1]s)", r.Name, r.State)
}

func outOfRange(r client.Recording, position uint64) error {
	return fmt.Errorf("position %d is out of range: %s runs from %d to %d", position, r.Name, r.StartPosition, r.StopPosition)
}

func truncateQuestion(r client.Recording, position uint64) (string, error) {
	if err := checkStopped(r); err != nil {
		return "", err
	}
	if position < r.StartPosition || position > r.StopPosition {
		return "", outOfRange(r, position)
	}
	return fmt.Sprintf("Delete %s from %s for good, and keep %d?", describePositions(position, r.StopPosition), withReplicas(r), position-r.StartPosition), nil
}

func purgeQuestion(r client.Recording, position uint64) (string, error) {
	if err := checkReachable(r); err != nil {
		return "", err
	}
	if position < r.StartPosition || position > r.StopPosition {
		return "", outOfRange(r, position)
	}
	whole := slices.DeleteFunc(segmentsIn(r, admin.SegmentClosed), func(s admin.Segment) bool { return s.StopPosition > position })
	if len(whole) == 0 && andDetached(r) != "" {
		return deleteDetachedQuestion(r)
	}
	if len(whole) == 0 {
		return "", fmt.Errorf("no whole segment of %s lies below position %d ('aether archive show %[1]s' lists them)", r.Name, position)
	}
	lost := describePositions(r.StartPosition, whole[len(whole)-1].StopPosition)
	return fmt.Sprintf("Delete %s from %s%s for good?", lost, withReplicas(r), andDetached(r)), nil
}

func deleteDetachedQuestion(r client.Recording) (string, error) {
	var messages uint64
	var bytes int64
	files := segmentsIn(r, admin.SegmentDetached)
	if away := segmentsIn(r, admin.SegmentAway); len(files) == 0 && len(away) > 0 && withReplicas(r) != r.Name {
		return fmt.Sprintf("The home of %s has no detached files. Delete for good any that its replicas still have, below position %d?", r.Name, r.StartPosition), nil
	}
	if len(files) == 0 {
		return "", cmp.Or(checkReachable(r), fmt.Errorf("%s has no detached files in its directory", r.Name))
	}
	for _, s := range files {
		messages, bytes = messages+s.StopPosition-s.StartPosition, bytes+s.Bytes
	}
	return fmt.Sprintf("Delete %s of %s for good, with %s in %s?",
		counted(len(files), "detached file", "detached files"), r.Name, counted(messages, "message", "messages"), formatBytes(bytes)), nil
}

func deleteQuestion(r client.Recording) (string, error) {
	if r.State != admin.RecordingUnavailable {
		if err := checkStopped(r); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("Delete %s for good, with %s%s?", withReplicas(r), extentOf(r), andDetached(r)), nil
}

func migrateQuestion(r, onto client.Recording) (string, error) {
	if err := cmp.Or(checkStopped(r), checkStopped(onto)); err != nil {
		return "", err
	}
	if r.StopPosition != onto.StartPosition && r.StartPosition != onto.StopPosition {
		return "", fmt.Errorf("the positions do not meet: %s runs from %d to %d, and %s from %d to %d",
			r.Name, r.StartPosition, r.StopPosition, onto.Name, onto.StartPosition, onto.StopPosition)
	}
	return fmt.Sprintf("Move %s onto %s, and delete %s?", describePositions(r.StartPosition, r.StopPosition), onto.Name, r.Name), nil
}

func unreplicateQuestion(r client.Recording, to string) (string, error) {
	switch replica, known := replicaAt(r, to); {
	case len(r.Replicas) == 0:
		return "", fmt.Errorf("%s has no replica or copy", r.Name)
	case !known:
		return fmt.Sprintf("Delete the replica of %s on %s, or stop feeding the copy there?", r.Name, to), checkReachable(r)
	case replica.As != "":
		return fmt.Sprintf("Stop feeding the copy %s on %s? It keeps what it has.", replica.As, replica.To), checkReachable(r)
	default:
		return fmt.Sprintf("Delete the replica of %s on %s, which then cannot take over from %s?", r.Name, replica.To, r.Home), checkReachable(r)
	}
}

func promoteQuestion(r client.Recording, to string) (string, error) {
	if r.State != admin.RecordingUnavailable {
		return "", fmt.Errorf("%s is %s, and its home %s is in reach (use 'aether archive move', which loses nothing)", r.Name, r.State, r.Home)
	}
	text := fmt.Sprintf("Make %s the home of %s, without whatever only %s has?", to, r.Name, r.Home)
	if replica, known := replicaAt(r, to); known {
		text += fmt.Sprintf(" When last heard, the replica was at position %d and the home at %d.", replica.Position, r.StopPosition)
	}
	return text, nil
}

// replicaAt knows a broker by its name or id. Only the mesh knows it by its address.
func replicaAt(r client.Recording, to string) (admin.Replica, bool) {
	for _, replica := range r.Replicas {
		if replica.To == to || replica.To == "broker-"+to {
			return replica, true
		}
	}
	return admin.Replica{}, false
}

// withReplicas leaves out copies, which nothing that is done to their source shortens.
func withReplicas(r client.Recording) string {
	if n, _ := countReplicas(r); n > 0 {
		return r.Name + " and its " + counted(n, "replica", "replicas")
	}
	return r.Name
}

func andDetached(r client.Recording) string {
	if n := len(segmentsIn(r, admin.SegmentDetached)); n > 0 {
		return ", and " + counted(n, "detached file", "detached files")
	}
	return ""
}
