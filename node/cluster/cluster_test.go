package cluster

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/cluster/internal/faults"
)

func soleMember(t *testing.T) (*rig, *member) {
	r := newRig(t, 1)
	m := r.members[0]
	m.cfg.Listen, m.cfg.Peers = "", nil
	return r, m
}

func TestSingleNodeRebuildsItsStateFromSnapshotAndLog(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r, m := soleMember(t)
		// A start that waited for an election's timeout would outlast the test.
		m.cfg.LeadershipTimeout = time.Hour
		if s := m.start().Status(); !s.Ready || s.Leader != s.ID || s.ClusterID == "" || len(s.Members) != 1 || m.Addr() != "" {
			t.Fatalf("after Start: %+v at %q", s, m.Addr())
		}
		m.submit("one")
		r.must(m.raft.Snapshot().Error())
		m.submit("two")
		before := m.Status()
		r.must(m.Close())
		_, err := m.Submit(r.ctx, nil)
		r.fails(err, ErrClosed)

		lines, _, restores := m.start().diary.read()
		if after := m.Status(); len(lines) != 2 || restores != 1 || after.ID != before.ID || after.ClusterID != before.ClusterID {
			t.Fatalf("after Start: %v from %d snapshots, and %+v in place of %+v", lines, restores, after, before)
		}
		if reply := m.submit("three"); reply != "3" {
			t.Fatalf("the first request of a new run got %q", reply)
		}
	})
}

func TestStartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	r := startRig(t, 1)
	for want, change := range map[string]func(*Config){
		"set Config.DataDir":   func(c *Config) { c.DataDir = "" },
		ErrLocked.Error():      func(c *Config) { c.DataDir = r.members[0].cfg.DataDir },
		"already in use":       func(c *Config) { c.Listen = r.members[0].cfg.Listen },
		"not a loopback":       func(c *Config) { c.Listen = "0.0.0.0:7100" },
		"write host:port":      func(c *Config) { c.Listen = "7100" },
		"cannot advertise":     func(c *Config) { c.Listen, c.Advertise = ":0", "0.0.0.0" },
		"not a member's":       func(c *Config) { c.Listen, c.Peers = ":0", []string{"alpha"} },
		"opens no port":        func(c *Config) { c.Peers = r.addresses() },
		"printable":            func(c *Config) { c.Name = "a\nb" },
		"make each at least":   func(c *Config) { c.LeadershipTimeout = 3 },
		"neither this member":  func(c *Config) { c.AppointedLeader = "nobody" },
		"sessions is negative": func(c *Config) { c.MaxSessions = -1 },
		"it is damaged: invali": func(c *Config) {
			r.must(os.WriteFile(filepath.Join(c.DataDir, logFile), bytes.Repeat([]byte("x"), 1<<16), 0o600))
		},
	} {
		cfg := Config{DataDir: t.TempDir(), Network: r.net.Host("operator")}
		change(&cfg)
		_, err := Start(r.ctx, cfg, new(diary))
		r.fails(err, want)
	}
}

func TestLogThatIsCutShortIsCalledDamaged(t *testing.T) {
	t.Parallel()
	r, m := soleMember(t)
	m.start().submit("echo " + strings.Repeat("x", 1<<20))
	m.kill()
	for _, size := range []int64{600 << 10, 40 << 10, 5000} {
		r.must(os.Truncate(filepath.Join(m.cfg.DataDir, logFile), size))
		r.fails(m.tryStart(), "it is damaged")
		r.fails(Rescue(m.cfg.DataDir), "it is damaged")
	}
}

func TestCloseKeepsWhatWasAnswered(t *testing.T) {
	t.Parallel()
	r, m := soleMember(t)
	m.start()
	var writers sync.WaitGroup
	answered := make([]int, 8)
	for i := range answered {
		writers.Go(func() {
			for ; ; answered[i]++ {
				if _, err := m.Submit(r.ctx, fmt.Append(nil, i)); err != nil {
					return
				}
			}
		})
	}
	r.await("the writers are busy", func() bool { return len(m.diary.texts()) > 100 })
	r.must(m.Close())
	writers.Wait()
	kept := strings.Join(m.start().diary.texts(), "")
	for i, want := range answered {
		if got := strings.Count(kept, fmt.Sprint(i)); got != want && got != want+1 {
			t.Errorf("writer %d had %d answers, and the log holds %d of its requests", i, want, got)
		}
	}
}

