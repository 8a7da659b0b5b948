package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

func TestARecordingStartsNowOrAtTheStartOrAtATimeAndIsReplayedAtItsPace(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(2)
		a := c.Archive()
		early := publish(t, c, "a.x", 0, 2)
		time.Sleep(time.Minute)
		between := time.Now()
		middle := publish(t, c, "a.y", 2, 4)
		for name, from := range map[string]client.Start{"now": {}, "start": client.FromStart(), "time": client.FromTime(between)} {
			must(a.Record(t.Context(), name, "a.*", client.RecordOptions{From: from, Home: "broker-1"}))
		}
		time.Sleep(time.Minute)
		publish(t, c, "b", 0, 1)
		late := publish(t, c, "a.x", 4, 6)
		for name, want := range map[string][]string{"now": late, "start": slices.Concat(early, middle, late), "time": slices.Concat(middle, late)} {
			must(a.Stop(t.Context(), name))
			wantEqual(t, name, replayed(t, a, name, client.ReplayOptions{}), want)
		}
		wantEqual(t, "a replay from a time", replayed(t, a, "start", client.ReplayOptions{From: client.AtTime(between), Length: 3}), append(middle, late[0]))
		wantEqual(t, "a filtered replay", replayed(t, a, "start", client.ReplayOptions{From: client.AtPosition(1), Filter: "*.x"}), append(early[1:], late...))
		began := time.Now()
		if replayed(t, a, "start", client.ReplayOptions{Speed: 4}); time.Since(began).Round(time.Second) != 30*time.Second {
			t.Errorf("two minutes at four times the pace took %v", time.Since(began))
		}
		if list := must(a.List(t.Context(), client.ListOptions{Filter: "*.z", Name: "t"})); len(list) != 2 || len(must(a.List(t.Context(), client.ListOptions{Filter: "b"}))) > 0 {
			t.Errorf("the query gave %+v", list)
		}
	})
}

func TestExtendRecordsAGapForWhatRetentionHasDropped(t *testing.T) {
	onSite(t, 0, func(t *testing.T, s *site) {
		s.add(1, broker.Config{RetentionAge: time.Minute})
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		want := publish(t, c, "x", 0, 3)
		must(a.Stop(t.Context(), "all"))
		publish(t, c, "x", 3, 10)
		time.Sleep(2 * time.Minute)
		want = slices.Concat(want, []string{"gap 7"}, publish(t, c, "x", 10, 12))
		must(a.Extend(t.Context(), "all"))
		wantCause(t, failure(a.Extend(t.Context(), "all")), client.ErrWrongState, "is active")
		if r := must(a.Stop(t.Context(), "all")); r.Gaps != 1 || r.StopPosition != 5 {
			t.Errorf("it has %d gaps and stops at %d", r.Gaps, r.StopPosition)
		}
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), want)
	})
}

func TestAMergeJoinsTheLiveFlowWithNoGapOrRepeat(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		a := s.connect(2).Archive()
		must(a.Record(t.Context(), "all", "load.*", small))
		stop := s.load(3)
		time.Sleep(2 * time.Second)
		var got []string
		mergedAt := -1
		replay := must(a.Replay(t.Context(), "all", client.ReplayOptions{Merge: true, Filter: "*.1", OnMerge: func(uint64) { mergedAt = len(got) }}))
		defer replay.Close()
		read := func(n int) {
			for len(got) < n {
				m := must(replay.Next(t.Context()))
				if got = append(got, string(m.Payload)); m.Live != (mergedAt >= 0) {
					t.Fatalf("is message %d live? %v", len(got), m.Live)
				}
			}
		}
		read(45)
		s.kill(1)
		time.Sleep(time.Second)
		sent := slices.DeleteFunc(stop(), func(payload string) bool { return payload[0] != '1' })
		if read(len(sent)); mergedAt < 20 || mergedAt >= 45 {
			t.Errorf("it merged after %d messages", mergedAt)
		}
		wantEqual(t, "the merge", got, sent)
	})
}

