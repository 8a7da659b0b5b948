package archive

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/pipe"
	"github.com/aether/aether/internal/wire"
)

var (
	seeds = flag.Int("seeds", 60, "how many seeds the model test runs")
	seed  = flag.Int("seed", 0, "the one seed that it runs")
)

// cursor has the publications that are recorded. Another only ever moves by marks.
type cursor [3]uint64

var unmatched = frontier.ID{9}

type entryModel struct {
	item
	before, after cursor
}

// model is a recording with no files: a list, of which the first are detached.
type model struct {
	name        string
	state       State
	entries     []entryModel
	detached    int
	start, stop uint64
	cursor      cursor
}

func (m model) items() (items []item) {
	for _, e := range m.entries[m.detached:] {
		items = append(items, e.item)
	}
	return items
}

// upTo keeps the first n entries.
func (m model) upTo(n int) model {
	if n < len(m.entries) {
		m.stop, m.cursor = m.entries[n].position, m.entries[n].before
		if n > m.detached {
			m.cursor = m.entries[n-1].after
		}
	}
	m.entries = slices.Clip(m.entries[:n])
	return m
}

// picture is all that a user can tell of a recording.
type picture struct {
	name        string
	state       State
	start, stop uint64
	items       []item
	cursor      cursor
}

func (p *picture) String() string {
	return fmt.Sprintf("%s in state %d from %d to %d, with cursor %v: %v", p.name, p.state, p.start, p.stop, p.cursor, p.items)
}

func (m model) picture() *picture {
	return &picture{m.name, m.state, m.start, m.stop, m.items(), m.cursor}
}

// pictureOf reads even a replica, and an active recording's last gaps.
func pictureOf(r *Recording) *picture {
	if r == nil {
		return nil
	}
	v := r.View()
	p := &picture{name: v.Name, state: v.State, start: v.Start(), stop: v.Stop}
	for i := range p.cursor {
		p.cursor[i] = r.Place().Cursor[frontier.ID{byte(i)}]
	}
	twin := r.store.newRecording(v.alone())
	twin.manifest.State, twin.tail = Stopped, r.tail
	p.items = must(replay(twin, pipe.Request{}, nil, nil))
	return p
}

// subject is a recording under test.
type subject struct {
	model
	id   string
	home int
	// mirror is what its replica on the other host has, if there is one.
	mirror *model
	// source is the recording that it is a copy of, and disturbed says that either has
	// since changed other than by the source's growing.
	source    *subject
	disturbed bool
}

type world struct {
	t        *testing.T
	random   *rand.Rand
	hosts    [2]*host
	subjects []*subject
	// away has the segments that were moved away, and loose every file that was ever detached.
	away  map[string][]byte
	loose map[string]bool
	story []string
	// seen counts the operations by outcome.
	seen map[string]int
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("%s\nafter: %s\nrepeat with: go test ./node/internal/archive -run Model -seed %s",
		fmt.Sprintf(format, args...), strings.Join(w.story[max(0, len(w.story)-25):], ", "), strings.TrimPrefix(w.t.Name(), "TestModel/"))
}

func (w *world) chance(in int) bool              { return w.random.IntN(in) == 0 }
func (w *world) recording(s *subject) *Recording { return w.hosts[s.home].Find(s.id) }

func (w *world) tell(op, outcome string) {
	w.story = append(w.story, op+" "+outcome)
	w.seen[strings.Fields(op)[0]+" "+outcome]++
}

// attempt runs an operation on a host, perhaps with a crash, a failed write or a full disk
// in the middle. It returns the error of one that met none, and reports whether it met one.
func (w *world) attempt(h *host, op string, run func() error) (struck bool, err error) {
	fault := []string{"crash", "crash", "failed write", "full disk", "", "", "", "", "", ""}[w.random.IntN(10)]
	switch h.dir.blown = false; fault {
	case "crash", "failed write":
		h.dir.left, h.dir.once = w.random.IntN(1<<w.random.IntN(7)), fault != "crash"
	case "full disk":
		h.dir.LeaveRoom(w.random.IntN(1 << w.random.IntN(15)))
	}
	err = run()
	h.dir.LeaveRoom(-1)
	switch h.dir.left = -2; {
	case fault == "full disk" && errors.Is(err, wire.ErrDiskFull):
	case h.dir.blown && (h.dir.dead || errors.Is(err, errUnsure) || w.chance(2) || op == "remove"):
		h.crash()
	case h.dir.blown && err != nil:
	case err != nil:
		w.tell(op, "refused")
		return false, err
	default:
		w.tell(op, "done")
		return false, nil
	}
	w.tell(op, fault)
	return true, err
}

