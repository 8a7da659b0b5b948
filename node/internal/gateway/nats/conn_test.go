package nats

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/gateway"
)

var (
	bigPub = "PUB big 60000\r\n" + strings.Repeat("x", 60000) + "\r\n"
	bigMsg = strings.Replace(bigPub, "PUB big", "MSG big 1", 1)
)

func TestASilentClientGetsTwoPingsAndIsThenStale(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	silent, awake := s.join(0, quiet), s.join(0, quiet)
	for range maxPings {
		s.Run(pingInterval)
		silent.expect("PING\r\n")
		awake.expect("PING\r\n")
		awake.write("PONG\r\n")
	}
	s.Run(pingInterval)
	silent.expectLast("-ERR 'Stale Connection'\r\n")
	awake.expect("PING\r\n")
}

func TestAClientThatSaysNothingIsTimedOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	c := s.dial(0)
	c.write("CONNECT {")
	s.Run(10 * time.Second)
	c.expectLast("-ERR 'Authentication Timeout'\r\n")
}

func TestAStrangerLearnsNothingAndHasNothingKept(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	s.servers[0].keyed = true
	remote := Peer{Local: "192.0.2.1:4222", Remote: "192.0.2.9:1", NeedsTLS: true}
	c := s.dialAs(0, remote, auth.Caller{TLS: true})
	for word, want := range map[string]bool{"auth_required": true, "tls_required": true, "tls_available": false, "connect_urls": false, "cluster": false, "server_name": false} {
		if strings.Contains(c.greeting, word) != want {
			t.Errorf("%s is wrong in %s", word, c.greeting)
		}
	}
	c.write("PUB a 8000000\r\n")
	if c.expectLast("-ERR 'Authorization Violation'\r\n"); c.next != 0 {
		t.Errorf("it asked for %d bytes", c.next)
	}
	c = s.dialAs(0, remote, auth.Caller{Exposed: true})
	c.write(`CONNECT {"auth_token":"x"}` + "\r\n")
	c.expectLast("-ERR 'Secure Connection - TLS Required'\r\n")
	c = s.dialAs(0, remote, auth.Caller{TLS: true})
	c.broker.Do(c.broker.Engine.Stop)
	if last := c.read(); strings.Contains(last, c.broker.Config.Self.Name()) || !c.closed {
		t.Errorf("at a stop the last words are %q, and closed is %v", last, c.closed)
	}
}

func TestLimitsAreToldInTheWordsThatLibrariesKnow(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, func(cfg *engine.Config) {
		cfg.MaxConnections, cfg.MaxSubscriptions, cfg.Limits.MessageBytes, cfg.Limits.HeaderBytes = 1, 2, 100, 30
	})
	c := s.join(0, quiet)
	c.write("SUB a 1\r\nSUB b q 2\r\nSUB c 3\r\nUNSUB 2\r\nSUB c 3\r\n")
	c.expect("-ERR 'maximum subscriptions exceeded'\r\n")
	second := s.dial(0)
	second.write(quiet)
	second.expectLast("-ERR 'maximum connections exceeded'\r\n")
	c.write("PUB a 100\r\n")
	if c.expect(""); c.next != len("PUB a 100\r\n")+102 {
		t.Errorf("it asked for %d bytes", c.next)
	}
	c.broker.Do(func() { c.parser.Closed(nil) })
	for _, tooLarge := range []string{"PUB a 101\r\n", "HPUB a 31 31\r\n", "PUB a " + strings.Repeat("r", 30) + " 0\r\n\r\n"} {
		c = s.dial(0)
		c.write(quiet + tooLarge)
		c.expectLast("-ERR 'Maximum Payload Violation'\r\n")
	}
}

func TestASlowReaderCatchesUpUntilRetentionOvertakesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, func(cfg *engine.Config) { cfg.RetentionBytes = 8 << 20 })
	byHand, library, pub := s.join(0, quiet+"SUB big 1\r\n"), s.join(0, featured+"SUB big 1\r\n"), s.join(0, quiet)
	flood := func(messages int) {
		for range messages {
			pub.write(bigPub)
			s.Run(time.Millisecond)
		}
	}
	flood(60)
	for _, c := range []*client{byHand, library} {
		if queued := c.Queued(); queued > 2<<20 {
			t.Errorf("%d bytes are queued", queued)
		}
		c.expect(strings.Repeat(bigMsg, 60))
	}
	flood(300)
	byHand.expectLast("x\r\n-ERR 'Slow Consumer'\r\n")
	library.expectLast("x\r\n") // an error would keep it from reconnecting
	pub.expect("")
}

