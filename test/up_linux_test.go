package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aether/aether/internal/meshdir"
	"github.com/aether/aether/internal/orchestrator/api"
)

func TestThreeMachinesFormAMeshWithOneCommandEach(t *testing.T) {
	parallelCrowd(t)
	all := machinesOn(t, newLAN(t, 4).hosts)
	a, b, c, laptop := all[0], all[1], all[2], all[3]
	welcome := a.awaitUp(a.try("up --mqtt-port 1883 --nats-port 4222"))
	requirePhrases(t, welcome, "https://10.77.0.1:9000", "10.77.0.1:1883", "10.77.0.1:4222", "publishes wait for a second machine", "--mqtt-ack accepted")
	secret, token := joinSecretText.FindString(welcome), tokenText.FindString(welcome)
	second, third := b.feed(secret+"\n", "up"), c.try("up --host-id third --mqtt-port 1883 --plaintext-clients --join-file "+writeSecret(t, secret))
	b.awaitUp(second)
	c.awaitUp(third)
	requirePhrases(t, second.stderr(), "so this one is") // they have one host name
	a.try("up").fails("already running")

	// On those machines nothing needs a flag.
	for _, line := range []string{"pub a 1", "status", "member list", "durable list", "snapshot take", "snapshot verify", "mesh hosts", "cluster list", "doctor", "backup mesh.backup"} {
		c.do(line)
	}
	requirePhrases(t, a.do("mesh list --orchestrator-url https://10.77.0.1:9000"), "broker-3")
	requirePhrases(t, b.do("bench --context local --measure throughput --duration 200ms"), "3 brokers")

	// Elsewhere a connection string is all that is needed.
	app, boss := b.do("user add app --publish a --subscribe a"), b.do("user add boss --role admin")
	requirePhrases(t, app, "10.77.0.1:", "10.77.0.2:", "10.77.0.3:")
	laptop.do("pub a 2", "AETHER_SERVER="+app)
	laptop.try("pub b 2 --token-file " + writeSecret(t, app)).fails("permission denied")
	laptop.try("status", "AETHER_SERVER="+app).fails("role client, and this needs viewer")
	requirePhrases(t, laptop.do("mesh list", "AETHER_SERVER="+boss), "broker-3")
	laptop.feed(boss, "context add home").succeeds()
	requirePhrases(t, laptop.do("status"), "third")
	laptop.try("cluster list").fails("Raft admits only")
	laptop.try("cluster list --at 10.77.0.1:9000").fails("Raft admits only")
	laptop.try("key rotate --yes").fails("needs the mesh key")

	// A token goes only where it is safe.
	laptop.try("status --server 10.77.0.1:8000").fails("needs TLS", "the context home was not used")
	console := "mesh list --orchestrator-url http://10.77.0.1:9000"
	laptop.try(console, "AETHER_TOKEN="+token).fails("in clear")
	console = strings.Replace(console, "http", "https", 1)
	laptop.try(console, "AETHER_TOKEN="+token).fails("unknown authority")
	laptop.do(console+" --tls-ca-file "+writeSecret(t, a.do("key ca")), "AETHER_TOKEN="+token)
	laptop.do(console + " --context home")
	laptop.do(console + " --mesh-key-file " + writeSecret(t, a.key()))

	requireClearOnlyAt(t, "third", a, laptop, app)

	watcher := laptop.try("sub a", "AETHER_SERVER="+app)
	watcher.awaitStderr("subscribed")
	laptop.do("user remove app")
	watcher.fails("removed")

	for _, m := range all[:3] {
		m.requireNoneShows(secret, token, a.key(), tokenText.FindString(app))
	}

	// All stop, and come back in another order with what they had.
	for _, m := range all[:3] {
		if m.up.stop(); len(componentPIDs(t, m.dataDir())) > 0 {
			t.Errorf("%s has left components running", m.name)
		}
	}
	b.try("pub a 3", "AETHER_CLIENT_CONNECT_TIMEOUT=200ms").fails("Start it with 'aether up'")
	second, third = b.try("up"), c.try("up")
	if welcome = a.awaitUp(a.try("up")) + b.awaitUp(second) + c.awaitUp(third); joinSecretText.MatchString(welcome) || tokenText.MatchString(welcome) {
		t.Errorf("a secret is shown again:\n%s", welcome)
	}
	requirePhrases(t, welcome, "10.77.0.1:1883", "10.77.0.3:1883")
	if got := laptop.do("sub a --from start --count 2"); got != "1\n2" && got != "2\n1" {
		t.Errorf("the mesh holds %q", got)
	}
	if brokers := a.brokers(); len(brokers) != 3 {
		t.Errorf("the brokers are %+v", brokers)
	}
}

