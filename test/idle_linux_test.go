package test

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/aether/aether/node/client"
)

// idleMesh has had some work, and keeps on each broker a publisher and a
// durable subscriber that have nothing more to do.
func idleMesh(t testing.TB, brokers int, flags ...string) []*broker {
	t.Helper()
	mesh, ctx := startMesh(t, brokers, flags...), withPatience(t)
	for _, b := range mesh {
		name := fmt.Sprint("idle-", b.id)
		s, err := connectTo(t, b).Subscribe(ctx, name, client.SubscribeOptions{Durable: name})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := connectTo(t, b).Publish(ctx, name, []byte("the last")); err != nil {
			t.Fatal(err)
		}
		receive(t, []*client.Subscription{s}, 1, nil)
		if err := s.Commit(ctx); err != nil {
			t.Fatal(err)
		}
	}
	awaitHeld(brokers, mesh...)
	takeSnapshot(t, mesh[0])
	return mesh
}

// dataFiles describes every file and directory, so that any write shows.
func dataFiles(t testing.TB, mesh []*broker) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, b := range mesh {
		err := filepath.WalkDir(b.dataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			if info, err := entry.Info(); err == nil { // else it has just been renamed, which its directory shows
				data, _ := os.ReadFile(path) // a directory has none
				files[path] = fmt.Sprintf("%d bytes, checksum %08x, changed %v", len(data), crc32.ChecksumIEEE(data), info.ModTime())
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// awaitRounds waits until every broker has stored a number of new snapshots.
func awaitRounds(mesh []*broker, rounds int) {
	seen := map[*broker]map[string]bool{}
	mesh[0].await("take snapshots", func() bool {
		done := true
		for _, b := range mesh {
			if seen[b] == nil {
				seen[b] = map[string]bool{}
			}
			if latest := b.status().LatestSnapshot; latest != nil {
				seen[b][latest.SnapshotID] = true
			}
			done = done && len(seen[b]) > rounds
		}
		return done
	})
}

func TestAnIdleBrokerWritesNothing(t *testing.T) {
	t.Parallel()
	for _, brokers := range []int{1, 3} {
		t.Run(fmt.Sprint(brokers, " brokers"), func(t *testing.T) {
			t.Parallel()
			// On a busy machine a link that timed out would be a change to record.
			mesh := idleMesh(t, brokers, "--config", configFile(t, "snapshot: {interval: 250ms}\ngossip: {heartbeat_timeout: 1m}"))
			awaitRounds(mesh, 4) // the last commit reaches every table
			before := dataFiles(t, mesh)
			c := measure(mesh, func() { awaitRounds(mesh, 10) })
			if after := dataFiles(t, mesh); !maps.Equal(before, after) {
				maps.DeleteFunc(after, func(path, state string) bool { return before[path] == state })
				t.Errorf("these changed: %v", after)
			}
			if c.writtenBytes > 0 {
				t.Errorf("the brokers wrote %d bytes, and logged %d lines", c.writtenBytes, c.logLines)
			}
		})
	}
}
