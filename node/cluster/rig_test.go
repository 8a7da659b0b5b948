package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/cluster/internal/faults"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	testLeadership = 900 * time.Millisecond
	// patience only bounds a test that is failing.
	patience = 60 * time.Second
)

// simulate runs a test on a clock that stands still while anything computes or
// syncs, so that a busy machine causes no election.
func simulate(t *testing.T, test func(*testing.T)) {
	t.Parallel()
	bubble.Test(t, test)
}

// diary is a service that writes down what it is told, and obeys a few words.
type diary struct {
	mu       sync.Mutex
	lines    []diaryLine
	roles    []Role
	restores int
	// cannotRead is a request that halts it, or "snapshot".
	cannotRead string
}

type diaryLine struct {
	At   time.Time
	Text string
}

var errUnreadable = errors.New("it is from a newer build")

func (d *diary) write(step *Step, format string, args ...any) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lines = append(d.lines, diaryLine{step.Now(), fmt.Sprintf(format, args...)})
	return len(d.lines)
}

func (d *diary) OnStart(snapshot []byte) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lines = nil; snapshot == nil {
		return nil
	}
	if d.restores++; d.cannotRead == "snapshot" {
		return errUnreadable
	}
	return json.Unmarshal(snapshot, &d.lines)
}

// OnMessage replies with the number of the request's line.
func (d *diary) OnMessage(step *Step, session SessionID, request []byte) []byte {
	if d.cannotRead != "" && string(request) == d.cannotRead {
		step.Halt(errUnreadable)
		return nil
	}
	switch words := append(strings.SplitN(string(request), " ", 3), "", ""); words[0] {
	case "timer":
		after, _ := time.ParseDuration(words[2])
		step.SetTimer(words[1], step.Now().Add(after))
	case "cancel":
		step.CancelTimer(words[1])
	case "send":
		var to, count int
		_, _ = fmt.Sscan(words[1]+" "+words[2], &to, &count)
		for i := range count {
			step.Send(SessionID(to), fmt.Appendf(nil, "%d.%d", len(d.lines)+1, i))
		}
	case "quit":
		step.Send(session, []byte("bye"))
		step.CloseSession(session)
	case "echo":
		return request
	case "double":
		return slices.Concat(request, request)
	}
	return fmt.Append(nil, d.write(step, "%s", request))
}

func (d *diary) OnOpen(step *Step, session SessionID) { d.write(step, "open %d", session) }
func (d *diary) OnTimer(step *Step, timer string)     { d.write(step, "rang %s", timer) }
func (d *diary) OnSnapshot() ([]byte, error)          { return json.Marshal(d.lines) }

func (d *diary) OnClose(step *Step, session SessionID, reason CloseReason) {
	d.write(step, "end %d: %v", session, reason)
}

func (d *diary) OnRoleChange(role Role, _ uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.roles = append(d.roles, role)
}

func (d *diary) read() (lines []diaryLine, roles []Role, restores int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.lines), slices.Clone(d.roles), d.restores
}

func (d *diary) texts() []string {
	lines, _, _ := d.read()
	var texts []string
	for _, line := range lines {
		texts = append(texts, line.Text)
	}
	return texts
}

// rig is a cluster in one process.
type rig struct {
	t       testing.TB
	ctx     context.Context
	net     *faults.Network
	members []*member
	// service is nil for a diary.
	service func() Service
}

type member struct {
	*Node
	rig   *rig
	cfg   Config
	diary *diary
}

// newRig prepares the members a, b, c and so on, with each other as peers.
func newRig(t testing.TB, size int) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, net: faults.New(network.NewMemory())}
	for range size {
		r.add()
	}
	for _, m := range r.members {
		m.cfg.Peers = r.addresses()
	}
	return r
}

func startRig(t testing.TB, size int) *rig { return newRig(t, size).start() }

func (r *rig) add() *member {
	name := string(rune('a' + len(r.members)))
	m := &member{rig: r, cfg: Config{
		DataDir: r.t.TempDir(), Name: name, Listen: fmt.Sprintf("127.0.0.1:%d", 7001+len(r.members)),
		Peers: r.addresses(), Network: r.net.Host(name), LeadershipTimeout: testLeadership, SessionTimeout: patience,
		Logger: slog.New(slog.NewTextHandler(r.t.Output(), nil)).With("on", name),
	}}
	r.members = append(r.members, m)
	r.t.Cleanup(m.kill)
	return m
}