func TestAReaderThatUnsubscribesWhileBehindGetsWhatCameBefore(t *testing.T) {
	t.Parallel()
	const messages = 40
	s := newSite(t, 1, nil)
	draining, reusing, pub := s.join(0, quiet+"SUB big 1\r\n"), s.join(0, quiet+"SUB big 1\r\n"), s.join(0, quiet)
	pub.write(strings.Repeat(bigPub, messages))
	draining.write("UNSUB 1\r\nPING\r\n")
	reusing.write("UNSUB 1\r\nPING\r\nSUB other 1\r\n")
	written := string(reusing.queue)
	pub.write(bigPub + "PUB other 0\r\n\r\n")
	draining.expect(strings.Repeat(bigMsg, messages) + "PONG\r\n")
	if reusing.expect(written + "MSG other 1 0\r\n\r\n"); !strings.HasSuffix(written, "PONG\r\n") {
		t.Error("the PONG waits for a subscription whose id has been reused")
	}
}

func TestAClientThatReadsNoAnswersIsCutOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	id, room := strings.Repeat("i", 4000), make([]byte, 0, 32<<20)
	for _, flood := range []string{strings.Repeat("PUB $SYS."+id+" 0\r\n\r\n", 50), strings.Repeat("PUB $JS.API.x r 0\r\n\r\n", 10000)} {
		c := s.join(0, featured+"SUB r "+id+"\r\n")
		c.queue = room
		for n := 0; n < 200 && !c.closed; n++ {
			c.write(flood)
		}
		if !c.closed || c.Queued() > cap(room) {
			t.Errorf("closed is %v, with %d bytes queued", c.closed, c.Queued())
		}
	}
}

func TestAMemberThatReadsNothingGivesUpWhatItWasNotSent(t *testing.T) {
	t.Parallel()
	const messages = 40
	s := newSite(t, 3, nil)
	frozen, pub := s.join(0, quiet+"SUB big q 1\r\n"), s.join(2, quiet)
	pub.write(strings.Repeat(bigPub, messages))
	s.Run(time.Second)
	other := s.dial(1)
	other.write(quiet + "SUB big q 1\r\n")
	got := other.read()
	s.Run(stallPatience)
	if got += other.read(); !frozen.closed || other.closed {
		t.Fatalf("closed is %v for the frozen member, and %v for the other", frozen.closed, other.closed)
	}
	if n := strings.Count(got, "MSG"); n != messages {
		t.Errorf("the other got %d messages of %d", n, messages)
	}
}

func TestWhatWasNotWrittenToAMemberOutlivesItsConnection(t *testing.T) {
	t.Parallel()
	const messages, written = 12, 2
	for name, end := range map[string]func(*client){
		"drain":           func(c *client) { c.broker.Do(c.broker.Engine.Drain) },
		"stop":            func(c *client) { c.broker.Do(c.broker.Engine.Stop) },
		"break":           func(c *client) { c.broker.Do(func() { c.parser.Closed(nil) }) },
		"UNSUB and stall": func(c *client) { c.write("UNSUB 1\r\n"); c.site.Run(stallPatience) },
	} {
		s := newSite(t, 2, nil)
		slow, other := s.join(0, quiet+"SUB big q 1\r\n"), s.join(1, quiet+"SUB big q 1\r\n")
		s.join(1, quiet+strings.Repeat(bigPub, messages))
		got := other.read()
		slow.queue = slow.queue[(written+1)*len(bigMsg)-1:]
		slow.broker.Do(slow.parser.Drained)
		s.Run(time.Second)
		end(slow)
		if n := strings.Count(got+other.read(), "MSG"); n != messages-written || !slow.closed {
			t.Errorf("%s: the other got %d messages, not %d, and closed is %v", name, n, messages-written, slow.closed)
		}
	}
}

