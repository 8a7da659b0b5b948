package test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// TestBadInputCostsNobodyElseAnything gives one broker each kind of bad input,
// while two bystanders stay connected to it. The subscriber hears every subject,
// so it also shows that nothing refused was delivered.
func TestBadInputCostsNobodyElseAnything(t *testing.T) {
	t.Parallel()
	b := startMesh(t, 2, "--config", configFile(t, "limits: {message_bytes: 1KiB}"))[0]
	sub := subscribe(t, b, ">")
	pub, input := command{args: []string{"pub", "calm", "--lines", "--server", b.addr()}}.startPiped(t)

	var want string
	bystandersAreServed := func(line string) {
		t.Helper()
		fmt.Fprintln(input, line)
		want += line + "\n"
		sub.awaitStdout(line + "\n")
	}
	bystandersAreServed("before")
	clients := clientIDs(b)

	for _, tc := range slices.Concat(badCommands(t, b), badFrames(b)) {
		t.Run(tc.name, tc.run)
		bystandersAreServed("after " + tc.name)
	}

	if now := clientIDs(b); !slices.Contains(now, clients[0]) || !slices.Contains(now, clients[1]) {
		t.Errorf("the bystanders %v are not among the broker's clients %v", clients, now)
	}
	input.Close()
	pub.succeeds()
	sub.stop()
	requireSame(t, "the bystander's output", sub.stdout(), want)
}

func clientIDs(b *broker) []string {
	var ids []string
	for _, c := range b.status().Clients {
		ids = append(ids, c.ID)
	}
	return ids
}

type badInput struct {
	name string
	run  func(*testing.T)
}

func badCommands(t *testing.T, b *broker) []badInput {
	refused := func(name string, args []string, phrases ...string) badInput {
		return badInput{name, func(t *testing.T) {
			p := command{args: args, env: []string{"AETHER_SERVER=" + b.addr()}}.start(t)
			p.fails(phrases...)
			requireSame(t, "standard output", p.stdout(), "")
		}}
	}
	free := func() string { return strconv.Itoa(freePort(t)) }
	listed := configFile(t, fmt.Sprintf("brokers: [{id: 1, host: 127.0.0.1, port: %d}]", b.port))
	return []badInput{
		refused("oversized message", []string{"pub", "big", strings.Repeat("x", 1025)}, "too large", "1024 bytes", "limits.message_bytes"),
		refused("endless message", []string{"pub", "big", "--file", "/dev/zero"}, "too large"),
		refused("endless line", []string{"pub", "big", "--lines", "--file", "/dev/zero"}, "line 1 is too long"),
		refused("oversized headers", []string{"pub", "big", "x", "--header", "k=" + strings.Repeat("v", 70_000)}, "limits.header_bytes"),
		refused("subject with an empty token", []string{"pub", "a..b", "x"}, "a..b", "empty"),
		refused("subject with a wildcard", []string{"pub", "a.*", "x"}, "wildcard"),
		refused("subject of the system", []string{"pub", "$SYS.x", "x"}, "$SYS", "system"),
		refused("subject too long", []string{"pub", strings.Repeat("a", 5000), "x"}, "4096"),
		refused("bad filter", []string{"sub", "a.>.b"}, "a.>.b", "last"),
		refused("filter too deep", []string{"sub", strings.Repeat("a.", 70) + ">"}, "64"),
		refused("inverted range", []string{"sub", "a", "--range", "9-3"}, "inverted"),
		refused("unknown broker id to start", []string{"broker", "--config", listed, "--broker-id", "9"}, "unknown broker id 9", "lists brokers 1"),
		refused("unknown broker id to remove", []string{"member", "remove", "9"}, "unknown broker id"),
		refused("unknown key", []string{"broker", "--port", free(), "--config", configFile(t, "storag: disk")}, `"storag"`, `did you mean "storage"`),
		refused("status port as the server", []string{"status", "--server", loopback(b.statusPort)}, "not a broker's client port"),
		refused("port in use", []string{"broker", "--port", strconv.Itoa(b.port), "--status-port", free()}, b.addr(), "in use", "--port"),
		refused("status port in use", []string{"broker", "--port", free(), "--status-port", strconv.Itoa(b.statusPort)}, "in use", "--status-port"),
		refused("port in use for bootstrap", []string{"bootstrap", "--port", strconv.Itoa(b.port), "--status-port", free()}, b.addr(), "in use"),
		refused("locked data directory", []string{"broker", "--port", "0", "--data-dir", b.dataDir}, b.dataDir, "lock"),
	}
}

// badFrames speaks docs/protocol.md by hand, as a client with a bug would.
func badFrames(b *broker) []badInput {
	refused := func(name, sent, cause string) badInput {
		return badInput{name, func(t *testing.T) {
			conn, err := net.Dial("tcp", b.addr())
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if _, err := io.WriteString(conn, sent); err != nil {
				t.Fatal(err)
			}
			if err := conn.SetDeadline(time.Now().Add(patience)); err != nil {
				t.Fatal(err)
			}
			// Any other error is a reset, which ends the connection too.
			answer, err := io.ReadAll(conn)
			if errors.Is(err, os.ErrDeadlineExceeded) || !bytes.Contains(answer, []byte(cause)) {
				t.Errorf("got %q and %v, want %q and the end of the connection", answer, err, cause)
			}
		}}
	}
	const client, link = "AETHC", "AETHL"
	return []badInput{
		refused("empty frame", client+"\x00\x00\x00\x00", "malformed frame"),
		refused("unknown frame type", client+"\x01\x00\x00\x00\x7f", "no frame type 127"),
		refused("frame cut short", client+"\x02\x00\x00\x00\x01\x01", "malformed"),
		refused("frame of 4 GiB", client+"\xff\xff\xff\xff", "over the limit"),
		refused("malformed frame on a link", link+"\x01\x00\x00\x00\x7f", "no frame type 127"),
		refused("HTTP on the client port", "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "400"),
	}
}