// apply runs an operation that leaves a recording as it was or as after says, and
// nothing between. With a refusal, it must fail so and change nothing.
func (w *world) apply(s *subject, op string, refusal error, run func(*Recording) error, after func() model) (happened bool) {
	w.t.Helper()
	before := w.recording(s).Manifest()
	struck, err := w.attempt(w.hosts[s.home], op, func() error { return run(w.recording(s)) })
	if !struck && (!errors.Is(err, refusal) || refusal == nil && err != nil) {
		w.fail("%s: got %v, want %v", op, err, refusal)
	}
	happened = w.recording(s).Manifest().Revision != before.Revision
	if happened && (refusal != nil || errors.Is(err, wire.ErrDiskFull)) {
		w.fail("%s failed with %v, and changed the recording", op, err)
	}
	if err == nil && refusal == nil || happened {
		s.model = after()
	}
	return happened
}

func (w *world) audit() {
	w.t.Helper()
	for i, h := range w.hosts {
		known := maps.Clone(w.loose)
		held := 0
		for _, s := range w.subjects {
			want := s.mirror
			if s.home == i {
				want = &s.model
			}
			if want == nil {
				continue
			}
			r := h.Find(s.id)
			if got := pictureOf(r); !reflect.DeepEqual(got, want.picture()) {
				w.fail("on host %d:\n got %+v\nwant %+v", i, got, want.picture())
			}
			v := r.View()
			for _, segment := range v.Segments[:v.Detached] {
				w.loose[segment.File], known[segment.File] = true, true
			}
			for _, segment := range v.Live() {
				known[segment.File] = true
			}
			held++
		}
		if len(h.All()) != held {
			w.fail("host %d has %d recordings, and should have %d", i, len(h.All()), held)
		}
		for file := range must(h.Files()) {
			if id, _ := cutID(file); strings.HasSuffix(file, segmentSuffix) && !known[file] || id != "" && h.Find(id) == nil && !strings.HasSuffix(file, ".new") {
				w.fail("%s is left over on host %d", file, i)
			}
		}
	}
}

func (w *world) step() {
	if len(w.subjects) == 0 || len(w.subjects) < 4 && w.chance(12) {
		w.create()
		return
	}
	s := w.subjects[w.random.IntN(len(w.subjects))]
	operations := []func(*subject){
		w.record, w.record, w.record, w.record, w.record, w.stop, w.extend, w.replay, w.replay, w.truncate, w.detach, w.detach, w.deleteDetached,
		w.moveAway, w.attach, w.attach, w.migrate, w.compress, w.verify, w.backUp, w.replicate, w.replicate, w.copy, w.takeOver, w.remove, w.restart,
	}
	operations[w.random.IntN(len(operations))](s)
}

// TestModel runs random operations on two hosts, and after each compares all that they
// hold with plain lists.
func TestModel(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	first, last := 1, *seeds
	if *seed > 0 {
		first, last = *seed, *seed
	}
	for n := first; n <= last && !t.Failed(); n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			random := rand.New(rand.NewPCG(uint64(n), 8))
			build := []func(*rand.Rand) *host{newHost, newForgetfulHost}[n%2]
			w := &world{t: t, random: random, hosts: [2]*host{build(random), build(random)}, away: map[string][]byte{}, loose: map[string]bool{}, seen: seen}
			defer func() {
				if cause := recover(); cause != nil {
					w.fail("%v", cause)
				}
			}()
			for range 150 {
				w.step()
				w.audit()
			}
		})
	}
	t.Log(seen)
	for _, op := range []string{
		"create", "import", "record", "stop", "extend", "truncate", "detach", "purge", "delete-detached", "attach", "migrate", "compress", "replicate", "copy", "takeover", "remove",
	} {
		if *seed == 0 && !t.Failed() && (seen[op+" done"] == 0 || seen[op+" crash"] == 0) {
			t.Errorf("%s was done %d times and crashed in %d, so it is not tested", op, seen[op+" done"], seen[op+" crash"])
		}
	}
}
