package broker_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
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

var (
	small     = client.RecordOptions{Home: "1", SegmentBytes: 4096}
	following = client.ReplicateOptions{Follow: true}

	homeSeeds = flag.Int("home-seeds", 2, "how many schedules of faults a replicated recording goes through")
)

func (s *site) archiveFiles(id int) []os.DirEntry {
	return must(os.ReadDir(filepath.Join(s.configs[id].DataDir, "archive")))
}

func TestNoChangeOfHomeMovesAPositionThatAReaderHasSeen(t *testing.T) {
	t.Parallel()
	for seed := range *homeSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onSite(t, 3, func(t *testing.T, s *site) {
				random, a := rand.New(rand.NewPCG(uint64(seed), 1)), s.connect(3).Archive()
				must(a.Record(t.Context(), "all", "load.*", client.RecordOptions{Home: "1", SegmentBytes: 4096, Compress: seed%2 == 1}))
				must(a.Replicate(t.Context(), "all", "2", following))
				followed, stop := follow(t, a, "all"), s.load(3)
				for _, fault := range random.Perm(5) {
					time.Sleep(time.Duration(random.IntN(500)) * time.Millisecond)
					home := int(must(a.Get(t.Context(), "all")).Home[len("broker-")] - '0')
					switch fault {
					case 0:
						s.kill(home)
						awaitHome(t, a, "all", fmt.Sprint("broker-", 3-home))
						s.start(home)
					case 1, 2:
						s.kill([]int{home, 3 - home}[fault-1])
						time.Sleep(time.Duration(random.IntN(4000)) * time.Millisecond)
						s.start([]int{home, 3 - home}[fault-1])
					case 3:
						s.isolate(3-home, true)
						time.Sleep(7 * time.Second)
						s.isolate(3-home, false)
					default:
						must(a.Move(t.Context(), "all", fmt.Sprint(3-home)))
					}
					s.awaitLinks(3)
					time.Sleep(time.Second)
					awaitRecording(t, a, "all", "to have its replica again", guarded)
				}
				sent := stop()
				must(a.Stop(t.Context(), "all"))
				recorded := replayed(t, a, "all", client.ReplayOptions{})
				wantEqual(t, "the recording", slices.Sorted(slices.Values(recorded)), sent)
				wantEqual(t, "what the reader saw", must(followed()), recorded)
				if list := must(a.List(t.Context(), client.ListOptions{})); len(list) != 1 {
					t.Errorf("the catalog has %d recordings", len(list))
				}
			})
		})
	}
}

func TestAHomeThatWasCutOffKeepsWhatOnlyItRecordedAsAFork(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		a, near := s.connect(3).Archive(), s.connect(1)
		must(a.Record(t.Context(), "all", ">", small))
		must(a.Replicate(t.Context(), "all", "broker-2", following))
		s.isolate(1, true)
		followed := follow(t, near.Archive(), "all")
		must(must(near.NewPublisher(client.PublisherOptions{Ack: client.Accepted})).Publish(t.Context(), client.Message{Subject: "x", Payload: []byte("apart")}))
		awaitHome(t, a, "all", "broker-2")
		sent := publish(t, s.connect(3), "y", 0, 3)
		awaitRecording(t, near.Archive(), "all", "to go on alone", func(r client.Recording) bool { return !r.Replicas[0].InSync })
		time.Sleep(time.Second)

		s.isolate(1, false)
		s.awaitLinks(3)
		awaitRecording(t, a, "all", "to have its replica again", func(r client.Recording) bool { return guarded(r) && r.StopPosition == 4 })
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), append(sent, "apart"))
		wantEqual(t, "the fork", replayed(t, a, onlyFork(t, a, "all"), client.ReplayOptions{})[:1], []string{"apart"})
		_, err := followed()
		requireError(t, err, "taken over by a replica that was behind")
	})
}

func TestAReplicaThatIsBehindTakesOverOnlyWhenItIsTold(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(3)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 5)
		awaitRecording(t, a, "all", "to have them", func(r client.Recording) bool { return r.StopPosition == 5 })
		must(a.Replicate(t.Context(), "all", "2", client.ReplicateOptions{}))
		sent = append(sent, publish(t, c, "x", 5, 10)...)
		wantCause(t, failure(a.Promote(t.Context(), "all", "2")), client.ErrWrongState, "is in reach")

		s.kill(1)
		time.Sleep(10 * time.Second)
		if r := must(a.Get(t.Context(), "all")); r.State != admin.RecordingUnavailable {
			t.Errorf("it is %s", r.State)
		}
		wantCause(t, failure(a.Stop(t.Context(), "all")), client.ErrUnavailable, "promote the replica on broker-2")
		wantCause(t, failure(a.Promote(t.Context(), "all", "3")), client.ErrWrongState, "has no replica")
		must(a.Promote(t.Context(), "all", "2"))
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
	})
}

