package test

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/aether/aether/node/admin"
)

// hostedBroker is a broker on a host of a lan.
type hostedBroker struct {
	*process
	host    *host
	port    int
	command command
}

// startLANMesh starts a broker on each host, and waits until the mesh is whole.
// Meshes on different ports know nothing of each other.
func startLANMesh(hosts []*host, port int, env ...string) []*hostedBroker {
	mesh, join := make([]*hostedBroker, len(hosts)), make([]string, len(hosts))
	for i, h := range hosts {
		mesh[i] = &hostedBroker{host: h, port: port}
		join[i] = mesh[i].addr()
	}
	for i, b := range mesh {
		b.command = command{env: env, args: []string{
			"broker", "--broker-id", strconv.Itoa(i + 1), "--host", b.host.ip, "--host-id", b.host.name, "--port", strconv.Itoa(port),
			"--insecure", "--data-dir", b.host.t.TempDir(), "--join", strings.Join(join, ","),
		}}
		b.launch()
	}
	awaitSide(mesh...)
	return mesh
}

func (b *hostedBroker) launch() { b.process = b.host.start(b.command) }

func (b *hostedBroker) addr() string { return net.JoinHostPort(b.host.ip, strconv.Itoa(b.port)) }

// place is a client on the broker's own host, which no cut can part from it.
func (b *hostedBroker) place() place { return b.placeFrom(b.host) }

func (b *hostedBroker) placeFrom(h *host) place { return only(b.addr(), h.dial) }

// awaitStatus asks from the broker's own host.
func (b *hostedBroker) awaitStatus(what string, done func(admin.Status) bool) {
	b.t.Helper()
	b.await(what, func() bool {
		resp, err := b.host.http.Get("http://" + net.JoinHostPort(b.host.ip, strconv.Itoa(b.port+10000)) + "/status")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		var s admin.Status
		return json.NewDecoder(resp.Body).Decode(&s) == nil && done(s)
	})
}

// awaitView waits until the broker is ready, and it is linked to just some
// brokers while memberlist holds just some alive. Both lists include itself.
func (b *hostedBroker) awaitView(linked, alive []*hostedBroker) {
	b.t.Helper()
	b.awaitStatus(fmt.Sprintf("see %d brokers linked and %d alive", len(linked), len(alive)), func(s admin.Status) bool {
		seen := 0
		for _, m := range s.Members {
			is := func(other *hostedBroker) bool { return other.addr() == m.Address }
			if m.Linked != slices.ContainsFunc(linked, is) || m.Alive != slices.ContainsFunc(alive, is) {
				return false
			}
			if m.Linked {
				seen++
			}
		}
		return s.Health.Ready && seen == len(linked)
	})
}

// awaitSide waits until the brokers see each other, and nobody else.
func awaitSide(side ...*hostedBroker) {
	for _, b := range side {
		b.t.Helper()
		b.awaitView(side, side)
	}
}

func placesOf(mesh []*hostedBroker) (places []place) {
	for _, b := range mesh {
		places = append(places, b.place())
	}
	return places
}
