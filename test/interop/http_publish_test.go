package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aether/aether/internal/jsonl"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

// curlFile returns the argument with which curl sends some bytes.
func curlFile(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "body")
	check(t, os.WriteFile(path, data, 0o600))
	return "@" + path
}

func TestHTTPPublishReachesEveryReader(t *testing.T) {
	curlBoth(t, func(t *testing.T, c curler, root string) {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		native, err := c.native(t, 2, c.token).Subscribe(ctx, root+".>", client.SubscribeOptions{})
		check(t, err)
		s := c.follow(1, root+".>")

		binary := bytes.Repeat([]byte("\x00\xff\n\ndata: "), 30_000)
		first := c.publish(0, root+".plain", "hi")
		c.publish(0, root+".living%2520room.a//b.caf%C3%A9", "", "-H", "Content-Type: text/x", "-H", "aether-header-trace-id: 1", "-H", "Aether-Header-Trace-Id: 2")
		c.publish(0, root+".sized", curlFile(t, binary))
		c.publish(0, root+".chunked", curlFile(t, binary), "-H", "Transfer-Encoding: chunked")
		if first.Ack != "durable" || first.Copies < 2 {
			t.Errorf("the default ack is %+v", first)
		}
		want := []jsonl.Message{
			{Subject: root + ".plain", Payload: []byte("hi")},
			{Subject: root + ".living%20room.a//b.café", Headers: []jsonl.Header{{Key: ":content-type", Value: "text/x"}, {Key: "Trace-Id", Value: "1"}, {Key: "Trace-Id", Value: "2"}}},
			{Subject: root + ".sized", Payload: binary},
			{Subject: root + ".chunked", Payload: binary},
		}
		events := s.take(len(want))
		for i, w := range want {
			if got := events[i]; got.Subject != w.Subject || !bytes.Equal(got.Payload, w.Payload) || !slices.Equal(got.Headers, w.Headers) {
				t.Errorf("event %d is %.300s, want %s with %v", i, got.data, w.Subject, w.Headers)
			}
			m, err := native.Next(ctx)
			if check(t, err); m.Subject != w.Subject || !bytes.Equal(m.Payload, w.Payload) {
				t.Errorf("native message %d has the subject %s and %d bytes", i, m.Subject, len(m.Payload))
			}
		}
		if events[0].Sequence != first.Sequence || !strings.Contains(events[0].data, first.Publication) {
			t.Errorf("the ack %+v does not name the message %s", first, events[0].data)
		}
		for _, level := range []string{"accepted", "replicated"} {
			if a := c.publish(0, root+".level?retain=true&ack="+level, level); a.Ack != level {
				t.Errorf("asked for %s, got %+v", level, a)
			}
		}
		if e := s.take(len(want) + 2)[len(want)]; len(e.Headers) != 1 || e.Headers[0].Key != ":retain" {
			t.Errorf("a retained message came as %s", e.data)
		}
	})
}

func TestHTTPIdempotencyKeyHoldsOnEveryBroker(t *testing.T) {
	curlBoth(t, func(t *testing.T, c curler, root string) {
		key := "Idempotency-Key: " + root
		want := c.publish(0, root+".a", "once", "-H", key)
		if want.Repeat {
			t.Errorf("the first ack is %+v", want)
		}
		for i := range c.brokers {
			if got := c.publish(2-i, root+".a", "once", "-H", key); !got.Repeat || got.Publication != want.Publication || got.Sequence != want.Sequence || got.Copies < 2 {
				t.Errorf("broker %d answered a repeat of %+v with %+v", 2-i, want, got)
			}
		}
		c.refused(422, "key_reused", "another subject or body", 1, "/pub/"+root+".a", "-d", "twice", "-H", key)
		c.refused(422, "key_reused", "another subject or body", 2, "/pub/"+root+".b", "-d", "once", "-H", key)
		if c.key != nil {
			c = curlAs(t, admin.User{Name: httpName(), Publish: []string{">"}, Subscribe: []string{">"}})
		} else {
			key += "-other"
		}
		c.publish(0, root+".a", "another's", "-H", key)
		if got := ssePayloads(c.follow(0, root+".a?from=start").take(2)); !slices.Equal(got, []string{"once", "another's"}) {
			t.Errorf("the subject has %q", got)
		}
	})
}

func TestHTTPNamesWhatIsWrongWithARequest(t *testing.T) {
	t.Parallel()
	c := curler{mesh: openMesh(t), t: t}
	for _, bad := range []struct {
		status             int
		code, detail, path string
		args               []string
	}{
		{400, "bad_subject", "is empty", "/pub", []string{"-d", "x"}},
		{400, "bad_subject", "wildcard", "/pub/a.*", []string{"-d", "x"}},
		{400, "bad_subject", "as %25", "/pub/living%20room", []string{"-d", "x"}},
		{400, "bad_subject", "$SYS", "/pub/$SYS.a", []string{"-d", "x"}},
		{400, "bad_request", "no ack level", "/pub/a?ack=soon", []string{"-d", "x"}},
		{400, "bad_request", `"akc"`, "/pub/a?akc=durable", []string{"-d", "x"}},
		{400, "bad_request", "2 times", "/pub/a?ack=durable&ack=accepted", []string{"-d", "x"}},
		{400, "bad_request", "retain=true", "/pub/a?retain", []string{"-d", "x"}},
		{400, "bad_request", "timeout", "/pub/a?timeout=0", []string{"-d", "x"}},
		{400, "bad_request", "a name must follow", "/pub/a", []string{"-d", "x", "-H", "Aether-Header-:retain: 9"}},
		{400, "bad_request", "Idempotency-Key", "/pub/a", []string{"-d", "x", "-H", "Idempotency-Key;"}},
		{413, "too_large", "limits.message_bytes", "/pub/a", []string{"-d", "x", "-H", "Content-Length: 99999999999"}},
		{415, "bad_body", "gzip", "/pub/a", []string{"-d", "x", "-H", "Content-Encoding: gzip"}},
		{403, "foreign_origin", "Origin", "/pub/a", []string{"-d", "x", "-H", "Origin: null"}},
		{405, "bad_method", "POST /pub/", "/pub/a", nil},
		{400, "bad_filter", "must come last", "/sub/%3E.a", nil},
		{400, "bad_request", "15m", "/sub/a?from=soon", nil},
		{400, "bad_event_id", "not the whole id", "/sub/a?last_event_id=17", nil},
	} {
		c.refused(bad.status, bad.code, bad.detail, 0, bad.path, bad.args...)
	}
}