func TestAMemberThatUnsubscribesKeepsWhatIsQueuedAndIsDealtNoMore(t *testing.T) {
	t.Parallel()
	const job, delivered = "PUB a 0\r\n\r\n", "MSG a 1 0\r\n\r\n"
	s := newSite(t, 1, nil)
	leaving := s.join(0, quiet+"SUB a q 1\r\n")
	pub := s.join(0, quiet+strings.Repeat(job, 3))
	other := s.join(0, quiet+"SUB a q 1\r\n")
	leaving.write("UNSUB 1\r\n")
	pub.write(strings.Repeat(job, 10))
	other.expect(strings.Repeat(delivered, 10))
	leaving.expect(strings.Repeat(delivered, 3))
	other.expect("")
	if other.write("UNSUB 1\r\n"); s.servers[0].host.Desk.Wanted("a") {
		t.Error("a member is still in the group")
	}
}

func TestANewMemberHasTimeToRead(t *testing.T) {
	t.Parallel()
	const messages = 40
	s := newSite(t, 1, nil)
	s.Run(stallPatience)
	c := s.dial(0)
	c.write(quiet + "SUB big q 1\r\n")
	c.write(strings.Repeat(bigPub, messages))
	s.Run(stallPatience / 2)
	c.expect(strings.Repeat(bigMsg, messages))
}

func TestAMemberThatSettlesLeavesAndEndsInOneStepCausesNoRepeat(t *testing.T) {
	t.Parallel()
	const messages = 40
	s := newSite(t, 1, nil)
	leaving := s.join(0, quiet+"SUB big q 1\r\n")
	s.join(0, quiet+strings.Repeat(bigPub, messages))
	other := s.dial(0)
	other.write(quiet + "SUB big q 1\r\n")
	got := string(leaving.queue)
	leaving.queue = nil
	leaving.broker.Do(func() {
		leaving.parser.Drained()
		leaving.parser.Parse([]byte("UNSUB 1\r\n"))
		leaving.parser.Closed(nil)
	})
	if n := strings.Count(got+leaving.read()+other.read(), "MSG"); n != messages {
		t.Errorf("the members got %d messages of %d", n, messages)
	}
}

func TestACountedMemberLeavesTheRestToOthers(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, nil)
	counted, other := s.join(0, quiet+"SUB a q 1\r\nUNSUB 1 3\r\n"), s.join(1, quiet+"SUB a q 1\r\n")
	s.join(2, quiet+strings.Repeat("PUB a 0\r\n\r\n", 50))
	counted.expect(strings.Repeat("MSG a 1 0\r\n\r\n", 3))
	other.expect(strings.Repeat("MSG a 1 0\r\n\r\n", 47))
}

func TestEchoOffDoesNotSwallowAQueueGroupsMessage(t *testing.T) {
	t.Parallel()
	c := newSite(t, 1, nil).join(0, `CONNECT {"verbose":false,"echo":false}`+"\r\nSUB a 1\r\nSUB a q 2\r\n")
	c.write("PUB a 0\r\n\r\n")
	c.expect("MSG a 2 0\r\n\r\n")
}

func TestAStalledDiskHoldsPublishersBackAndLosesNothing(t *testing.T) {
	t.Parallel()
	const messages = 150
	s := newSite(t, 1, func(cfg *engine.Config) { cfg.MemoryBytes = 16 << 20 })
	sub, pub := s.join(0, quiet+"SUB big 1\r\n"), s.join(0, quiet)
	s.Brokers[0].StallDisk(3 * time.Second)
	pub.write(strings.Repeat(bigPub, messages) + "PING\r\n")
	if pub.expect(""); !pub.paused {
		t.Fatal("the publisher is still being read")
	}
	s.Run(3 * time.Second)
	pub.expect("PONG\r\n")
	if n := strings.Count(sub.read(), "MSG"); n != messages {
		t.Errorf("%d messages of %d arrived", n, messages)
	}
}

func TestJetStreamRequestsFailAndReachNobody(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	spy := s.join(0, quiet+"SUB > 1\r\n")
	for hello, want := range map[string]string{
		featured: "HMSG r 1 16 16\r\nNATS/1.0 503\r\n\r\n\r\n",
		quiet:    fmt.Sprintf("MSG r 1 %d\r\n%s\r\n", len(noJetStream), noJetStream),
	} {
		c := s.join(0, hello+"SUB r 1\r\n")
		c.write("PUB $JS.API.INFO r 0\r\n\r\nPUB $JS.API.INFO 0\r\n\r\n")
		c.expect(want)
	}
	spy.expect("")
}

