package test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aether/aether/internal/conformance"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/client"
)

// lossyTransport is one that copes with a bad LAN by its own means.
type lossyTransport struct {
	client.Transport
	// brokerFlags turn it on, and traffic picks what it sends among the tallies.
	brokerFlags []string
	traffic     func(*cable) *tally
}

var lossyTransports = []lossyTransport{
	{client.UDP, nil, func(c *cable) *tally { return &c.udp }},
	{client.Multicast, []string{"--multicast", "239.77.0.1:7700"}, func(c *cable) *tally { return &c.multicast }},
}

func TestTransportsKeepThePromisesDespiteLossDuplicationAndReordering(t *testing.T) {
	if mesh := os.Getenv(suiteVariable); mesh != "" {
		beTheSuite(t, mesh)
		return
	}
	t.Parallel()
	for _, transport := range lossyTransports {
		t.Run(string(transport.Transport), func(t *testing.T) {
			t.Parallel()
			b := newBadLAN(t, transport)
			all := b.user(admin.User{Name: "all", Publish: []string{"news.>"}, Subscribe: []string{"news.>"}})
			some := b.user(admin.User{Name: "some", Subscribe: []string{"news.public"}})
			stranger, denied := b.aether("", "sub", "news.>"), b.aether(some, "pub", "news.public", "forged")
			everything, public := b.subscribe("everything", all), b.subscribe("public", some)
			publisher, input := b.publish(all, "news.secret")

			sent := countedLines(1, 3000) + noise(200<<10) + "\n"
			input(sent)
			requireOutput(everything, sent)
			transport.traffic(b.cable).requireFaults(t)

			during, after := countedLines(3001, 4000), countedLines(4001, 4500)
			b.runConformanceSuite(func() { input(during) })
			b.feederOf("everything")
			b.feederOf("public")
			input(after)
			input("")
			publisher.succeeds()
			requireOutput(everything, sent+during+after)

			holder := b.command("", "pub", "news.public", "for all", "--mesh-key-file", b.key.file)
			holder.env = append(holder.env, fmt.Sprintf("AETHER_SERVER=%s://%s", b.transport, b.mesh[0].addr()))
			b.clients.start(holder).succeeds()
			requireOutput(everything, sent+during+after+"for all\n")
			requireOutput(public, "for all\n")
			stranger.fails("token")
			denied.fails("may not publish")
		})
	}
}

const (
	suiteVariable = "CONFORMANCE_MESH"
	stopRequest   = "stop the first broker"
)

// runConformanceSuite runs this program again behind the bad cable, and kills a broker when it asks.
func (b *badLAN) runConformanceSuite(beforeKill func()) {
	mesh, _ := json.Marshal(conformance.Mesh{
		Transport: b.transport, Server: b.mesh[0].addr(), Token: b.user(admin.User{Name: "root", Role: admin.RoleAdmin}), Pin: b.key.Pin(),
	})
	self, err := os.Executable()
	killed, tell, pipeErr := os.Pipe()
	if err = errors.Join(err, pipeErr); err != nil {
		b.t.Fatal(err)
	}
	defer killed.Close()
	defer tell.Close()
	suite := b.clients.start(command{
		program: self, args: []string{"-test.v", "-test.run=^TestTransportsKeepThePromises"}, env: []string{suiteVariable + "=" + string(mesh)}, stdin: killed,
	})
	// All of it, since a failed case gives its reason long before the end.
	defer func() { b.t.Log(strings.ReplaceAll(suite.stdout(), "\n", "\n| ")) }()
	suite.awaitStdout("durable_subscription")
	suite.awaitStdout(stopRequest)
	beforeKill()
	b.mesh[0].kill()
	b.mesh = b.mesh[1:]
	tell.Close()
	suite.succeeds()
}

// beTheSuite is that other process.
func beTheSuite(t *testing.T, text string) {
	var mesh conformance.Mesh
	if err := json.Unmarshal([]byte(text), &mesh); err != nil {
		t.Fatal(err)
	}
	mesh.StopFirst = func() {
		fmt.Println(stopRequest)
		_, _ = io.ReadAll(os.Stdin)
	}
	conformance.Run(t, mesh)
}

// badLAN is three brokers with a key, and a host for clients whose cable has faults.
type badLAN struct {
	t         *testing.T
	transport client.Transport
	key       meshKey
	mesh      []*hostedBroker // the live ones
	clients   *host
	cable     *cable
}

