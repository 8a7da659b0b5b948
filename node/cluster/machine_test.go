package cluster

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// bench drives a machine with no Raft.
type bench struct {
	*machine
	diary *diary
}

func newBench() bench {
	d := new(diary)
	b := bench{newMachine(d, func(error) {}, func() {}), d}
	b.StoreConfiguration(1, alone(peer{id: "m"}))
	return b
}

func (b bench) apply(at time.Duration, commands ...command) []outcome {
	outcomes, _ := b.Apply(&raft.Log{Index: b.state.index + 1, Term: 1, Data: seal(&entry{1, int64(at), commands})}).([]outcome)
	return outcomes
}

func (b bench) save(t testing.TB) []byte {
	saved, err := b.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	return saved.(snapshot)
}

func (b bench) restore(saved []byte) error { return b.Restore(io.NopCloser(bytes.NewReader(saved))) }

func decide(request string) command { return command{kind: commandDecide, body: []byte(request)} }

func request(number, floor uint64, body string) command {
	return command{kind: commandRequest, session: 1, ticket: ticket{number, floor}, body: []byte(body)}
}

func submission(boot, number uint64, body string) command {
	return command{kind: commandSubmit, member: "m", boot: boot, ticket: ticket{number: number}, body: []byte(body)}
}

// everyCommand leaves something in each part of the state.
var everyCommand = []command{
	{kind: commandTick},
	{kind: commandOpen, key: "one", maxSessions: 2},
	{kind: commandOpen, key: "two", maxSessions: 2},
	request(0, 0, "send 1 3"),
	{kind: commandReceived, session: 1, received: 1},
	{kind: commandClose, session: 2, reason: Expired},
	submission(1, 0, "timer far 1000000h"),
	decide("decided"),
}

func TestRepeatsAreAnsweredAndNotAppliedEvenAfterASnapshot(t *testing.T) {
	b := newBench()
	for i, step := range []struct {
		command command
		// want is empty for a refusal.
		want string
	}{
		{request(1, 0, "b"), "2"},
		{request(0, 0, "a"), "3"},
		{request(1, 0, "b"), "2"},
		{request(3, 3, "d"), "4"},
		{request(1, 0, "b, from a stream that was given up"), ""},
		{request(2, 0, "c, which its sender gave up"), ""},
		{request(3+maxOpenRequests, 3, "too far ahead"), ""},
		{request(1<<63, 1<<63, "far ahead"), "5"},
		{submission(5, 0, "x"), "6"},
		{submission(5, 0, "x"), "6"},
		{submission(6, 0, "y"), "7"},
		{submission(5, 1, "from the last run"), ""},
	} {
		outcomes := b.apply(0, command{kind: commandOpen, key: "k", maxSessions: 1}, step.command)
		if o := outcomes[1]; outcomes[0].session != 1 || string(o.reply) != step.want || (o.err != nil) != (step.want == "") {
			t.Fatalf("step %d: %+v, want %q", i, outcomes, step.want)
		}
		saved := b.save(t)
		if b = newBench(); b.restore(saved) != nil || !bytes.Equal(b.save(t), saved) {
			t.Fatalf("step %d: the snapshot does not give the state back", i)
		}
	}
}

func TestKeptRepliesAreBoundedInBytesAndStillNothingIsAppliedTwice(t *testing.T) {
	t.Parallel()
	bulk := make([]byte, maxMessageBytes+1)
	largest := bulk[:maxMessageBytes]
	var w window
	for number, reply := range [][]byte{largest, bulk[:1], largest, largest} {
		w.keep(uint64(number), reply)
	}
	ask := func(number uint64, reply []byte) ([]byte, error) {
		return w.once(ticket{number: number}, func() []byte {
			if reply == nil {
				t.Fatalf("request %d is applied again", number)
			}
			return reply
		})
	}
	for i, reply := range [][]byte{largest, bulk, bulk[:2]} {
		if got, err := ask(uint64(4+i), reply); len(got) != len(reply) || err != nil {
			t.Fatalf("a reply of %d bytes came as %d, %v", len(reply), len(got), err)
		}
	}
	// Zero stands for a reply that was dropped.
	check := func(sizes ...int) {
		t.Helper()
		total := 0
		for i, size := range sizes {
			total += size
			if got, err := ask(w.floor+uint64(i), nil); len(got) != size || errors.Is(err, errReplyDropped) != (size == 0) {
				t.Errorf("request %d got %d bytes again, %v", w.floor+uint64(i), len(got), err)
			}
		}
		if w.replyBytes != total || len(w.replies)+len(w.dropped) != len(sizes) {
			t.Errorf("it counts %d bytes in %d replies, and %d that were dropped", w.replyBytes, len(w.replies), len(w.dropped))
		}
	}
	check(0, 1, maxMessageBytes, maxMessageBytes, maxMessageBytes, 0, 2)

	w.raise(5)
	saved := seal(&w)
	if w = (window{}); unseal(saved, &w) != nil {
		t.Fatal("its snapshot cannot be read")
	}
	check(0, 2)
}

func TestEntryFromAnEarlierReignIsVoid(t *testing.T) {
	b := newBench()
	b.Apply(&raft.Log{Index: 2, Term: 3, Data: seal(&entry{term: 1, commands: []command{decide("stale")}})})
	if got := b.diary.texts(); len(got) != 0 || b.applied.Load() != 2 {
		t.Fatalf("applied %q, up to %d", got, b.applied.Load())
	}
}

func TestTimersFireInOrderBeforeTheRequestsOfTheirEntry(t *testing.T) {
	b := newBench()
	b.apply(time.Second, decide("timer z 2s"), decide("timer y 2s"), decide("timer x 1s"), decide("timer w 2500000h"))
	b.apply(0, decide("slow clock"))
	b.apply(3*time.Second, decide("cancel y"))
	lines, _, _ := b.diary.read()
	if got := b.diary.texts()[4:]; !slices.Equal(got, []string{"slow clock", "rang x", "rang z", "rang y", "cancel y"}) || lines[4].At != lines[0].At {
		t.Fatalf("got %v", lines)
	}
}

func TestTimerThatSetsItselfWaitsForTheNextEntry(t *testing.T) {
	var all timers
	all.set("again", 0)
	fired := 0
	all.fire(1, func(name string) {
		if fired++; fired < 5 {
			all.set(name, 0)
		}
	})
	if fired != 1 {
		t.Fatalf("it fired %d times", fired)
	}
}

func TestTimerSetInThePastHoldsUpNoOther(t *testing.T) {
	b := newBench()
	b.service = restless{b.diary}
	b.apply(0, decide("timer restless 1s"), decide("timer lease 2s"))
	b.apply(3*time.Second, decide("renew"))
	if got := b.diary.texts()[2:]; !slices.Equal(got, []string{"rang restless", "rang lease", "renew"}) {
		t.Fatalf("got %q", got)
	}
}

// restless sets a timer again for as soon as may be.
type restless struct{ *diary }

func (r restless) OnTimer(step *Step, timer string) {
	r.diary.OnTimer(step, timer)
	step.SetTimer("restless", time.Time{})
}
