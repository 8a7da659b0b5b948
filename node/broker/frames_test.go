package broker_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/frontier"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/internal/reach"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
)

// speaker sends frames by hand, as a client that checks nothing would.
type speaker struct {
	net.Conn
	publication frontier.ID
	welcomed    bool
	pinged      bool
}

func (m *keyed) speak(kind network.Kind) *speaker {
	conn := must(network.DialKind(m.t.Context(), reach.Target{Pin: m.key.Pin()}.Dialer(nil), m.brokers[0].Addr(), kind))
	m.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &speaker{Conn: conn}
}

func (s *speaker) say(frames ...wire.Frame) {
	for _, f := range frames {
		if _, ok := f.(*wire.Ping); ok {
			s.pinged = true
		}
		body := append([]byte{byte(f.Type())}, codec.Marshal(f)...)
		_, _ = s.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body...)) // the answer tells
	}
}

// hear names the next frame that answers anything, and a refusal by its code.
func (s *speaker) hear() string {
	for {
		var length uint32
		if binary.Read(s, binary.LittleEndian, &length) != nil {
			return "closed"
		}
		body := make([]byte, length)
		must(io.ReadFull(s, body))
		switch f := must(wire.Decode(body)).(type) {
		case *wire.Brokers, *wire.Progress:
		case *wire.Welcome:
			s.welcomed = true
			return "Welcome"
		case *wire.Pong:
			if s.pinged || !s.welcomed { // a broker also sends them unasked, to those that it has let in
				return "Pong"
			}
		case *wire.Error:
			return "cut: " + string(f.Reason)
		case *wire.Refuse:
			return string(f.Cause.Reason)
		case *wire.Reject:
			return string(f.Cause.Reason)
		case *wire.Dismiss:
			return cmp.Or(string(f.Cause.Reason), "left")
		case *wire.Probed:
			return fmt.Sprint("wanted: ", f.Wanted)
		default:
			return wire.Name(f)
		}
	}
}

func (s *speaker) batch(subject string) *wire.Publish {
	var b wire.Builder
	b.Add(&wire.Entry{Sequence: 1, Subject: "own.a"})
	b.Add(&wire.Entry{Sequence: 2, Subject: subject})
	return &wire.Publish{Batch: b.Finish(s.publication, time.Now())}
}

// everyFrameType asks the decoder, so that a new type is found by itself.
func everyFrameType() (names []string) {
	for number := range 128 {
		f, err := wire.Decode([]byte{byte(number)})
		if err == nil {
			names = append(names, wire.Name(f))
		} else if name, known := strings.CutPrefix(err.Error(), "malformed "); known && !strings.HasPrefix(name, "frame") {
			names = append(names, strings.Fields(name)[0])
		}
	}
	return names
}