// requireClearOnlyAt logs in with no TLS at every broker, of which only one host's may allow that.
func requireClearOnlyAt(t *testing.T, host string, a, laptop *machine, app string) {
	t.Helper()
	inClear := "AETHER_SERVER=aether://" + tokenText.FindString(app) + "@%s?tls=off"
	for _, broker := range a.brokers() {
		if p := laptop.try("sub a --from start --count 1", fmt.Sprintf(inClear, broker.Address)); broker.HostID == host {
			p.succeeds()
		} else {
			p.fails("needs TLS")
		}
	}
}

func TestARotationReachesEveryMachineAndAFreshSecretMendsOneThatMissedIt(t *testing.T) {
	parallelCrowd(t)
	all := machinesOn(t, newLAN(t, 4).hosts)
	a, b, c, late := all[0], all[1], all[2], all[3]
	secret := joinSecretText.FindString(a.awaitUp(a.try("up --host-id a")))
	b.awaitUp(b.feed(secret, "up --host-id b --orchestrator"))
	c.awaitUp(c.feed(secret, "up --host-id c"))
	requirePhrases(t, c.do("cluster list --at 10.77.0.1:9000"), "10.77.0.2:9000")
	c.do("mesh add publisher --on c --interval 20ms")
	c.do("mesh add subscriber --on b --broker 1")
	app, old := a.do("user add app"), a.key()

	// The reader holds the key, and so must follow it.
	var l *load
	if err := c.inside(func() error {
		l = startLoadOf(t, c.command("sub load"), c.command("pub load --lines", "AETHER_SERVER="+app))
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	rotation := c.try("key rotate --yes")
	rotation.succeeds()
	requirePhrases(t, rotation.stderr(), "agent", "publisher", "subscriber", "bootstrap")
	l.flows()
	l.finish()
	if a.key() == old || a.key() != b.key() || a.key() != c.key() {
		t.Error("the machines do not all have a new key")
	}
	late.feed(secret, "up").fails("stale", "missed a rotation", "key join-secret")

	// A killed up leaves its broker running, and a stale secret does its successor no harm.
	before := componentPIDs(t, c.dataDir())
	c.up.kill()
	c.awaitUp(c.feed(secret, "up"))
	requirePhrases(t, c.up.stderr(), "keeps its own key")
	if after := componentPIDs(t, c.dataDir()); !slices.Equal(before, after) {
		t.Errorf("its components were %v, and are %v", before, after)
	}

	c.up.stop()
	a.try("key rotate --yes").fails("nothing was changed", "the host c is out of reach")
	a.do("key rotate --force --new-identity --yes")
	late.try("pub a 1", "AETHER_SERVER="+app).fails("another mesh")
	c.try("up").fails("does not accept this machine's key", "key join-secret")
	doctor := c.try("doctor")
	doctor.fails()
	requirePhrases(t, doctor.stdout(), "wrong mesh key", "a fresh secret")
	c.awaitUp(c.feed(b.do("key join-secret"), "up"))
	c.do("pub a 1")
	homes := slices.DeleteFunc(a.brokers(), func(b api.Component) bool { return b.Home != "c" })
	if len(homes) != 1 || c.key() != a.key() {
		t.Errorf("c has another key, or the brokers %+v", homes)
	}
}

func TestTheFirstMachineLearnsThatItMissedARotation(t *testing.T) {
	parallelCrowd(t)
	all := machinesOn(t, newLAN(t, 3).hosts)
	a, b, c := all[0], all[1], all[2]
	secret := joinSecretText.FindString(a.awaitUp(a.try("up --host-id a")))
	b.awaitUp(b.feed(secret, "up --host-id b --orchestrator"))
	c.awaitUp(c.feed(secret, "up --host-id c --orchestrator"))
	a.up.await("learn of the other orchestrators", func() bool { return len(meshdir.Dir(a.dir).Addresses().Orchestrators) == 3 })
	a.up.stop()
	b.do("key rotate --force --yes")
	a.try("up").fails("does not accept this machine's key", "key join-secret")
}

func TestAMeshOfUpOutlivesItsFirstMachineAndThenAllOfThem(t *testing.T) {
	parallelCrowd(t)
	all := machinesOn(t, newLAN(t, 4).hosts)
	a, b, c, fresh := all[0], all[1], all[2], all[3]
	secret := joinSecretText.FindString(a.awaitUp(a.try("up --host-id a")))
	b.awaitUp(b.feed(secret, "up --host-id b"))
	c.awaitUp(c.feed(secret, "up --host-id c"))
	app, saved := a.do("user add app --subscribe a"), filepath.Join(t.TempDir(), "mesh.backup")
	a.do("pub a 1")
	b.up.stop()
	b.try("up --take-over").fails("10.77.0.1:9000 answers")

	// The survivors come back on their own data, and the mesh's secret still holds.
	a.up.stop()
	b.try("mesh list", "AETHER_CLIENT_CONNECT_TIMEOUT=200ms").fails("--take-over")
	requirePhrases(t, b.awaitUp(b.try("up --take-over")), "broker-2", "https://10.77.0.2:9000")
	b.up.await("refuse the agent of the old orchestrator", func() bool { return strings.Contains(b.do("mesh hosts"), "other orchestrators") })
	c.up.stop()
	c.try("up --take-over").fails("10.77.0.2:9000 answers")
	requirePhrases(t, c.awaitUp(c.feed(b.do("key join-secret"), "up")), "broker-3", "https://10.77.0.2:9000")
	c.up.stop()
	c.awaitUp(c.feed(secret, "up"))
	requirePhrases(t, c.up.stderr(), "replaced in a take-over")
	c.do("member remove a --yes")
	c.do("pub a 2")
	c.do("backup " + saved)
	b.up.stop()
	c.up.stop()

	restore := "up --restore " + saved + " --restore-key " + writeSecret(t, a.key())
	b.try(restore).fails("replaces nothing")
	fresh.try("up --restore " + writeSecret(t, "no backup")).fails("restore")
	fresh.awaitUp(fresh.try(restore))
	if got := fresh.do("sub a --from start --count 2", "AETHER_SERVER="+strings.ReplaceAll(app, "10.77.0.1", "10.77.0.4")); got != "1\n2" && got != "2\n1" {
		t.Errorf("the mesh holds %q", got)
	}
	if brokers, users := fresh.brokers(), fresh.do("user list"); len(brokers) != 1 || brokers[0].Home == "" || strings.Count(users, "\n") != 2 {
		t.Errorf("the brokers are %+v, and the users\n%s", brokers, users)
	}
}

func TestUpAsksOnATerminalAndRefusesWhatItCannotUse(t *testing.T) {
	parallelCrowd(t)
	all := machinesOn(t, newLAN(t, 3).hosts)
	a, b, other := all[0], all[1], all[2]
	keyboard, terminal := openTerminal(t)
	echoes := func() bool {
		modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
		return err == nil && modes.Lflag&unix.ECHO != 0
	}
	prompted := func(m *machine, line, typed string) *process {
		c := m.command(line)
		c.stdin = terminal
		p := m.start(c)
		p.await("ask with no echo", func() bool { return strings.Contains(p.stderr(), "Paste a join secret") && !echoes() })
		if _, err := keyboard.WriteString(typed); err != nil {
			t.Fatal(err)
		}
		return p
	}
	interrupted := prompted(a, "up", "")
	interrupted.signal(syscall.SIGINT)
	if interrupted.fails("interrupted"); !echoes() {
		t.Error("the terminal is left with no echo")
	}
	secret := joinSecretText.FindString(a.awaitUp(prompted(a, "up --host-id a", "\n")))

	b.feed("", "up").fails("standard input is empty")
	b.feed(secret[:len(secret)-5], "up").fails("cut short")
	b.feed(a.key(), "up").fails("is a mesh key")
	b.feed(secret, "up --host-id a").fails("already has a host called a")
	b.try("up " + secret).fails("(hidden)")
	foreign := joinSecretText.FindString(other.awaitUp(other.try("up")))
	other.up.stop()
	b.feed(foreign, "up").fails("no orchestrator answers", "10.77.0.3:9000", "connection refused")
	other.feed(secret, "up").fails("is for the mesh", "belongs to")
	if _, err := os.Stat(filepath.Join(b.dir, "config.yaml")); err == nil {
		t.Error("a join that failed has left its settings")
	}

	b.awaitUp(prompted(b, "up --keep-components", secret+"\n"))
	b.up.stop()
	b.do("pub a 1")
	b.try("up --new").fails("has joined the mesh")
}

func TestUpOnATailnet(t *testing.T) {
	parallelCrowd(t)
	s := newSites(t, 3)
	s.separate()
	all := machinesOn(t, s.hosts, s.Env()...)
	a, b, laptop := all[0], all[1], all[2]
	withKey := "TS_AUTHKEY=" + s.AuthKey
	welcome := a.awaitUp(a.try("up --tailnet --tailnet-tags tag:aether --host-id a --mqtt-port 1883", withKey))
	requirePhrases(t, welcome, "https://10.77.0.1:9000  (from the LAN)", "10.77.0.1:1883  (from the LAN, with TLS)")
	secret := joinSecretText.FindString(welcome)
	b.awaitUp(b.try("up --host-id b --join-file "+writeSecret(t, secret), withKey))

	// What stays on the machine needs no login, and all else shares one.
	machines := len(s.Addresses())
	b.do("pub a 1")
	app := b.do("user add app")
	if requirePhrases(t, app, "@100.", "10.77.0.2:"); len(s.Addresses()) != machines {
		t.Error("a command joined the tailnet to reach its own machine")
	}
	b.do("mesh list")
	b.do("key rotate --yes")
	requirePhrases(t, b.do("doctor", "AETHER_CLIENT_CONNECT_TIMEOUT=3s"), "broker-1 is logged in", "the host b is logged in", "an auth key is at hand")
	if joined := len(s.Addresses()) - machines; joined != 1 {
		t.Errorf("commands in a row took %d identities", joined)
	}

	laptop.feed(app, "context add home --tailnet --tailnet-auth-key-file "+writeSecret(t, s.AuthKey)).succeeds()
	listener := laptop.try("sub a --count 1")
	listener.awaitStderr("subscribed")
	laptop.do("pub a 2")
	listener.succeeds()
	byTag := "pub a 3 --context none --tailnet --tailnet-peer-tag aether --mesh-key-file " + writeSecret(t, a.key())
	if laptop.do(byTag); len(s.Addresses())-machines != 3 {
		t.Errorf("the laptop took %d identities, want 2", len(s.Addresses())-machines-1)
	}

	b.up.stop()
	requirePhrases(t, b.awaitUp(b.try("up")), "http://100.")
	a.requireNoneShows(s.AuthKey, secret)
	b.requireNoneShows(s.AuthKey, secret)
}