func (r *rig) addresses() (all []string) {
	for _, m := range r.members {
		all = append(all, m.cfg.Listen)
	}
	return all
}

func (r *rig) start() *rig {
	r.t.Helper()
	for _, m := range r.members {
		m.start()
	}
	r.whole(r.members...)
	return r
}

func (m *member) tryStart() error {
	var service Service = m.diary
	if m.rig.service != nil {
		service = m.rig.service()
	}
	n, err := Start(m.rig.ctx, m.cfg, service)
	if err == nil {
		m.Node = n
	}
	return err
}

func (m *member) start() *member {
	m.rig.t.Helper()
	m.diary = new(diary)
	m.rig.must(m.tryStart())
	return m
}

// kill stops a member with no word to the others.
func (m *member) kill() {
	if m.Node != nil {
		if err := m.close(); err != nil {
			m.rig.t.Error(err)
		}
	}
}

func (m *member) wipe() *member {
	m.kill()
	m.cfg.DataDir = m.rig.t.TempDir()
	m.rig.t.Cleanup(m.kill)
	return m
}

func (m *member) submit(request string) string {
	m.rig.t.Helper()
	reply, err := m.Submit(m.rig.ctx, []byte(request))
	m.rig.must(err)
	return string(reply)
}

// has checks the whole of an up-to-date diary.
func (m *member) has(want ...string) {
	m.rig.t.Helper()
	m.rig.must(m.Sync(m.rig.ctx))
	if got := m.diary.texts(); !slices.Equal(got, want) {
		m.rig.t.Fatalf("%s has %q, want %q", m.cfg.Name, got, want)
	}
}

func (m *member) awaitLine(text string) {
	m.rig.t.Helper()
	m.rig.await(m.cfg.Name+" has "+text, func() bool { return slices.Contains(m.diary.texts(), text) })
}

func (m *member) awaitTrouble(text string) {
	m.rig.t.Helper()
	m.rig.await(m.cfg.Name+" says "+text, func() bool { return strings.Contains(m.Status().Trouble, text) })
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// fails checks an error against sentinels and pieces of text.
func (r *rig) fails(err error, wants ...any) {
	r.t.Helper()
	for _, want := range wants {
		sentinel, _ := want.(error)
		if text, _ := want.(string); err == nil || !strings.Contains(err.Error(), text) || sentinel != nil && !errors.Is(err, sentinel) {
			r.t.Fatalf("the error is %v, want one with %q", err, want)
		}
	}
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for !done() {
		if !pause(r.ctx, 5*time.Millisecond, nil) {
			for _, m := range r.members {
				if m.Node != nil {
					r.t.Logf("%s: %+v", m.cfg.Name, m.Status())
				}
			}
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// briefly is for a call that cannot succeed.
func (r *rig) briefly() context.Context {
	ctx, cancel := context.WithTimeout(r.ctx, testLeadership/9)
	r.t.Cleanup(cancel)
	return ctx
}

// leader waits until one of the members is ready, and the rest follow it.
func (r *rig) leader(among ...*member) (leader *member) {
	r.t.Helper()
	r.await("there is a leader", func() bool {
		i := slices.IndexFunc(among, func(m *member) bool { return m.Status().Ready })
		if i < 0 {
			return false
		}
		leader = among[i]
		return !slices.ContainsFunc(among, func(m *member) bool { return m.Status().Leader != leader.self.id })
	})
	return leader
}

// whole waits until each member knows just these, as voters that are in touch.
func (r *rig) whole(members ...*member) *member {
	r.t.Helper()
	r.await("the cluster is whole", func() bool {
		for _, m := range members {
			s := m.Status()
			for _, other := range members {
				seen, _ := s.member(other.self.id)
				if recorded, _ := m.recorded(other.self.id); recorded != other.self || !seen.Voter || !seen.InTouch || len(s.Members) != len(members) {
					return false
				}
			}
		}
		return true
	})
	return r.leader(members...)
}

func (r *rig) without(gone ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return slices.Contains(gone, m) })
}

func (r *rig) connect(cfg ClientOptions) *Client {
	r.t.Helper()
	if cfg.Members == nil {
		cfg.Members = r.addresses()
	}
	cfg.Dial = r.net.Host("client").Dial
	c, err := Connect(r.ctx, cfg)
	r.must(err)
	r.t.Cleanup(func() {
		c.stop(errClientClosed)
		_ = c.Close()
	})
	return c
}