func TestEveryFrameTypeAsAStrangerAViewerAClientAndAnAdmin(t *testing.T) {
	t.Parallel()
	m, own := startKeyed(t, 1), []string{"own.>"}
	users := []admin.User{{}, {Name: "v", Role: admin.RoleViewer}, {Name: "c", Role: admin.RoleClient, Publish: own, Subscribe: own}, {Name: "a", Role: admin.RoleAdmin}}
	tokens := []string{"", m.add(users[1]), m.add(users[2]), m.add(users[3])}

	const cut, denied = "cut: malformed", "denied"
	type trial struct {
		// The last of the frames is the one on trial. What is heard is the answer to
		// the last that has one, or to a Ping after them.
		frames func(s *speaker) []wire.Frame
		want   [4]string
	}
	fixed := func(frames ...wire.Frame) func(*speaker) []wire.Frame {
		return func(*speaker) []wire.Frame { return frames }
	}
	publish := func(subject string) func(*speaker) []wire.Frame {
		return func(s *speaker) []wire.Frame {
			return []wire.Frame{&wire.Open{Publication: s.publication}, s.batch(subject)}
		}
	}
	subscribe := func(filter string) func(*speaker) []wire.Frame {
		return fixed(&wire.Subscribe{Interest: wire.Interest{Filter: filter, High: 255}})
	}
	join := func(filter string) func(*speaker) []wire.Frame {
		return fixed(&wire.Join{Group: "g", Filter: filter})
	}
	harmless := [4]string{cut, "Pong", "Pong", "Pong"}
	trials := []trial{
		{fixed(&wire.Hello{Version: 1}), [4]string{"cut: unauthorized", cut, cut, cut}},
		{fixed(&wire.Error{}), [4]string{cut, "closed", "closed", "closed"}},
		{fixed(&wire.Ping{}), harmless},
		{func(s *speaker) []wire.Frame { return publish("")(s)[:1] }, [4]string{cut, denied, "Resume", "Resume"}},
		{fixed(&wire.Open{Publication: frontier.ID{1}.For("somebody else")}), [4]string{cut, denied, denied, "Resume"}},
		{publish("own.b"), [4]string{cut, denied, "Ack", "Ack"}},
		{publish("other"), [4]string{cut, denied, denied, "Ack"}},
		{subscribe("own.a"), [4]string{cut, denied, "Subscribed", "Subscribed"}},
		{subscribe("other"), [4]string{cut, denied, denied, "Subscribed"}},
		{join("own.a"), [4]string{cut, denied, "Joined", "Joined"}},
		{join("*.a"), [4]string{cut, denied, denied, "Joined"}},
		// Whether anyone listens is told only to those who may publish there.
		{fixed(&wire.Probe{Subject: "own.unheard"}), [4]string{cut, "wanted: true", "wanted: false", "wanted: false"}},
		{fixed(&wire.Probe{Subject: "unheard"}), [4]string{cut, "wanted: true", "wanted: true", "wanted: false"}},
		// These reach only what the connection itself has opened.
		{fixed(&wire.End{}), harmless}, {fixed(&wire.Credit{Amount: 1}), harmless}, {fixed(&wire.Commit{}), harmless},
		{fixed(&wire.Unsubscribe{}), harmless}, {fixed(&wire.Withheld{Subject: "other"}), harmless},
		{fixed(&wire.Tune{}), harmless}, {fixed(&wire.Attach{}), harmless}, {fixed(&wire.Refill{}), harmless},
		{fixed(&wire.Settle{}), harmless}, {fixed(&wire.Leave{}), [4]string{cut, "left", "left", "left"}},
	}
	for _, f := range []wire.Frame{
		&wire.Pong{}, &wire.Welcome{}, &wire.Brokers{}, &wire.Move{}, &wire.Resume{}, &wire.Ack{}, &wire.Waiting{}, &wire.Refuse{},
		&wire.Subscribed{}, &wire.Deliver{Batch: new(speaker).batch("a").Batch}, &wire.Gap{}, &wire.Progress{}, &wire.Committed{}, &wire.Reject{},
		&wire.Joined{}, &wire.Deal{Batch: new(speaker).batch("a").Batch}, &wire.Dismiss{}, &wire.Missed{}, &wire.Probed{},
		&wire.TableMark{}, &wire.TableMarked{}, &wire.Tuned{}, &wire.Attached{}, &wire.Refilled{}, &wire.Detached{},
		&wire.LinkHello{}, &wire.Beat{}, &wire.Push{Batch: new(speaker).batch("a").Batch}, &wire.Holdings{}, &wire.Watch{}, &wire.Fetch{},
		&wire.Repair{Batch: new(speaker).batch("a").Batch}, &wire.Fetched{}, &wire.Strain{}, &wire.TableDigest{}, &wire.TableEntries{},
		&wire.Marker{}, &wire.Abandon{}, &wire.Report{}, &wire.Store{}, &wire.Stored{}, &wire.Query{}, &wire.Answer{}, &wire.Invite{},
	} {
		trials = append(trials, trial{fixed(f), [4]string{cut, cut, cut, cut}})
	}

	tried := map[string]bool{}
	for n, c := range trials {
		for i, user := range users {
			s := m.speak(network.KindClient)
			if s.publication = (frontier.ID{byte(n), byte(i)}).For(user.Name); i > 0 {
				if s.say(&wire.Hello{Version: 1, Token: tokens[i], PingInterval: time.Second}); s.hear() != "Welcome" {
					t.Fatalf("%s is not let in", user.Name)
				}
			}
			frames := c.frames(s)
			last := frames[len(frames)-1]
			if s.say(frames...); c.want == harmless {
				s.say(&wire.Ping{})
			}
			got := s.hear()
			for got == "Resume" && len(frames) > 1 {
				got = s.hear()
			}
			if tried[wire.Name(last)] = true; got != c.want[i] {
				t.Errorf("trial %d, %s as %q: got %s, want %s", n, wire.Name(last), user.Role, got, c.want[i])
			}
		}
	}
	names := everyFrameType()
	for _, name := range names {
		if !tried[name] {
			t.Errorf("the table has no row for %s", name)
		}
	}
	if len(names) != len(tried) {
		t.Errorf("the decoder knows %d types, and the table %d", len(names), len(tried))
	}

	// No token opens what nodes speak, since none is even asked for.
	for _, kind := range []network.Kind{network.KindLink, network.KindMembership, network.KindRaft, network.KindAgent} {
		s := m.speak(kind)
		s.say(&wire.LinkHello{Version: 1, Mesh: "default"})
		if answer, _ := io.ReadAll(s); string(answer) != network.KeyNeeded {
			t.Errorf("a stream of kind %c got %q", kind, answer)
		}
	}
}

func TestAStrangerGetsASmallLimitAndADeadline(t *testing.T) {
	t.Parallel()
	m := startKeyed(t, 1)
	s := m.speak(network.KindClient)
	must(s.Write(binary.LittleEndian.AppendUint32(nil, wire.HandshakeBytes+1)))
	if got := s.hear(); got != "cut: too_large" {
		t.Errorf("a long first frame got %s", got)
	}
	if got := m.speak(network.KindClient).hear(); got != "cut: unavailable" {
		t.Errorf("silence got %s", got)
	}
}