func TestHTTPKeepsToAUsersPermissions(t *testing.T) {
	t.Parallel()
	root := httpName()
	c := curlAs(t, admin.User{Name: root, Publish: []string{root + ".>"}, Subscribe: []string{root + ".>"}, DenySubscribe: []string{root + ".secret"}})
	c.refused(403, "denied", "may not publish", 0, "/pub/other", "-d", "x")
	c.refused(403, "denied", "may not subscribe", 0, "/sub/other")
	stranger := curler{mesh: c.mesh, t: t, token: "wrong"}
	stranger.refused(401, "unauthorized", "", 0, "/pub/"+root+".a", "-d", "x")

	s := c.follow(1, ">")
	c.publish(0, root+".secret", "hidden")
	c.publish(0, root+".open", "shown")
	if got := ssePayloads(s.take(1)); !slices.Equal(got, []string{"shown"}) {
		t.Errorf("the stream has %q", got)
	}
	check(t, c.admin(t, 0).RemoveUser(t.Context(), root))
	s.wait(t)
}

// httpStall sends the start of a request, and reads no further than the first line of the answer.
func httpStall(t *testing.T, m *mesh, request, wantStatus string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", m.brokers[0].StatusAddr())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = fmt.Fprint(conn, request+"\r\nHost: localhost\r\n\r\n")
	check(t, err)
	line, err := bufio.NewReader(conn).ReadString('\n')
	if check(t, err); !strings.Contains(line, wantStatus) {
		t.Fatalf("%q was answered with %q", request, line)
	}
	return conn
}

func TestHTTPKeepsToTheBrokersLimits(t *testing.T) {
	t.Parallel()
	const messageBytes, memoryBytes, connections = 4 << 20, 64 << 20, 6
	m := startMesh(t, false, func(cfg *broker.Config) {
		cfg.Storage, cfg.Limits.MessageBytes, cfg.Limits.MemoryBytes, cfg.Limits.Connections = broker.Memory, messageBytes, memoryBytes, connections
	})
	c := curler{mesh: m, t: t}
	c.refused(409, "no_disk", "", 1, "/pub/a?ack=durable", "-d", "x")
	c.refused(413, "too_large", "limit", 1, "/pub/a", "--data-binary", curlFile(t, make([]byte, messageBytes+1)), "-H", "Transfer-Encoding: chunked")

	// A broker asks for a body once it has the memory, which is a quarter of its budget.
	large := curlFile(t, make([]byte, 100<<10))
	var stalled []net.Conn
	for range memoryBytes / 4 / messageBytes {
		stalled = append(stalled, httpStall(t, m, fmt.Sprint("POST /pub/a HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: ", messageBytes), "100"))
	}
	c.refused(503, "limit", "limits.memory_bytes", 0, "/pub/a?timeout=50ms", "--data-binary", large)
	c.publish(0, "a", "small")
	for _, conn := range stalled {
		check(t, conn.Close())
	}
	c.publish(0, "a", large)

	eventually(t, "the requests to end", func() bool { return len(httpGuests(m, 0, "")) == 0 })
	for range connections {
		httpStall(t, m, "GET /sub/a HTTP/1.1", "200")
	}
	c.refused(503, "limit", "connections", 0, "/sub/a")
	c.refused(503, "limit", "connections", 0, "/pub/a", "-d", "x")
}

func TestHTTPSaysWhenTheOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	c := curler{mesh: startMesh(t, false, nil), t: t}
	check(t, c.brokers[1].Close())
	check(t, c.brokers[2].Close())
	eventually(t, "the peers to be missed", func() bool { return c.brokers[0].Status().PeerCount == 0 })
	// The first try is in the journal, and a repeat gets no ack until that has its copies.
	eventually(t, "an answer that names the shortage", func() bool {
		a := c.call(0, "/pub/a?timeout=0.5", "-d", "x", "-H", "Idempotency-Key: k")
		if a.Status != 503 {
			t.Fatalf("with one broker, got %+v", a)
		}
		return a.Error == "outcome_unknown" && strings.Contains(a.Detail, "in reach") && strings.Contains(a.Detail, "outcome is unknown")
	})
	if a := c.call(0, "/pub/a?timeout=0.1", "-d", "x", "-H", "Idempotency-Key: k"); a.Status != 503 {
		t.Errorf("a repeat got %+v", a)
	}
	if a := c.publish(0, "a?ack=accepted", "x", "-H", "Idempotency-Key: k"); !a.Repeat || a.Sequence != 1 || a.Copies != 1 {
		t.Errorf("a repeat that asks for less got %+v", a)
	}
}