func TestARunningReplayProtectsWhatItHasYetToRead(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(2)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 60)
		must(a.Stop(t.Context(), "all"))
		replay := must(a.Replay(t.Context(), "all", client.ReplayOptions{}))
		for range 30 {
			must(replay.Next(t.Context()))
		}
		wantCause(t, failure(a.Purge(t.Context(), "all", 60)), client.ErrWrongState, "a replay of all is running")
		wantCause(t, failure(a.Truncate(t.Context(), "all", 50)), client.ErrWrongState, "a replay of all is running")
		wantCause(t, a.Delete(t.Context(), "all"), client.ErrWrongState, "a replay of all is running")
		must(a.Purge(t.Context(), "all", 25))
		must(a.Compress(t.Context(), "all"))
		wantEqual(t, "the rest", must(drain(t.Context(), replay)), sent[30:])
		wantCause(t, failure(a.Replay(t.Context(), "all", client.ReplayOptions{From: client.AtPosition(0)})), client.ErrOutOfRange, "detached")
		must(a.Truncate(t.Context(), "all", 50))
	})
}

func TestRecordingsThatMeetAreJoinedAndRepublished(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(2)
		a := c.Archive()
		must(a.Record(t.Context(), "monday", ">", small))
		sent := publish(t, c, "x", 0, 20)
		must(a.Stop(t.Context(), "monday"))
		sent = append(sent, publish(t, c, "x", 20, 40)...)
		must(a.Record(t.Context(), "tuesday", ">", client.RecordOptions{After: "monday"}))
		wantCause(t, failure(a.Migrate(t.Context(), "monday", "tuesday")), client.ErrWrongState, "tuesday is active")
		must(a.Stop(t.Context(), "tuesday"))
		must(a.Replicate(t.Context(), "monday", "1", client.ReplicateOptions{As: "twin"}))
		wantCause(t, failure(a.Migrate(t.Context(), "twin", "monday")), client.ErrOutOfRange, "do not meet")
		must(a.Migrate(t.Context(), "monday", "tuesday"))
		wantCause(t, failure(a.Get(t.Context(), "monday")), client.ErrNoRecording, "no recording")

		must(a.Extend(t.Context(), "tuesday"))
		if sum := must(a.Republish(t.Context(), "tuesday", "again", client.ReplayOptions{})); sum.Messages != 40 {
			t.Errorf("it republished %+v", sum)
		}
		must(a.Stop(t.Context(), "tuesday"))
		wantEqual(t, "what was republished", replayed(t, a, "tuesday", client.ReplayOptions{Filter: "again.x"}), sent)
	})
}

func TestDamageIsNamedAndCostsOnlyItsOwnMessages(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 40)
		r := must(a.Stop(t.Context(), "all"))
		s.kill(1)
		for _, name := range []string{r.Segments[0].File, r.ID + ".recording"} {
			data := must(os.ReadFile(filepath.Join(r.Directory, name)))
			data[max(bytes.Index(data, []byte(sent[7])), 100)]++
			if err := os.WriteFile(filepath.Join(r.Directory, name), data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		s.start(1)
		if result := must(a.Verify(t.Context(), "all")); len(result.Damage) != 1 || !strings.Contains(result.Damage[0].Problem, "1 of its") || result.Messages != 39 {
			t.Errorf("verify found %+v", result)
		}
		got, err := drain(t.Context(), must(a.Replay(t.Context(), "all", client.ReplayOptions{})))
		wantEqual(t, "what came before the damage", got, sent[:7])
		wantCause(t, err, client.ErrBadSegment, "replay from 8")
		wantEqual(t, "what comes after it", replayed(t, a, "all", client.ReplayOptions{From: client.AtPosition(8)}), append([]string{"gap 0"}, sent[8:]...))
		wantCause(t, failure(a.Compress(t.Context(), "all")), client.ErrBadSegment, "damaged at position 7")
		must(a.Truncate(t.Context(), "all", 7))
		must(a.Extend(t.Context(), "all"))
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "the mended recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
	})
}

