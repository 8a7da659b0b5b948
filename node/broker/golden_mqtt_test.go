package broker_test

import (
	"flag"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/aether/aether/node/broker"
)

const goldenMQTTRoot = "testdata/golden-mqtt"

var newGoldenMQTT = flag.String("golden-mqtt", "", "add a data directory with MQTT's entries, of this `name`")

// These are packets of MQTT 3.1.1.
const (
	connectPersistent = "\x10\x10\x00\x04MQTT\x04\x00\x00\x00\x00\x04lamp"
	connectWithWill   = "\x10\x1c\x00\x04MQTT\x04\x06\x00\x00\x00\x04door\x00\x04w/ll\x00\x04gone"
	connackNew        = "\x20\x02\x00\x00"
	connackPresent    = "\x20\x02\x01\x00"
	publishRetained   = "\x33\x0b\x00\x03r/1\x00\x01kept"
	publishFirst      = "\x32\x0a\x00\x03s/1\x00\x01one"
	publishSecond     = "\x32\x0a\x00\x03s/1\x00\x02two"
)

func (l *lab) mqttBroker(dir string) *broker.Broker {
	cfg := l.config(1, dir)
	cfg.MQTTPort = 1883
	return start(l.T, cfg)
}

// talk sends and expects bytes in turn.
func (l *lab) talk(conn net.Conn, turns ...string) net.Conn {
	l.Helper()
	check(l.T, conn.SetDeadline(time.Now().Add(time.Minute)))
	for i := 0; i < len(turns); i += 2 {
		must(io.WriteString(conn, turns[i]))
		got := make([]byte, len(turns[i+1]))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != turns[i+1] {
			l.Fatalf("after %q came %q (%v), want %q", turns[i], got, err, turns[i+1])
		}
	}
	return conn
}

// makeMQTTSpecimen leaves a retained message, a will, and a session with one message in flight and one waiting.
func makeMQTTSpecimen(t *testing.T, to string) {
	t.Helper()
	inLab(t, func(l *lab) {
		live := l.TempDir()
		b := l.mqttBroker(live)
		dial := func() net.Conn { return must(l.lan.Dial(l.Context(), b.MQTTAddr())) }
		lamp := l.talk(dial(), connectPersistent, connackNew, "\x82\x08\x00\x01\x00\x03s/+\x01", "\x90\x03\x00\x01\x01")
		door := l.talk(dial(), connectWithWill, connackNew, publishRetained, "\x40\x02\x00\x01", publishFirst, "\x40\x02\x00\x01")
		check(l.T, l.talk(lamp, "", publishFirst).Close())
		time.Sleep(time.Second) // on the lab's clock, which moves only once all work is done
		l.talk(door, publishSecond, "\x40\x02\x00\x02")
		check(l.T, b.Close())
		check(l.T, door.Close())
		check(l.T, os.CopyFS(to, os.DirFS(live))) // it overwrites nothing
	})
}

func TestStoredSessionsWillsAndRetainedMessagesOpenWhole(t *testing.T) {
	t.Parallel()
	fresh := t.TempDir()
	if *newGoldenMQTT != "" {
		fresh = filepath.Join(goldenMQTTRoot, *newGoldenMQTT)
	}
	makeMQTTSpecimen(t, fresh)
	stored := must(filepath.Glob(filepath.Join(goldenMQTTRoot, "*")))
	if len(stored) == 0 {
		t.Fatal("there is no golden directory")
	}
	for _, dir := range append(stored, fresh) {
		inLab(t, func(l *lab) {
			b := l.mqttBroker(copyOf(l.T, dir))
			lamp := l.talk(must(l.lan.Dial(l.Context(), b.MQTTAddr())),
				connectPersistent, connackPresent+"\x3a"+publishFirst[1:]+publishSecond,
				"\x82\x0e\x00\x02\x00\x03r/#\x00\x00\x03w/#\x00", "\x90\x04\x00\x02\x00\x00"+"\x31\x09\x00\x03r/1kept",
				"", "\x30\x0a\x00\x04w/llgone")
			check(l.T, lamp.Close())
		})
	}
}
