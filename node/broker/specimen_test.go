package broker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aether/aether/internal/bubble"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
)

// A specimen is the data directories of two brokers, with something of every
// kind in them. Retention has dropped 5 messages on "old". Those on "kept" lie
// in two sealed segments and one that is not, and a durable has committed some.
const (
	specimenMessages  = 30
	specimenCommitted = 12
)

func specimenPayload(n int) string { return fmt.Sprintf("message %02d %s", n, strings.Repeat(".", 40)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lab is a network and a clock of a test's own, with the log of its brokers.
type lab struct {
	*testing.T
	lan *network.Memory

	mu  sync.Mutex
	log bytes.Buffer
}

func inLab(t *testing.T, test func(*lab)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for memberlist's last probes
		test(&lab{T: t, lan: network.NewMemory()})
	})
}

func (l *lab) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.log.Write(line)
}

// damageLogged returns the lines about damage since it was last called.
func (l *lab) damageLogged() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.log.Reset()
	return slices.DeleteFunc(strings.Split(l.log.String(), "\n"), func(line string) bool {
		return !strings.Contains(line, "_damage ") && !strings.HasSuffix(line, "_damage") && !strings.Contains(line, "file_set_aside")
	})
}

// config is broker 1, which was told of nobody, or broker 2, which joins it.
func (l *lab) config(id int, dir string) broker.Config {
	cfg := broker.Config{
		BrokerID: id, HostID: fmt.Sprint("host-", id), Port: id, DataDir: dir, Network: l.lan,
		SnapshotInterval: -1, ScrubInterval: time.Second, Logger: slog.New(slog.NewTextHandler(l, nil)),
	}
	if id == 2 {
		cfg.Join = []string{"127.0.0.1:1"}
	}
	return cfg
}

func (l *lab) connect(b *broker.Broker) *client.Client {
	c := must(client.Connect(l.Context(), client.Options{Servers: []string{b.Addr()}, Dial: l.lan.Dial}))
	l.Cleanup(func() { _ = c.Close() })
	return c
}

// scrub waits until a whole pass has begun and ended.
func (l *lab) scrub(b *broker.Broker) {
	want := b.Status().Journal.ScrubPasses + 2
	eventually(l.T, "the scrub", func() bool { return b.Status().Journal.ScrubPasses >= want })
	time.Sleep(time.Second) // on the lab's clock, which moves only once all disk work is done
}

// wantMessages reads on from a subscription's place, to the specimen's end.
func (l *lab) wantMessages(sub *client.Subscription, first, last int) {
	l.Helper()
	ctx, cancel := context.WithTimeout(l.Context(), time.Minute)
	defer cancel()
	for n := first; n <= last; n++ {
		if m, err := sub.Next(ctx); err != nil || string(m.Payload) != specimenPayload(n) {
			l.Fatalf("message %d is %q: %v", n, m.Payload, err)
		}
	}
}

func (l *lab) wantSpecimen(b *broker.Broker) {
	l.Helper()
	c := l.connect(b)
	l.wantMessages(must(c.Subscribe(l.Context(), "kept", client.SubscribeOptions{From: client.FromStart()})), 1, specimenMessages)
	l.wantMessages(must(c.Subscribe(l.Context(), "kept", client.SubscribeOptions{Durable: "billing"})), specimenCommitted+1, specimenMessages)
	_, err := must(c.Subscribe(l.Context(), "old", client.SubscribeOptions{From: client.FromStart()})).Next(l.Context())
	if gap, ok := errors.AsType[*client.GapError](err); !ok || gap.Reason != "retention" || gap.Last != 5 {
		l.Fatalf("reading what retention dropped: %v", err)
	}
	check(l.T, c.Close())
}

// makeSpecimen returns a directory that holds the directories 1 and 2.
func makeSpecimen(t *testing.T) string {
	t.Helper()
	live, specimen := t.TempDir(), t.TempDir()
	inLab(t, func(l *lab) {
		var mesh [2]*broker.Broker
		launch := func(i int, age time.Duration) {
			if mesh[i] != nil {
				check(l.T, mesh[i].Close())
			}
			cfg := l.config(i+1, filepath.Join(live, fmt.Sprint(i+1)))
			cfg.RetentionAge, cfg.SnapshotInterval = age, time.Second
			mesh[i] = start(l.T, cfg)
		}
		launch(0, time.Second)
		launch(1, time.Second)
		eventually(l.T, "the brokers to meet", func() bool { return mesh[0].Status().PeerCount == 1 })
		c := l.connect(mesh[0])
		for range 5 {
			must(c.Publish(l.Context(), "old", nil))
		}
		eventually(l.T, "retention", func() bool { return mesh[0].Status().SeenMessageIDs+mesh[1].Status().SeenMessageIDs == 0 })
		launch(1, 0)
		kept := must(c.NewPublisher(client.PublisherOptions{}))
		for n := 1; n <= specimenMessages; n++ {
			if n%10 == 1 {
				launch(0, 0)
			}
			must(kept.Publish(l.Context(), client.Message{Subject: "kept", Payload: []byte(specimenPayload(n))}))
		}
		durable := must(c.Subscribe(l.Context(), "kept", client.SubscribeOptions{From: client.FromStart(), Durable: "billing"}))
		l.wantMessages(durable, 1, specimenCommitted)
		check(l.T, durable.Commit(l.Context()))
		check(l.T, c.Close())
		eventually(l.T, "a snapshot", func() bool { return mesh[0].Status().LatestSnapshot != nil })
		l.scrub(mesh[0])
		check(l.T, os.CopyFS(specimen, os.DirFS(live)))
	})
	return specimen
}

func copyOf(t *testing.T, dir string) string {
	t.Helper()
	to := t.TempDir()
	check(t, os.CopyFS(to, os.DirFS(dir)))
	return to
}

// contents maps each file under a directory to its bytes.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type().IsRegular() {
			data, _ := os.ReadFile(filepath.Join(dir, name)) // an unreadable one counts as empty
			files[name] = string(data)
		}
		return err
	}))
	return files
}