func TestWhatCannotBeReadStopsTheStart(t *testing.T) {
	t.Parallel()
	r, m := soleMember(t)
	m.start().submit("one")
	r.must(m.raft.Snapshot().Error())
	m.submit("two")
	last, term := m.raft.LastIndex(), m.raft.CurrentTerm()
	m.kill()
	m.diary = &diary{cannotRead: "snapshot"}
	r.fails(m.tryStart(), errUnreadable, "snapshot")
	m.diary = &diary{cannotRead: "two"}
	r.fails(m.tryStart(), errUnreadable, fmt.Sprint("entry ", last))

	d, err := openDataDir(m.cfg.DataDir, hclog.NewNullLogger())
	r.must(err)
	r.must(d.store.StoreLog(&raft.Log{Index: last + 1, Term: term, Data: []byte{format + 1}}))
	r.must(d.store.Close())
	m.diary = new(diary)
	r.fails(m.tryStart(), "format 2", "newer build")
}

func TestMemberThatCannotReadStopsAndTheRestGoOn(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old := r.members[0]
		old.kill()
		old.diary = &diary{cannotRead: "new"}
		r.must(old.tryStart())
		for _, request := range []string{"one", "new", "three"} {
			r.members[1].submit(request)
		}
		r.await("it has stopped", func() bool { return old.Err() != nil })
		r.fails(old.Sync(r.ctx), errUnreadable)
		s, err := Admin{Members: r.addresses(), Dial: r.net.Host("operator").Dial}.Status(r.ctx)
		if got := old.diary.texts(); err != nil || len(got) != 1 || !strings.Contains(s.Trouble, errUnreadable.Error()) {
			t.Fatalf("it applied %q and says %q, %v", got, s.Trouble, err)
		}
		old.kill()
		old.start().has("one", "new", "three")
	})
}

func TestMemberThatStopsAtLengthStillSaysWhy(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 1)
		r.members[0].stop(fmt.Errorf("unknown request %q", make([]byte, maxHandshakeBytes)))
		admin := Admin{Members: r.addresses(), Dial: r.net.Host("operator").Dial}
		if s, err := admin.Status(r.ctx); err != nil || !strings.HasPrefix(s.Trouble, "unknown request") {
			t.Fatalf("it says %q, %v", s.Trouble, err)
		}
		r.fails(admin.Appoint(r.ctx, "a"), "has stopped: unknown request")
	})
}

func TestElectionReplacesALostLeader(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		for i, m := range r.members {
			if reply := m.submit(m.cfg.Name); reply != fmt.Sprint(i+1) || len(m.diary.texts()) != i+1 {
				t.Fatalf("%s got %q, and has applied %q", m.cfg.Name, reply, m.diary.texts())
			}
		}
		old := r.leader(r.members...)
		term := old.Status().Term
		old.kill()
		rest := r.without(old)
		rest[0].submit("d")
		next := r.leader(rest...)
		r.await("the service is told", func() bool {
			_, roles, _ := next.diary.read()
			return roles[len(roles)-1] == Leader
		})
		if _, roles, _ := old.diary.read(); next.Status().Term <= term || roles[len(roles)-1] != Follower {
			t.Fatalf("after term %d comes %+v, and the old leader was told %v", term, next.Status(), roles)
		}
		// Raft's pauses between tries would by now have grown to 10 s.
		time.Sleep(patience / 4)
		began := time.Now()
		old.start().has("a", "b", "c", "d")
		if took := time.Since(began); took > testLeadership {
			t.Errorf("the old leader took %v to catch up", took)
		}
	})
}

