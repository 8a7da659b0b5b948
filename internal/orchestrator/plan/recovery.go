package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/aether/aether/node/admin"
)

// witnesses returns the answering brokers other than this one.
func (s step) witnesses() []*admin.Status {
	return slices.DeleteFunc(slices.Clone(s.world.Witnesses), func(w *admin.Status) bool {
		return w.Incarnation == s.c.Incarnation || w == s.seen.Broker
	})
}

// anyWitness reports whether some other broker lists this one in a way that
// satisfies the test.
func (s step) anyWitness(test func(admin.Member) bool) bool {
	incarnation := cmp.Or(s.seen.Incarnation, s.c.Incarnation)
	return slices.ContainsFunc(s.witnesses(), func(w *admin.Status) bool {
		return slices.ContainsFunc(w.Members, func(m admin.Member) bool { return m.Incarnation == incarnation && test(m) })
	})
}

// causeOfDeath is empty while a component may be alive. Failed polls alone prove
// nothing, since the fault may lie between it and the orchestrator. Nor does a
// silent agent, since components outlive theirs.
func (s step) causeOfDeath() string {
	switch {
	case s.standing() != Up && !s.hostLost():
		return ""
	case !s.alive():
		return s.ending()
	case s.seen.Failures < s.FailureThreshold, s.excused(), s.anyWitness(func(m admin.Member) bool { return m.Alive || m.Linked }):
		return ""
	case s.hostLost():
		return fmt.Sprintf("%s, and %d polls in a row failed", s.hostTrouble(), s.seen.Failures)
	case len(s.witnesses()) == 0:
		return fmt.Sprintf("%d polls in a row failed, and no peer is left to ask", s.seen.Failures)
	}
	return fmt.Sprintf("%d polls in a row failed, and its peers agree", s.seen.Failures)
}

// expelled reports whether a broker left because someone took it off the
// roster. To start it again would only make it leave again.
func (s step) expelled() bool {
	informed := slices.ContainsFunc(s.witnesses(), func(w *admin.Status) bool { return w.Health.Ready })
	return s.c.Incarnation != "" && s.launched() && !s.occupied() && !s.seen.Process.Failed && informed &&
		!s.anyWitness(func(admin.Member) bool { return true })
}

func (s step) leaveExpelled() *Action {
	return s.commit(Command{Op: OpStop, Reason: "it was taken off the roster"})
}

// dead chooses the path.
func (s step) dead() *Action {
	drill := cmp.Or(s.c.Recovery.Drill, &Drill{})
	switch wipe := drill.Wipe && !s.c.Recovery.reached(Wiped); {
	case s.inTheWay():
		// It is frozen, and still holds the port and the data directory.
		return s.do(Action{Verb: Kill})
	case wipe && s.seen.Last.succeeded(Forget):
		return s.commit(Command{Op: OpReached, Milestone: Wiped})
	case wipe && !s.hostLost() && s.seen.Last.Verb != Search && s.seen.Last.Failures < CrashLoop: // else the broker matters more than the drill
		return s.do(Action{Verb: Forget})
	case drill.PathB:
		return s.commit(Command{Op: OpChoosePath, Path: Redistribution, Reason: "whoever killed it asked for its snapshots to be ignored"})
	case s.seen.Last.Verb != Search:
		return s.do(Action{Verb: Search, Subject: s.c.Address})
	case s.expelled():
		return s.leaveExpelled()
	}
	path, snapshotID, why := choosePath(s.seen.Last.Snapshots, s.SnapshotMaxAge)
	return s.commit(Command{Op: OpChoosePath, Path: path, SnapshotID: snapshotID, Reason: why})
}

// choosePath goes by ages that each holder measured on its own monotonic
// clock. A holder that has restarted since the round cannot tell the age.
func choosePath(held []admin.Snapshot, maxAge time.Duration) (path Path, snapshotID, why string) {
	newest, ok := Newest(held)
	if !ok {
		return Redistribution, "", "no peer holds a snapshot of it"
	}
	if newest.AgeSeconds == nil {
		return Redistribution, "", "its snapshot is of unknown age, since every holder has restarted"
	}
	age := time.Duration(*newest.AgeSeconds * float64(time.Second))
	if age > maxAge {
		return Redistribution, "", fmt.Sprintf("its newest snapshot is %v old, and the limit is %v", age.Round(time.Millisecond), maxAge)
	}
	return Replacement, newest.SnapshotID, fmt.Sprintf("its newest snapshot is %v old", age.Round(time.Millisecond))
}

// Newest returns the youngest of some snapshots, preferring a known age.
func Newest(held []admin.Snapshot) (newest admin.Snapshot, ok bool) {
	for i, h := range held {
		if i == 0 || h.AgeSeconds != nil && (newest.AgeSeconds == nil || *h.AgeSeconds < *newest.AgeSeconds) {
			newest = h
		}
	}
	return newest, len(held) > 0
}

// replacing is Path A. The replacement's own status says how far it has come,
// so an orchestrator that restarts here takes up where the last one stopped.
func (s step) replacing() *Action {
	if !s.launched() && s.seen.Age < Backoff(s.c.Crashes) {
		return nil
	}
	if action, up := s.bringUp(OpReplaceFail); !up {
		return action
	}
	switch b := s.seen.Broker; {
	case b.Recovery != nil && !s.c.Recovery.reached(Restored):
		return s.commit(Command{Op: OpReached, Milestone: Restored})
	case b.Recovery != nil && b.Recovery.Finished && b.Health.Ready:
		return s.becomeReady()
	case b.Health.Status == admin.HealthDiskFault:
		return s.commit(Command{Op: OpReplaceFail, Reason: b.Health.Detail})
	case b.Recovery != nil, s.seen.Last.succeeded(Recover):
		return nil // refilling the journal takes as long as it takes
	case s.seen.Last.failed(Recover):
		return s.commit(Command{Op: OpReplaceFail, Reason: s.seen.Last.Error})
	}
	return s.do(Action{Verb: Recover, Brokers: []string{s.seen.Address}, Subject: s.c.Address})
}