func TestDamageIsFoundOnAnyBrokerAndMendedFromAReplica(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 40)
		time.Sleep(time.Second)
		r := must(a.Replicate(t.Context(), "all", "2", following))
		file := filepath.Join(r.Directory, r.Segments[0].File)
		data := must(os.ReadFile(file))
		data[bytes.Index(data, []byte(sent[7]))]++
		must(0, os.WriteFile(file, data, 0o600))
		check := func(onBroker1, inBackup int) {
			t.Helper()
			v := must(a.Verify(t.Context(), "all"))
			if len(v.Damage) != onBroker1 || onBroker1 > 0 && v.Damage[0].Broker != "broker-1" || len(v.Replicas) != 1 || v.Replicas[0].Problem != "" {
				t.Fatalf("verify found %+v", v)
			}
			stream := must(s.admin(3).Backup(t.Context()))
			defer stream.Close()
			if b := must(broker.SaveBackup(new(bytes.Buffer), stream, broker.BackupOptions{})); b.Recordings[0].DamagedSegments != inBackup {
				t.Fatalf("the backup has %+v", b.Recordings)
			}
		}
		check(1, 1)
		must(a.Move(t.Context(), "all", "2"))
		awaitRecording(t, a, "all", "to have its replica", guarded)
		check(1, 0)
		for range 10 { // the replica may or may not mirror its own dismissal
			must(a.Unreplicate(t.Context(), "all", "1"))
			if files := s.archiveFiles(1); len(files) > 0 {
				t.Fatalf("the replica has left %v", files)
			}
			must(a.Replicate(t.Context(), "all", "1", following))
		}
		check(0, 0)
		must(a.Move(t.Context(), "all", "1"))
		wantEqual(t, "the mended recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
		s.kill(2)
		if v := must(a.Verify(t.Context(), "all")); v.Replicas[0].Problem == "" {
			t.Errorf("with its replica dead, verify says %+v", v)
		}
	})
}

func TestABackupTakesRecordingsFromEveryBrokerAndNamesThoseThatItCannot(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(1)
		for id := 1; id <= 3; id++ {
			must(c.Archive().Record(t.Context(), fmt.Sprint("on", id), ">", client.RecordOptions{Home: fmt.Sprint(id), SegmentBytes: 4096}))
		}
		sent := publish(t, c, "x", 0, 30)
		awaitRecording(t, c.Archive(), "on2", "to have them", func(r client.Recording) bool { return r.StopPosition == 30 })
		s.kill(3)
		var file bytes.Buffer
		stream := must(s.admin(1).Backup(t.Context()))
		defer stream.Close()
		if b := must(broker.SaveBackup(&file, stream, broker.BackupOptions{})); len(b.Recordings) != 2 || !slices.Equal(b.MissingRecordings, []string{"on3"}) {
			t.Errorf("it has %+v and lacks %v", b.Recordings, b.MissingRecordings)
		}

		s.configs[7] = broker.Config{BrokerID: 7, Port: 7, DataDir: t.TempDir(), Network: s.lan}
		must(broker.Restore(s.configs[7], &file, broker.RestoreOptions{}))
		s.start(7)
		c = s.connect(7)
		sent = append(sent, publish(t, c, "x", 30, 35)...)
		for _, name := range []string{"on1", "on2"} {
			must(c.Archive().Stop(t.Context(), name))
			wantEqual(t, name, replayed(t, c.Archive(), name, client.ReplayOptions{}), sent)
		}
	})
}