func TestLeaderThatClosesHandsOver(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old, began := r.leader(r.members...), time.Now()
		r.must(old.Close())
		r.without(old)[0].submit("one")
		if took := time.Since(began); took >= old.cfg.silence()/2 {
			t.Fatalf("the others took %v to go on", took)
		}
	})
}

func TestSubmitIsAppliedOnceAcrossLeaders(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		ctx, enough := context.WithCancel(r.ctx)
		var writers sync.WaitGroup
		for i := range 12 {
			m := r.members[i%3]
			writers.Go(func() {
				for j := 0; ctx.Err() == nil; j++ {
					request := fmt.Sprintf("%d.%d", i, j)
					reply, err := m.Submit(r.ctx, []byte(request))
					if line := slices.Index(m.diary.texts(), request) + 1; err != nil || string(reply) != fmt.Sprint(line) {
						t.Errorf("%s is line %d, and got %q, %v", request, line, reply, err)
						return
					}
					pause(ctx, 5*time.Millisecond, nil)
				}
			})
		}
		for range 3 {
			// A leader that is deaf has its last entries committed without knowing it.
			old := r.leader(r.members...)
			applied := len(old.diary.texts())
			r.await("requests flow", func() bool { return len(old.diary.texts()) > applied+20 })
			r.net.Mute(faults.AnyHost, old.cfg.Name)
			r.leader(r.without(old)...)
			r.net.Heal()
		}
		enough()
		writers.Wait()
		r.must(r.members[0].Sync(r.ctx))
		all := r.members[0].diary.texts()
		r.members[1].has(all...)
		r.members[2].has(all...)
		if unique := slices.Compact(slices.Sorted(slices.Values(all))); len(unique) != len(all) {
			t.Fatalf("%d requests were applied twice", len(all)-len(unique))
		}
	})
}

func TestDeposedLeaderDecidesAndReadsNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old := r.leader(r.members...)
		term := old.Status().Term
		_, err := r.without(old)[0].SubmitAsLeader(r.ctx, term, []byte("follower"))
		r.fails(err, ErrNotLeader)
		_, err = old.SubmitAsLeader(r.ctx, term-1, []byte("earlier term"))
		r.fails(err, ErrNotLeader)

		r.net.Isolate(old.cfg.Name)
		r.fails(old.Sync(r.briefly()), context.DeadlineExceeded)
		_, err = old.SubmitAsLeader(r.ctx, term, []byte("cut off"))
		r.fails(err, ErrNotLeader)
		old.awaitTrouble("a majority is needed")
		_, err = old.Submit(r.briefly(), []byte("no leader"))
		r.fails(err, ErrNoLeader, context.DeadlineExceeded, r.without(old)[0].self.String(), r.without(old)[1].self.String())

		r.await("the new leader has decided", func() bool {
			next := r.leader(r.without(old)...)
			_, err = next.SubmitAsLeader(r.ctx, next.Status().Term, []byte("echo"))
			return err == nil
		})
		r.net.Heal()
		old.has()
	})
}

func TestLaggingMemberCatchesUpFromASnapshot(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 3)
		for _, m := range r.members {
			m.cfg.trailingEntries = 1
		}
		away, rest := r.start().members[0], r.members[1:]
		away.kill()
		want := []string{"timer far 24h", "two", "three", "four"}
		for _, request := range want {
			rest[0].submit(request)
		}
		for _, m := range rest {
			m.has(want...)
			r.must(m.raft.Snapshot().Error())
		}
		away.start().has(want...)
		var timers int
		away.machine.look(func(s *state) { timers = len(s.timers.queue) })
		if _, _, restores := away.diary.read(); restores == 0 || timers != 1 {
			t.Fatalf("it restored %d snapshots and has %d timers", restores, timers)
		}
	})
}

