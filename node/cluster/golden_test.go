package cluster

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

var newGolden = flag.Bool("golden", false, "add the golden data directory of this build's format")

// writeGolden has every command both under a snapshot and in the log after it.
// A sole member that is appointed, and has removed another, fills the rest.
func writeGolden(t *testing.T, dir string) {
	r := newRig(t, 2)
	m := r.members[0]
	r.must(os.MkdirAll(filepath.Dir(dir), 0o700))
	r.must(os.Mkdir(dir, 0o700))
	m.cfg.DataDir, m.cfg.AppointedLeader, r.members[1].cfg.AppointedLeader = dir, "a", "a"
	r.start().must(m.RemoveMember(r.ctx, "b"))
	commitAll := func() {
		for _, c := range everyCommand {
			c.member, c.boot = m.self.id, m.dir.identity().boot
			_, _ = m.reign.Load().commit(r.ctx, c) // the second time, session 2 is gone
		}
	}
	commitAll()
	r.must(m.raft.Snapshot().Error())
	commitAll()
	m.kill()
}

func TestGoldenDirectoriesOpenWhole(t *testing.T) {
	current := fmt.Sprint("testdata/golden/v", format)
	if *newGolden {
		writeGolden(t, current)
	}
	dirs, _ := filepath.Glob("testdata/golden/*") // the pattern is well formed
	if !slices.Contains(dirs, filepath.FromSlash(current)) {
		t.Fatalf("%s is missing: add it with -golden", current)
	}
	for _, dir := range dirs {
		r, m := soleMember(t)
		r.must(os.CopyFS(m.cfg.DataDir, os.DirFS(dir)))
		m.start().has("open 1", "open 2", "send 1 3", "end 2: expired", "timer far 1000000h", "decided", "open 3", "decided")
		if _, _, restores := m.diary.read(); restores != 1 || m.Status().Appointed != m.self.id {
			t.Errorf("%s: %d snapshots led to %+v", dir, restores, m.Status())
		}
		m.machine.look(func(s *state) {
			one := s.byKey["one"]
			got := fmt.Sprintf("%d %s %s %s %d", one.received, one.unread, one.window.replies[0], s.timers.queue[0].name, len(s.removed))
			if want := "1 [3.1 3.2] 3 far 1"; got != want {
				t.Errorf("%s: the state has %q, want %q", dir, got, want)
			}
		})
	}
}
