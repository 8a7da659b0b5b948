package broker_test

import (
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
						awaitRecording(t, a, "all", "to be taken over", func(r client.Recording) bool { return r.Home == fmt.Sprint("broker-", 3-home) })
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
		awaitRecording(t, a, "all", "to be taken over", func(r client.Recording) bool { return r.Home == "broker-2" })
		sent := publish(t, s.connect(3), "y", 0, 3)
		awaitRecording(t, near.Archive(), "all", "to go on alone", func(r client.Recording) bool { return !r.Replicas[0].InSync })
		time.Sleep(time.Second)

		s.isolate(1, false)
		s.awaitLinks(3)
		awaitRecording(t, a, "all", "to have its replica again", func(r client.Recording) bool { return guarded(r) && r.StopPosition == 4 })
		wantEqual(t, "the recording", replayed(t, a, "all", client.ReplayOptions{}), append(sent, "apart"))
		forks := must(a.List(t.Context(), client.ListOptions{Name: "all.fork-"}))
		if len(forks) != 1 {
			t.Fatalf("the catalog is %+v", must(a.List(t.Context(), client.ListOptions{})))
		}
		wantEqual(t, "the fork", replayed(t, a, forks[0].Name, client.ReplayOptions{})[:1], []string{"apart"})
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

func TestACopyInAnotherMeshOutlastsACutAndIsOnlyAddedTo(t *testing.T) {
	onSite(t, 1, func(t *testing.T, s *site) {
		s.add(9, broker.Config{MeshID: "far"})
		c, far := s.connect(1), s.connect(9).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		wantCause(t, failure(a.Replicate(t.Context(), "all", address(8), following)), client.ErrUnavailable, "does not answer")
		must(far.Record(t.Context(), "taken", ">", client.RecordOptions{}))
		wantCause(t, failure(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{As: "taken"})), client.ErrRecordingExists, "no copy of this one")
		if r := must(a.Replicate(t.Context(), "all", address(9), following)); len(r.Replicas) != 1 {
			t.Errorf("it has the replicas %+v", r.Replicas)
		}
		followed := follow(t, far, "all")
		s.isolate(9, true)
		sent := publish(t, c, "x", 0, 60)
		awaitRecording(t, a, "all", "to have them", func(r client.Recording) bool { return r.StopPosition == 60 && r.Replicas[0].Problem != "" })
		wantCause(t, failure(a.Purge(t.Context(), "all", 60)), client.ErrWrongState, "has yet to fetch")
		s.isolate(9, false)
		awaitRecording(t, a, "all", "to be copied", func(r client.Recording) bool { return r.Replicas[0].Position == 60 })
		must(a.Purge(t.Context(), "all", 60))
		must(a.Stop(t.Context(), "all"))
		wantEqual(t, "the copy", must(followed()), sent)
		awaitRecording(t, a, "all", "to let go of its copy", func(r client.Recording) bool { return len(r.Replicas) == 0 })

		must(a.Extend(t.Context(), "all"))
		sent = append(sent, publish(t, c, "x", 60, 70)...)
		must(a.Stop(t.Context(), "all"))
		must(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{}))
		wantEqual(t, "the copy", replayed(t, far, "all", client.ReplayOptions{}), sent)
		must(a.Truncate(t.Context(), "all", 65))
		requireError(t, failure(a.Replicate(t.Context(), "all", address(9), client.ReplicateOptions{})), "has been truncated")
		if r := must(far.Get(t.Context(), "all")); r.State != admin.RecordingStopped || r.StopPosition != 70 {
			t.Errorf("after a refusal the copy is %s at %d", r.State, r.StopPosition)
		}
	})
}