func TestTimersOutliveTheirLeaderAndTimeIsTheSameEverywhere(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := startRig(t, 3)
		old := r.leader(r.members...)
		// The leaders that follow have clocks that are an hour behind this one's.
		if reign := old.reign.Load(); reign != nil {
			reign.clock.notBefore(time.Now().Add(time.Hour).UnixNano())
		}
		for _, request := range []string{"timer never 24h", "cancel never", "timer bell 24h", "timer bell 500ms"} {
			old.submit(request)
		}
		old.kill()
		r.without(old)[0].awaitLine("rang bell")
		old.start()
		var first []diaryLine
		for i, m := range r.members {
			m.has("timer never 24h", "cancel never", "timer bell 24h", "timer bell 500ms", "rang bell")
			lines, _, _ := m.diary.read()
			if i == 0 {
				first = lines
			}
			inOrder := slices.IsSortedFunc(lines, func(a, b diaryLine) int { return a.At.Compare(b.At) })
			if !inOrder || !slices.Equal(lines, first) || lines[4].At.Sub(lines[3].At) < 500*time.Millisecond {
				t.Fatalf("%s has %v, and a has %v", m.cfg.Name, lines, first)
			}
		}
	})
}

func TestIdleClusterWritesNothing(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 3)
		for _, m := range r.members {
			m.cfg.LeadershipTimeout, m.cfg.SessionTimeout = 0, 0
		}
		r.start().connect(ClientOptions{})
		writes := func() (sum int) {
			for _, m := range r.members {
				m.has("open 1")
				stats := m.dir.store.Stats().TxStats
				sum += int(stats.GetWrite())
			}
			return sum
		}
		before := writes()
		time.Sleep(3 * snapshotCheck)
		if after := writes(); after != before {
			t.Fatalf("%d writes", after-before)
		}
	})
}

func TestMembersShareAPortOverTCP(t *testing.T) {
	t.Parallel()
	r := newRig(t, 3)
	var peers []string
	for _, m := range r.members {
		l, err := network.Host().Listen("127.0.0.1:0")
		r.must(err)
		mux := network.NewMux(l, network.KindRaft, network.KindHTTP)
		t.Cleanup(func() { _ = mux.Close() })
		m.cfg.Network, m.cfg.Listen, m.cfg.Advertise = network.Shared{Streams: mux.Listener(network.KindRaft)}, "", l.Addr().String()
		// A member must know itself under another spelling too.
		peers = append(peers, fmt.Sprint("[::ffff:127.0.0.1]:", network.Port(l.Addr())))
	}
	for _, m := range r.members {
		m.cfg.Peers = peers
	}
	r.start().members[0].submit("one")
	r.members[2].has("one")
}

func TestMemberTakesTheEntriesAfterItsSnapshotASecondTime(t *testing.T) {
	simulate(t, func(t *testing.T) {
		r := newRig(t, 3)
		for _, m := range r.members {
			m.cfg.trailingEntries = 1
		}
		leader := r.start().leader(r.members...)
		away := r.without(leader)[0]
		away.kill()
		want := []string{"one", "two", "three", "four"}
		for _, request := range want {
			leader.submit(request)
		}
		r.must(leader.raft.Snapshot().Error())
		last, term := leader.raft.LastIndex(), leader.raft.CurrentTerm()
		away.start().has(want...)
		leader.submit("five")
		away.has(append(want, "five")...)

		// This is what the leader sends if the answer to the entry after the snapshot is lost.
		again := raft.AppendEntriesRequest{
			RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(leader.self.id), Addr: []byte(leader.self.raftAddress())},
			Term:      term, PrevLogEntry: last, Entries: []*raft.Log{{}},
		}
		r.must(leader.dir.store.GetLog(last+1, again.Entries[0]))
		for _, again.PrevLogTerm = range []uint64{term - 1, term} {
			var answer raft.AppendEntriesResponse
			r.must(leader.transport.AppendEntries(raft.ServerID(away.self.id), away.self.raftAddress(), &again, &answer))
			if answer.Success != (again.PrevLogTerm == term) {
				t.Errorf("an entry that follows term %d, where the snapshot ends in %d, got %+v", again.PrevLogTerm, term, answer)
			}
		}
	})
}
