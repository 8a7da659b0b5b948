package test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go"
)

func TestANATSClientThatWasGivenOneAddressOutlivesTwoBrokers(t *testing.T) {
	t.Parallel()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	mesh, at := startMesh(t, 3, "--nats-port", "-1"), map[string]*broker{}
	for _, b := range mesh {
		at[loopback(b.status().NATSPort)] = b
	}
	warned := make(chan struct{}, 8)
	nc, err := nats.Connect(loopback(mesh[0].status().NATSPort), nats.Timeout(patience), nats.LameDuckModeHandler(func(*nats.Conn) { warned <- struct{}{} }))
	check(err)
	defer nc.Close()
	plain, err := nc.SubscribeSync("jobs")
	check(err)
	queued, err := nc.QueueSubscribeSync("jobs", "workers")
	check(err)
	eventually(t, "the client to learn the other brokers", func() bool { return len(nc.DiscoveredServers()) == 2 })

	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		old := nc.ConnectedAddr()
		at[old].signal(signal)
		eventually(t, "the client to move", func() bool { return !slices.Contains([]string{"", old}, nc.ConnectedAddr()) })
		check(nc.Publish("jobs", []byte(signal.String())))
		for _, sub := range []*nats.Subscription{plain, queued} {
			// The group's earlier message comes again if its broker went before it was committed.
			for got := ""; got != signal.String(); {
				m, err := sub.NextMsg(patience)
				check(err)
				got = string(m.Data)
			}
		}
	}
	eventually(t, "the client to report the drain", func() bool { return len(warned) == 1 })
}