func TestADrainMovesRecordingsAndAStopDoesNot(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		a := s.connect(3).Archive()
		must(a.Record(t.Context(), "all", "load.*", small))
		followed, stop := follow(t, a, "all"), s.load(3)
		time.Sleep(time.Second)
		if err := s.brokers[1].Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		s.start(1)
		awaitRecording(t, a, "all", "to be back", func(r client.Recording) bool { return r.State == admin.RecordingActive && r.Home == "broker-1" })

		if err := s.admin(1).Drain(t.Context()); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the drain", func() bool { return s.brokers[1].Health().Status == "drained" })
		if r := must(a.Get(t.Context(), "all")); r.Home == "broker-1" || len(r.Replicas) > 0 {
			t.Errorf("after the drain it is %+v", r)
		}
		eventually(t, "the old home to delete its files", func() bool { return len(s.archiveFiles(1)) == 0 })
		wantCause(t, failure(a.Record(t.Context(), "more", ">", small)), client.ErrWrongState, "draining")
		sent := stop()
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "what the reader saw", slices.Sorted(slices.Values(must(followed()))), sent)
	})
}

func TestADrainMovesARecordingThatHasLostAFile(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(2)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 40)
		r := must(a.Stop(t.Context(), "all"))
		lost := r.Segments[0]
		must(0, os.Remove(filepath.Join(r.Directory, lost.File)))
		must(0, s.admin(1).Drain(t.Context()))
		eventually(t, "the drain", func() bool { return s.brokers[1].Health().Status == "drained" })
		if v := must(a.Verify(t.Context(), "all")); len(v.Damage) != 1 || v.Damage[0].File != lost.File {
			t.Errorf("verify found %+v", v)
		}
		wantEqual(t, "the rest", replayed(t, a, "all", client.ReplayOptions{From: client.AtPosition(lost.StopPosition)}), sent[lost.StopPosition:])
	})
}

func TestADrainLeavesNoZerosForAFileThatHasComeBack(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(2)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 40)
		r := must(a.Stop(t.Context(), "all"))
		file := filepath.Join(r.Directory, r.Segments[0].File)
		must(0, os.Rename(file, file+".away"))
		must(a.Replicate(t.Context(), "all", "2", following))
		must(0, os.Rename(file+".away", file))
		must(0, s.admin(1).Drain(t.Context()))
		awaitHome(t, a, "all", "broker-2")
		got, err := drain(t.Context(), must(a.Replay(t.Context(), "all", client.ReplayOptions{})))
		if wantEqual(t, "the recording", got, sent); err != nil {
			t.Error(err)
		}
	})
}

func TestADrainWaitsWhileNoBrokerCanTakeARecording(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		s.add(2, broker.Config{Join: []string{address(1)}, Storage: broker.Memory})
		s.awaitLinks(2)
		a := s.connect(2).Archive()
		must(a.Record(t.Context(), "all", ">", small))
		if err := s.admin(1).Drain(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Second)
		if h, r := s.brokers[1].Health(), must(a.Get(t.Context(), "all")); !strings.Contains(h.Detail, "1 recording") || !strings.Contains(r.Problem, "no broker with a disk") {
			t.Errorf("its health is %+v, and the recording's problem %q", h, r.Problem)
		}
		s.add(3, broker.Config{Join: []string{address(2)}})
		eventually(t, "the drain", func() bool { return s.brokers[1].Health().Status == "drained" })
	})
}

func TestAReplicaIsReplacedWithItsBrokerAndDeletedWithItsRecording(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		must(a.Replicate(t.Context(), "all", "2", following))
		publish(t, c, "x", 0, 50)
		// The only broker that is left for it has once been told to delete its replica.
		must(a.Replicate(t.Context(), "all", "3", following))
		must(a.Unreplicate(t.Context(), "all", "3"))
		gone := s.brokers[2].Status().Incarnation
		s.kill(2)
		if err := s.admin(1).RemoveMember(t.Context(), gone); err != nil {
			t.Fatal(err)
		}
		awaitRecording(t, a, "all", "to have another replica", func(r client.Recording) bool { return guarded(r) && r.Replicas[0].To == "broker-3" })
		must(a.Unreplicate(t.Context(), "all", "3"))
		eventually(t, "the replica to go", func() bool { return len(s.archiveFiles(3)) == 0 })

		must(a.Replicate(t.Context(), "all", "3", following))
		wantCause(t, a.Delete(t.Context(), "all"), client.ErrWrongState, "must be stopped")
		must(a.Stop(t.Context(), "all"))
		s.kill(3)
		if err := a.Delete(t.Context(), "all"); err != nil {
			t.Fatal(err)
		}
		s.start(3)
		eventually(t, "all files to go", func() bool { return len(s.archiveFiles(1))+len(s.archiveFiles(3)) == 0 })
		wantCause(t, failure(a.Get(t.Context(), "all")), client.ErrNoRecording, "no recording")
		must(a.Record(t.Context(), "all", ">", small))
	})
}