func newBadLAN(t *testing.T, transport lossyTransport) *badLAN {
	l := newLAN(t, 4)
	b := &badLAN{t: t, transport: transport.Transport, key: newMeshKey(t), clients: l.hosts[3]}
	b.cable = b.clients.spoil(faults{loss: 0.1, duplication: 0.1, reordering: 0.1}, 1)
	for i, h := range l.hosts[:3] {
		h.http = httpOver(b.key.holder(h.dial))
		broker := &hostedBroker{host: h, port: 8000}
		b.mesh = append(b.mesh, broker)
		broker.command.args = append([]string{
			"broker", "--broker-id", strconv.Itoa(i + 1), "--host", "0.0.0.0", "--host-id", h.name, "--port", "8000",
			"--mesh-key-file", b.key.file, "--data-dir", t.TempDir(), "--join", b.mesh[0].addr(),
		}, transport.brokerFlags...)
		broker.launch()
	}
	awaitSide(b.mesh...)
	return b
}

// user returns a token that every broker knows.
func (b *badLAN) user(user admin.User) (token string) {
	first := b.mesh[0]
	user.Role = cmp.Or(user.Role, admin.RoleClient)
	token = b.key.tokenFor(b.t, first.host.dial, first.addr(), user)
	var digest string
	for _, broker := range b.mesh {
		broker.awaitStatus("know "+user.Name, func(s admin.Status) bool {
			if broker == first {
				digest = s.UsersDigest
			}
			return s.UsersDigest == digest
		})
	}
	return token
}

// aether runs a client behind the bad cable.
func (b *badLAN) aether(token string, args ...string) *process {
	return b.clients.start(b.command(token, args...))
}

// command is a client's. A run of losses may outlast its usual patience.
func (b *badLAN) command(token string, args ...string) command {
	server := client.Options{Servers: []string{b.mesh[0].addr()}, Transport: b.transport, Token: token, Pin: b.key.Pin()}.ConnectionString()
	return command{args: args, env: []string{"AETHER_SERVER=" + server, "AETHER_CLIENT_CONNECT_TIMEOUT=1m", "AETHER_CLIENT_ACK_TIMEOUT=1m"}}
}

// publish returns the way to feed a publisher lines. An empty text ends its input.
func (b *badLAN) publish(token, subject string) (_ *process, input func(string)) {
	r, w, err := os.Pipe()
	if err != nil {
		b.t.Fatal(err)
	}
	defer r.Close()
	b.t.Cleanup(func() { w.Close() })
	c := b.command(token, "pub", subject, "--lines")
	c.stdin = r
	return b.clients.start(c), func(text string) {
		if text == "" {
			w.Close()
		} else if _, err := w.WriteString(text); err != nil {
			b.t.Fatal(err)
		}
	}
}

func (b *badLAN) subscribe(name, token string) *process {
	c := b.command(token, "sub", "news.>", "--from", "start")
	c.env = append(c.env, "AETHER_CLIENT_NAME="+name)
	p := b.clients.start(c)
	b.feederOf(name)
	return p
}

// feederOf waits until a broker feeds the subscriber, and by its group if that is the transport.
func (b *badLAN) feederOf(name string) (feeder *hostedBroker) {
	b.t.Helper()
	fed := func(p admin.Connection) bool {
		return p.Name == name && len(p.Subscriptions) == 1 && p.Subscriptions[0].Multicast == (b.transport == client.Multicast)
	}
	eventually(b.t, "a broker to feed "+name, func() bool {
		for _, broker := range b.mesh {
			broker.awaitStatus("answer", func(s admin.Status) bool {
				if slices.ContainsFunc(s.Clients, fed) {
					feeder = broker
				}
				return true
			})
		}
		return feeder != nil
	})
	return feeder
}

// requireOutput finds any message that is lost, repeated, damaged or out of order.
func requireOutput(p *process, want string) {
	p.t.Helper()
	p.await("print all that was published", func() bool { got := p.stdout(); return got == want || !strings.HasPrefix(want, got) })
	if got := p.stdout(); got != want {
		p.t.Fatalf("%s printed %d bytes, which are not the %d that were published", p, len(got), len(want))
	}
}

func countedLines(first, last int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintf(&text, "message %d\n", n)
	}
	return text.String()
}

// noise has no two packets' worth alike.
func noise(bytes int) string {
	data := make([]byte, bytes/2)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return fmt.Sprintf("%x", data)
}
