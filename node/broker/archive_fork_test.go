package broker_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/aether/aether/node/client"
)

// wantKept reads all recordings, forks too.
func wantKept(t *testing.T, a *client.Archive, want []string) {
	t.Helper()
	time.Sleep(10 * time.Second) // for whatever would delete them
	var kept []string
	for _, r := range must(a.List(t.Context(), client.ListOptions{})) {
		payloads, _ := drain(t.Context(), must(a.Replay(t.Context(), r.ID, client.ReplayOptions{NoFollow: true}))) // one may be damaged
		kept = append(kept, payloads...)
	}
	slices.Sort(kept)
	wantEqual(t, "the archive", slices.Compact(kept), want)
}

func TestAMigrationThatNoReplicaHasOutlastsATakeover(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c, near := s.connect(3), s.connect(1).Archive()
		a := c.Archive()
		must(a.Record(t.Context(), "old", ">", small))
		sent := publish(t, c, "x", 0, 50)
		must(a.Stop(t.Context(), "old"))
		must(a.Record(t.Context(), "new", ">", client.RecordOptions{After: "old", SegmentBytes: 4096}))
		sent = append(sent, publish(t, c, "x", 50, 60)...)
		must(a.Stop(t.Context(), "new"))
		must(a.Replicate(t.Context(), "new", "2", following))
		time.Sleep(time.Second)

		// The home still has most of the mesh when it migrates, and the replica never hears of it.
		s.isolate(2, true)
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		requireError(t, failure(near.Migrate(ctx, "old", "new")), "deadline")
		s.isolate(3, true)
		s.kill(1)
		s.isolate(3, false)
		s.isolate(2, false)
		time.Sleep(10 * time.Second)
		if must(a.Get(t.Context(), "new")).Home != "broker-2" {
			must(a.Promote(t.Context(), "new", "2"))
		}
		s.start(1)
		s.awaitLinks(3)
		wantKept(t, a, sent)
	})
}

func TestAttachedFilesOutlastThePromotionOfAReplicaThatLacksThem(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(3)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 60)
		must(a.Stop(t.Context(), "all"))
		r, cold := must(a.Detach(t.Context(), "all", 40)), t.TempDir()
		move := func(from, to string) {
			for _, segment := range r.Segments {
				if segment.StopPosition <= r.StartPosition {
					must(0, os.Rename(filepath.Join(from, segment.File), filepath.Join(to, segment.File)))
				}
			}
		}
		move(r.Directory, cold)
		must(a.DeleteDetached(t.Context(), "all"))
		must(a.Replicate(t.Context(), "all", "2", client.ReplicateOptions{}))
		move(cold, r.Directory)
		must(a.Attach(t.Context(), "all"))

		s.kill(1)
		time.Sleep(10 * time.Second)
		must(a.Promote(t.Context(), "all", "2"))
		s.start(1)
		s.awaitLinks(3)
		wantKept(t, a, sent)
	})
}

func TestPromotingOneReplicaDeletesNoOther(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(3)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 5)
		time.Sleep(time.Second)
		must(a.Replicate(t.Context(), "all", "2", client.ReplicateOptions{}))
		sent = append(sent, publish(t, c, "x", 5, 60)...)
		must(a.Stop(t.Context(), "all"))
		must(a.Replicate(t.Context(), "all", "3", client.ReplicateOptions{}))
		time.Sleep(time.Second)

		s.kill(1)
		time.Sleep(10 * time.Second)
		wantCause(t, failure(a.Extend(t.Context(), "all")), client.ErrUnavailable, "promote the replica on broker-3")
		must(a.Promote(t.Context(), "all", "2"))
		must(a.Stop(t.Context(), "all"))
		time.Sleep(10 * time.Second)
		must(a.Replicate(t.Context(), "all", "3", client.ReplicateOptions{}))
		wantKept(t, a, sent)
	})
}

func TestAReplicaKeepsWhatItsHomeLostInACrash(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(file string) error{
		"deleted": os.Remove,
		"rotten": func(file string) error {
			data := must(os.ReadFile(file))
			data[len(data)/2] ^= 1
			return os.WriteFile(file, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, 3, func(t *testing.T, s *site) {
				c := s.connect(3)
				a := c.Archive()
				must(a.Record(t.Context(), "all", ">", client.RecordOptions{Home: "1"}))
				must(a.Replicate(t.Context(), "all", "2", following))
				var sent []string
				for i := range 20 {
					sent = append(sent, publish(t, c, "x", i, i+1)...)
					time.Sleep(50 * time.Millisecond)
				}
				time.Sleep(time.Second)

				// A copy from before the stop is what kill -9 leaves.
				dir, image := filepath.Join(s.configs[1].DataDir, "archive"), filepath.Join(t.TempDir(), "archive")
				must(0, os.CopyFS(image, os.DirFS(dir)))
				s.kill(1)
				must(0, os.RemoveAll(dir))
				must(0, os.Rename(image, dir))
				must(0, harm(must(filepath.Glob(filepath.Join(dir, "*.segment")))[0]))
				s.start(1)
				s.awaitLinks(3)
				must(a.Stop(t.Context(), "all"))
				time.Sleep(10 * time.Second)
				wantEqual(t, "the fork", replayed(t, a, onlyFork(t, a, "all"), client.ReplayOptions{}), sent)
			})
		})
	}
}

func TestAPromotedReplicaMeetsAHomeThatItNeverKnew(t *testing.T) {
	onSite(t, 3, func(t *testing.T, s *site) {
		c := s.connect(3)
		a := c.Archive()
		must(a.Record(t.Context(), "all", ">", small))
		sent := publish(t, c, "x", 0, 5)
		time.Sleep(time.Second)
		must(a.Replicate(t.Context(), "all", "3", client.ReplicateOptions{}))
		must(a.Move(t.Context(), "all", "2"))
		sent = append(sent, publish(t, c, "x", 5, 60)...)
		must(a.Stop(t.Context(), "all"))
		s.kill(2)
		time.Sleep(10 * time.Second)
		must(a.Promote(t.Context(), "all", "3"))
		s.start(2)
		s.awaitLinks(3)
		must(0, s.admin(2).Drain(t.Context()))
		eventually(t, "the drain", func() bool { return s.brokers[2].Health().Status == "drained" })
		wantKept(t, a, sent)
	})
}

func onlyFork(t *testing.T, a *client.Archive, name string) string {
	t.Helper()
	forks := must(a.List(t.Context(), client.ListOptions{Name: name + ".fork-"}))
	if len(forks) != 1 {
		t.Fatalf("the catalog is %+v", must(a.List(t.Context(), client.ListOptions{})))
	}
	return forks[0].Name
}