func TestALoneReplicaThatHasRestartedDoesNotTakeOver(t *testing.T) {
	onSite(t, 2, func(t *testing.T, s *site) {
		c := s.connect(1)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		must(a.Replicate(t.Context(), "all", "2", following))
		time.Sleep(2 * time.Second)
		s.kill(2)
		awaitRecording(t, a, "all", "to go on alone", func(r client.Recording) bool { return !r.Replicas[0].InSync })
		must(must(c.NewPublisher(client.PublisherOptions{Ack: client.Accepted})).Publish(t.Context(), client.Message{Subject: "x", Payload: []byte("alone")}))
		must(a.Stop(t.Context(), "all"))

		s.kill(1)
		s.start(2)
		time.Sleep(20 * time.Second)
		s.start(1)
		s.awaitLinks(2)
		a = s.connect(2).Archive()
		awaitRecording(t, a, "all", "to have its replica again", guarded)
		if list := must(a.List(t.Context(), client.ListOptions{})); len(list) != 1 || list[0].Home != "broker-1" || list[0].State != admin.RecordingStopped {
			t.Errorf("the catalog is %+v", list)
		}
	})
}

func TestAHomeThatIsCutOffConfirmsNoChange(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c, near := s.connect(3), s.connect(1).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		must(a.Replicate(t.Context(), "all", "2", following))
		sent := publish(t, c, "x", 0, 50)
		must(a.Stop(t.Context(), "all"))
		must(a.Record(t.Context(), "next", ">", client.RecordOptions{After: "all"}))
		must(a.Stop(t.Context(), "next"))
		s.isolate(1, true)
		for _, pause := range []time.Duration{0, 10 * time.Second} {
			time.Sleep(pause)
			if err := failure(near.Truncate(t.Context(), "all", 10)); !errors.Is(err, client.ErrUnavailable) && (pause > 0 || !errors.Is(err, client.ErrOutcomeUnknown)) {
				t.Errorf("%v after the cut, truncate returned %v", pause, err)
			}
		}
		wantCause(t, near.Delete(t.Context(), "all"), client.ErrUnavailable, "cut off")
		wantCause(t, failure(near.Migrate(t.Context(), "next", "all")), client.ErrUnavailable, "cut off")
		s.isolate(1, false)
		s.awaitLinks(3)
		awaitRecording(t, a, "all", "to have its replica again", guarded)
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
	})
}

func TestABrokerThatIsCutOffDeletesNoRecordingOfTheOthers(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		must(s.connect(1).Archive().Record(t.Context(), "all", ">", small))
		time.Sleep(time.Second)
		s.isolate(3, true)
		time.Sleep(10 * time.Second)
		wantCause(t, s.connect(3).Archive().Delete(t.Context(), "all"), client.ErrUnavailable, "broker-1 may still be recording")
	})
}

func TestADrainWaitsForAReplicaThatHasNoHome(t *testing.T) {
	for _, removed := range []bool{false, true} {
		t.Run(fmt.Sprint("removed ", removed), func(t *testing.T) {
			onSite(t, 4, func(t *testing.T, s *site) {
				c := s.connect(3)
				a := c.Archive()
				must(a.Record(t.Context(), "all", ">", small))
				sent := publish(t, c, "x", 0, 50)
				must(a.Stop(t.Context(), "all"))
				must(a.Replicate(t.Context(), "all", "2", client.ReplicateOptions{}))
				time.Sleep(time.Second)
				home := s.brokers[1].Status().Incarnation
				s.kill(1)
				must(0, s.admin(3).RemoveMember(t.Context(), home))
				if must(0, s.admin(2).Drain(t.Context())); removed {
					must(0, s.admin(3).RemoveMember(t.Context(), s.brokers[2].Status().Incarnation))
				}
				time.Sleep(20 * time.Second)
				if status := s.brokers[2].Status(); status.Health.Status != "draining" || status.Archive.Orphans != 1 {
					t.Fatalf("with the only copy, it says %+v and %+v", status.Health, status.Archive)
				}
				must(a.Promote(t.Context(), "all", "2"))
				awaitRecording(t, a, "all", "to move on", func(r client.Recording) bool { return r.Home == "broker-3" || r.Home == "broker-4" })
				wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
			})
		})
	}
}

func TestADrainWaitsForDetachedFilesToBeTakenCareOf(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(3)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 60)
		must(a.Stop(t.Context(), "all"))
		must(a.Detach(t.Context(), "all", 40))
		wantCause(t, failure(a.Move(t.Context(), "all", "2")), client.ErrWrongState, "detached files")
		must(0, s.admin(1).Drain(t.Context()))
		awaitRecording(t, a, "all", "to say why it stays", func(r client.Recording) bool { return strings.Contains(r.Problem, "detached files") })
		must(a.Attach(t.Context(), "all"))
		eventually(t, "the drain", func() bool { return s.brokers[1].Health().Status == "drained" })
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), sent)
	})
}