func TestTheArchiveGivesAUserOnlyWhatItMaySubscribeTo(t *testing.T) {
	t.Parallel()
	m := startKeyed(t, 2)
	root := m.connect(0, m.add(admin.User{Name: "root", Role: admin.RoleAdmin}))
	must(root.Archive().Record(t.Context(), "rooms", "room.*", client.RecordOptions{}))
	must(root.Archive().Record(t.Context(), "vault", "vault", client.RecordOptions{}))
	publish(t, root, "room.secret", 0, 2)
	open := publish(t, root, "room.open", 2, 4)
	must(root.Archive().Stop(t.Context(), "rooms"))

	token := m.add(admin.User{Name: "guest", Role: admin.RoleClient, Subscribe: []string{"room.*"}, DenySubscribe: []string{"room.secret"}})
	for via := range 2 { // at the home, and forwarded
		a := m.connect(via, token).Archive()
		if list := must(a.List(t.Context(), client.ListOptions{})); len(list) != 1 || must(a.Get(t.Context(), "rooms")).Directory != "" {
			t.Errorf("the guest sees %+v", list)
		}
		wantEqual(t, "the guest's replay", replayed(t, a, "rooms", client.ReplayOptions{}), open)
		for _, err := range []error{
			failure(a.Replay(t.Context(), "vault", client.ReplayOptions{})), failure(a.Get(t.Context(), "vault")), failure(a.Verify(t.Context(), "rooms")),
			failure(a.Replay(t.Context(), "rooms", client.ReplayOptions{Filter: "room.secret"})), failure(a.Truncate(t.Context(), "rooms", 0)),
			failure(a.Record(t.Context(), "mine", "room.open", client.RecordOptions{})), a.Delete(t.Context(), "rooms"),
		} {
			wantCause(t, err, client.ErrDenied, "guest")
		}
	}

	far := startKeyed(t, 1)
	whole := far.options(0, far.add(admin.User{Name: "mirror", Role: admin.RoleAdmin})).Servers[0]
	m.tokens = append(m.tokens, far.tokens...)
	requireError(t, failure(root.Archive().Replicate(t.Context(), "vault", far.brokers[0].Addr(), following)), "token")
	if r := must(root.Archive().Replicate(t.Context(), "vault", whole, following)); r.Replicas[0].To != far.brokers[0].Addr() {
		t.Errorf("the copy shows as %+v", r.Replicas)
	}

	replay := must(m.connect(1, token).Archive().Replay(t.Context(), "rooms", client.ReplayOptions{Speed: 1e-12}))
	defer replay.Close()
	if err := m.admin(0).RemoveUser(t.Context(), "guest"); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	eventually(t, "the removed user's replay to end", func() bool { return must(root.Archive().Get(ctx, "rooms")).Replays == 0 })
	if _, err := root.Archive().Record(ctx, "../up", ">", client.RecordOptions{}); err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
		t.Errorf("a name that leaves the directory: %v", err)
	}
}

func TestASlowReaderMergesFromWhereTheRecordingIsThen(t *testing.T) {
	onSite(t, 0, func(t *testing.T, s *site) {
		s.add(1, broker.Config{RetentionBytes: 1 << 20, Storage: broker.Disk})
		s.awaitLinks(1)
		c := s.connect(1)
		must(c.Archive().Record(t.Context(), "all", ">", client.RecordOptions{}))
		publish(t, c, "x", 0, 5)
		time.Sleep(time.Second)
		replay := must(c.Archive().Replay(t.Context(), "all", client.ReplayOptions{Merge: true}))
		defer replay.Close()
		must(replay.Next(t.Context()))
		for range 100 { // more than retention keeps
			must(c.Publish(t.Context(), "x", make([]byte, 64<<10)))
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(5 * time.Second)
		for n := uint64(1); n < 105; n++ {
			if m, err := replay.Next(t.Context()); err != nil || m.Position != n {
				t.Fatalf("message %d has the position %d: %v", n, m.Position, err)
			}
		}
	})
}

func TestMigratingAnEmptyRecordingSkipsNothing(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 5)
		must(a.Stop(t.Context(), "all"))
		sent = append(sent, publish(t, c, "x", 5, 10)...)
		must(a.Record(t.Context(), "empty", ">", small))
		must(a.Stop(t.Context(), "empty"))
		must(a.Migrate(t.Context(), "empty", "all"))
		must(a.Extend(t.Context(), "all"))
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
	})
}

func TestARecordingThatCannotSubscribeKeepsSayingSo(t *testing.T) {
	onSite(t, 0, func(t *testing.T, s *site) {
		s.add(1, broker.Config{RetentionAge: time.Minute, ForgetAfter: 2 * time.Minute})
		must(s.connect(1).Archive().Record(t.Context(), "deep", "a.b.c.d.e.f.g.h.i.>", small))
		s.kill(1)
		cfg := s.configs[1]
		cfg.Limits.SubjectTokens = 8
		s.configs[1] = cfg
		s.start(1)
		time.Sleep(cfg.ForgetAfter / 2)
		a := s.connect(1).Archive()
		if r := must(a.Get(t.Context(), "deep")); r.Problem == "" {
			t.Fatalf("it records nothing, and shows no problem: %+v", r)
		}
		requireError(t, failure(a.Stop(t.Context(), "deep")), "stop --now")
	})
}