func TestClientsHearOfBrokersThatGoAndOfADrain(t *testing.T) {
	t.Parallel()
	s := newSite(t, 3, nil)
	c, old := s.join(0, featured), s.join(0, quiet)
	requireListed := func(info string, want ...int) {
		t.Helper()
		for id := 1; id <= 3; id++ {
			if strings.Count(info, "\n") != 1 || strings.Contains(info, fmt.Sprintf(`"host-%d:4222"`, id)) != slices.Contains(want, id) {
				t.Fatalf("%q should be one INFO that lists the brokers %v", info, want)
			}
		}
	}
	requireListed(c.greeting, 1, 2, 3)
	s.Brokers[2].Kill()
	s.Run(5 * time.Second)
	requireListed(c.read(), 1, 2)
	old.expect("")

	s.Brokers[0].Do(s.Brokers[0].Engine.Drain)
	last := c.read()
	if requireListed(last, 2); !strings.Contains(last, `"ldm":true`) || !c.closed {
		t.Errorf("the last words are %q, and closed is %v", last, c.closed)
	}
	old.expectLast("is draining and takes no clients'\r\n")
}

func TestConnectURLsSuitTheWayThatAClientCame(t *testing.T) {
	t.Parallel()
	brokers := [][]string{{"100.64.0.1:1", "192.0.2.1:1"}, {"192.0.2.2:1", "127.0.0.1:2"}, {"127.0.0.1:3"}}
	for local, want := range map[string]string{
		"192.0.2.1:1":  "[192.0.2.1:1 192.0.2.2:1]",
		"100.64.0.1:1": "[100.64.0.1:1 192.0.2.2:1]",
		"127.0.0.1:1":  "[100.64.0.1:1 127.0.0.1:2 127.0.0.1:3]",
	} {
		if got := fmt.Sprint(connectURLs(local, brokers)); got != want {
			t.Errorf("through %s they are %s, not %s", local, got, want)
		}
	}
}

func TestAReplySubjectFromAnotherDoorIsLeftOutIfItCannotBeAnswered(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, nil)
	c := s.join(0, featured+"SUB a 1\r\n")
	for _, x := range []struct{ reply, correlation, want string }{
		{"r", "", "r "},
		{"r", "AP8+/w==", "$CORRELATED.AP8+/w==.r "},
		{"r", "AP8+\r\n/w==", "r "},
		{"r", strings.Repeat("A", 4096), "r "},
		{"r 0\r\n\r\nPING", "", ""},
		{strings.Repeat("r", 4090), "", ""},
	} {
		headers := wire.AppendHeader(wire.AppendHeader(nil, wire.HeaderReply, x.reply), wire.HeaderCorrelation, x.correlation)
		c.broker.Do(func() {
			_, _ = s.servers[0].host.Publish(wire.Accepted, &wire.Entry{Subject: "a", Headers: headers}, gateway.Note{})
		})
		c.expect("MSG a 1 " + x.want + "0\r\n\r\n")
	}
}

// hotPath returns what sends a run of messages to a subscriber, in one step.
func hotPath(t testing.TB, operations string, messages int) func() {
	s := newSite(t, 1, func(cfg *engine.Config) { cfg.Self.Disk, cfg.RetentionBytes = false, 8<<20 })
	sub, pub := s.join(0, featured+"SUB hot.> 1\r\n"), s.join(0, featured)
	run := strings.Repeat(operations, messages/strings.Count(operations, "PUB"))
	return func() {
		if pub.write(run); len(sub.queue) < len(run) {
			t.Fatalf("%d bytes went in and %d came out", len(run), len(sub.queue))
		}
		sub.queue = sub.queue[:0]
	}
}

func TestAMessageAllocatesNothing(t *testing.T) {
	const messages = 1000
	for _, operations := range []string{
		"PUB hot.a 5\r\nhello\r\n",
		"PUB hot.a 1\r\nx\r\nPUB hot.größe 300\r\n" + strings.Repeat("x", 300) + "\r\n",
		"HPUB hot.a _INBOX.r.1 18 20\r\nNATS/1.0\r\nA: 1\r\n\r\nhi\r\n",
	} {
		// What is left is for each batch, and for the journal's blocks.
		if n := testing.AllocsPerRun(20, hotPath(t, operations, messages)); n > messages/50 {
			t.Errorf("%d of %.30q allocate %v times", messages, operations, n)
		}
	}
}

func BenchmarkPubToMsg(b *testing.B) {
	const messages = 1000
	run := hotPath(b, "PUB hot.a 128\r\n"+strings.Repeat("x", 128)+"\r\n", messages)
	for b.Loop() {
		run()
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*messages), "ns/message")
}
