package keeper

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/archive"
	"github.com/aether/aether/node/internal/engine"
)

const self, successor wire.Incarnation = 1, 2

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stalled runs a test on the home of an active recording. It has no engine, and its loop never runs.
func stalled(t *testing.T, test func(*testing.T, *Keeper, *archive.Recording)) {
	t.Parallel()
	bubble.Test(t, func(t *testing.T) {
		k := must(Open(Config{
			Self: wire.Member{Incarnation: self, Addresses: []string{"127.0.0.1:1"}}, Dir: disk.NewMemory(), Do: func(func(*engine.Engine)) {},
			ForgetAfter: time.Hour, Logger: slog.New(slog.DiscardHandler),
		}))
		defer k.Close()
		test(t, k, must(k.store.Create(archive.Manifest{
			ID: k.store.NewID(), Name: "all", Filter: ">", SegmentBytes: archive.MinSegmentBytes, State: archive.Active, Term: 1, Home: self,
		})))
	})
}

func recorderOf(d *duty) *recorder {
	d.switching.Lock()
	defer d.switching.Unlock()
	d.switchRecorder()
	return d.recorder.Load()
}

// deliver returns once the recorder has done all that it will with a message.
func deliver(rec *recorder, sequence uint64) {
	var b wire.Builder
	b.Add(&wire.Entry{Sequence: sequence, Subject: "x"})
	rec.Send(&wire.Deliver{Batch: b.Finish(frontier.ID{1}, time.Now())})
	time.Sleep(writeInterval)
	synctest.Wait()
}

func TestGivingUpAReplicaDoesNotWaitForItsBackup(t *testing.T) {
	stalled(t, func(t *testing.T, k *Keeper, r *archive.Recording) {
		deliver(recorderOf(k.dutyOf(r)), 1)
		must(0, k.stepDown(r, 2, successor))
		read := make(chan struct{})
		go func() { _ = r.Dump(t.Context(), func(*archive.Piece) error { <-read; return nil }) }()
		synctest.Wait()
		result := make(chan error, 1)
		go func() { result <- k.giveUp(r) }()
		if synctest.Wait(); len(result) == 0 || k.store.Find(r.Manifest().ID) == nil {
			t.Error("it waits for the backup, or has deleted what that reads")
		}
		close(read)
		must(0, <-result)
		synctest.Wait()
		must(0, k.giveUp(r))
		if left := k.store.All(); len(left) != 1 || left[0] == r || left[0].View().Stop != 1 {
			t.Errorf("after the backup there are %d recordings, and should be only a fork with the message", len(left))
		}
	})
}

func TestAHomeThatLeadsAgainGoesOnWithNothingFromBefore(t *testing.T) {
	stalled(t, func(t *testing.T, k *Keeper, r *archive.Recording) {
		must(0, r.Update(func(m *archive.Manifest) error {
			m.Targets = []archive.Target{{Broker: successor, Follow: true, InSync: true}}
			return nil
		}))
		former := k.dutyOf(r)
		stale := recorderOf(former)
		deliver(stale, 1)
		must(0, k.stepDown(r, 2, successor))
		must(0, k.lead(r, 2))
		if deliver(stale, 5); r.View().Stop != 1 {
			t.Error("a recorder has gone on from where it was before the other home")
		}
		if at, _ := k.dutyOf(r).standingOf(address{broker: successor}); at.holds {
			t.Error("a replica still counts as in sync")
		}
		if recorderOf(former) != nil {
			t.Error("the former duty has a recorder")
		}
		if deliver(recorderOf(k.dutyOf(r)), 2); r.Place().Cursor[frontier.ID{1}] != 2 {
			t.Errorf("the cursor is %v", r.Place().Cursor)
		}
	})
}

func TestAHomeThatHasMovedKeepsItsFilesUntilItsBackupIsOver(t *testing.T) {
	stalled(t, func(t *testing.T, k *Keeper, r *archive.Recording) {
		deliver(recorderOf(k.dutyOf(r)), 1)
		must(0, r.Seal(func(m *archive.Manifest) error {
			m.Targets = []archive.Target{{Broker: successor, Follow: true, InSync: true}}
			return nil
		}))
		var backup archive.Inventory
		must(0, r.Dump(t.Context(), func(p *archive.Piece) error {
			backup.Add(p)
			return errors.Join(k.stepDown(r, 2, successor), k.giveUp(r))
		}))
		if total, missing := backup.Bytes(r.Manifest()); total == 0 || missing > 0 {
			t.Errorf("the backup lacks %d of %d bytes", missing, total)
		}
		if must(0, k.giveUp(r)); len(k.store.All()) > 0 {
			t.Error("something is left after the backup")
		}
	})
}

func TestAReplicaThatHasJustBeenPromotedIsNotGivenUp(t *testing.T) {
	stalled(t, func(t *testing.T, k *Keeper, r *archive.Recording) {
		if must(0, k.giveUp(r)); k.store.Find(r.Manifest().ID) != r {
			t.Error("a home has deleted its recording")
		}
	})
}
