package broker_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/internal/network"
	"github.com/aether/aether/node/admin"
	"github.com/aether/aether/node/broker"
	"github.com/aether/aether/node/client"
	"github.com/aether/aether/node/trust"
)

func TestANodeThatIsRefusedIsNamedAtBothEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key           func(ours *keyring.Key) *keyring.Key
		mesh          string
		ours, strange string
	}{
		"wrong key":          {func(*keyring.Key) *keyring.Key { return keyring.New() }, "", "wrong mesh key", "wrong mesh key"},
		"another mesh":       {func(*keyring.Key) *keyring.Key { return keyring.New() }, "attic", `another mesh, \"attic\"`, `another mesh, \"default\"`},
		"stale key":          {(*keyring.Key).Successor, "", "missed a rotation", "missed a rotation"},
		"no key":             {nil, "", "a node that has no mesh key", "that mesh has a key, and this member has none"},
		"only the right key": {func(k *keyring.Key) *keyring.Key { return k }, "attic", `belongs to mesh \"attic\"`, `belongs to mesh \"default\"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, log := startKeyed(t, 1), &logbook{}
			cfg := broker.Config{MeshID: c.mesh, Join: []string{m.brokers[0].Addr()}, Logger: log.logger()}
			if c.key != nil {
				cfg.Trust.KeyFile = keyFile(t, c.key(m.key))
			}
			stranger := start(t, cfg)
			m.log.await(t, c.ours)
			log.await(t, c.strange)
			if len(stranger.Status().Members)+len(m.brokers[0].Status().Members) != 2 {
				t.Error("they have met")
			}
		})
	}
}

func TestRotationUnderLoadLosesNothingAndShutsTheOldKeyOut(t *testing.T) {
	t.Parallel()
	ctx, m := t.Context(), startKeyed(t, 3)
	token := m.add(admin.User{Name: "root", Role: admin.RoleAdmin})
	writer, reader := m.connect(0, token), m.connect(2, token)
	in := must(reader.Subscribe(ctx, "n", client.SubscribeOptions{}))
	thief := must(client.Connect(ctx, client.Options{Servers: []string{m.brokers[1].Addr()}, Dial: (&keyed{files: []string{keyFile(t, m.key)}}).dialAsNode}))
	defer thief.Close()

	operator := keyring.Operator{File: keyFile(t, m.key), Dial: network.Host().Dial, Seeds: []string{m.brokers[0].Addr()}}
	eventually(t, "a survey to find all", func() bool { return len(must(operator.Survey(ctx))) == 3 })
	old := must(keyring.NewNode(keyring.Ring{m.key}, "", nil))
	lurking, _, err := old.Greet(ctx, must(network.Host().Dial(ctx, operator.Seeds[0])), keyring.KeysProtocol)
	if err != nil {
		t.Fatal(err)
	}
	defer lurking.Close()
	next, rotated := m.key.Successor(), make(chan error, 1)
	go func() { rotated <- operator.Rotate(ctx, next, false, func(string, int) {}) }()
	for n, after := 0, 0; after < 100; n++ {
		must(writer.Publish(ctx, "n", fmt.Append(nil, n)))
		if got := string(must(in.Next(ctx)).Payload); got != fmt.Sprint(n) {
			t.Fatalf("message %d is %s", n, got)
		}
		after += len(rotated)
	}
	if err := <-rotated; err != nil {
		t.Fatal(err)
	}
	_ = json.NewEncoder(lurking).Encode(keyring.Order{Add: m.key.Text()})
	if answer, _ := io.ReadAll(lurking); len(answer) > 0 {
		t.Errorf("the dropped key's order got %s", answer)
	}
	for _, file := range append(m.files, operator.File) {
		if ids := must(keyring.Load(file)).IDs(); !slices.Equal(ids, []string{next.ID()}) {
			t.Errorf("a file has the keys %v, want only %s", ids, next.ID())
		}
	}
	if moves := writer.Stats().Reconnects + reader.Stats().Reconnects; moves > 0 {
		t.Errorf("clients had to reconnect %d times", moves)
	}
	eventually(t, "the old key's connection to be cut", func() bool { return thief.Stats().Broker == "" })
	m.log.await(t, "missed a rotation")

	// The connection string is the same, and a newcomer's gossip is understood.
	must(m.connect(1, token).Publish(ctx, "n", nil))
	m.brokers = append(m.brokers, start(t, broker.Config{BrokerID: 4, Join: operator.Seeds, Trust: trust.Config{KeyFile: keyFile(t, next)}}))
	m.awaitLinks()
	eventually(t, "memberlist to hold all alive", func() bool {
		return !slices.ContainsFunc(m.brokers[2].Status().Members, func(m admin.Member) bool { return !m.Alive })
	})
}

func TestARotationAsksASilentBrokerOnceMore(t *testing.T) {
	t.Parallel()
	m := startKeyed(t, 2)
	flaky, next := m.brokers[1].Addr(), m.key.Successor()
	operator := keyring.Operator{File: keyFile(t, m.key), Dial: network.Host().Dial, Seeds: []string{m.brokers[0].Addr()}}
	eventually(t, "a survey to find both", func() bool { return len(must(operator.Survey(t.Context()))) == 2 })
	// Of its dials, only every nth gets through.
	rotate := func(nth int, failure error) (dials int, err error) {
		operator.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
			if addr == flaky {
				if dials++; dials%nth != 0 {
					return nil, failure
				}
			}
			return network.Host().Dial(ctx, addr)
		}
		err = operator.Rotate(t.Context(), next, false, func(string, int) {})
		return dials, err
	}
	for failure, want := range map[error]int{syscall.ECONNREFUSED: 1, os.ErrDeadlineExceeded: 2, context.DeadlineExceeded: 2} {
		dials, err := rotate(3, failure)
		if requireError(t, err, "nothing was changed"); dials != want {
			t.Errorf("after %q it was dialled %d times, want %d", failure, dials, want)
		}
	}
	// It is the only seed, so at first nobody names it.
	operator.Seeds = []string{flaky}
	if _, err := rotate(2, os.ErrDeadlineExceeded); err != nil {
		t.Fatal(err)
	}
	if ids := must(keyring.Load(m.files[1])).IDs(); !slices.Equal(ids, []string{next.ID()}) {
		t.Errorf("it has the keys %v, want only %s", ids, next.ID())
	}
}

func TestARotationStopsForABrokerThatIsDownAndFilesRotateToo(t *testing.T) {
	t.Parallel()
	m := startKeyed(t, 3)
	if err := m.brokers[2].Close(); err != nil {
		t.Fatal(err)
	}
	m.brokers = m.brokers[:2]
	m.awaitLinks()
	next := m.key.Successor()
	operator := keyring.Operator{File: keyFile(t, m.key), Dial: network.Host().Dial, Seeds: []string{m.brokers[0].Addr(), m.brokers[1].Addr()}}
	requireError(t, operator.Rotate(t.Context(), next, false, func(string, int) {}), "is out of reach")
	if ring := must(keyring.Load(m.files[0])); len(ring) != 1 {
		t.Errorf("it left the keys %v", ring)
	}
	for _, ring := range []keyring.Ring{{next, m.key}, {next}} {
		if err := errors.Join(ring.Save(m.files[0]), ring.Save(m.files[1]), ring.Save(operator.File)); err != nil {
			t.Fatal(err)
		}
		eventually(t, "the brokers to read their files", func() bool {
			reports := must(operator.Survey(t.Context()))
			return len(reports) == 2 && slices.Equal(reports[0].Keys, ring.IDs()) && slices.Equal(reports[1].Keys, ring.IDs())
		})
	}
	m.awaitLinks()
}

func TestStandardClientsGetTheMeshsCertificateOrTheOperators(t *testing.T) {
	t.Parallel()
	key, dir, supplier := keyring.New(), t.TempDir(), keyring.New()
	supplied := must(supplier.Issue([]string{"127.0.0.1"}, time.Now()))
	own := trust.Config{KeyFile: keyFile(t, key), CertFile: filepath.Join(dir, "cert"), CertKeyFile: filepath.Join(dir, "key")}
	if err := errors.Join(
		os.WriteFile(own.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: supplied.Certificate[0]}), 0o600),
		os.WriteFile(own.CertKeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(supplied.PrivateKey))}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	get := func(b *broker.Broker, authority *keyring.Key, maxVersion uint16) error {
		cfg := &tls.Config{RootCAs: x509.NewCertPool(), MaxVersion: maxVersion}
		cfg.RootCAs.AddCert(must(authority.Authority()))
		request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+b.StatusAddr()+"/healthz", nil))
		response, err := (&http.Transport{TLSClientConfig: cfg, DisableKeepAlives: true}).RoundTrip(request)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	plain, custom := start(t, broker.Config{Trust: trust.Config{KeyFile: own.KeyFile}}), start(t, broker.Config{Trust: own})
	if err := errors.Join(get(plain, key, 0), get(custom, supplier, 0)); err != nil {
		t.Error(err)
	}
	requireError(t, get(plain, supplier, 0), "unknown authority")
	requireError(t, get(plain, key, tls.VersionTLS12), "protocol version")
	// A pin still finds the mesh's own.
	if _, err := admin.New(custom.Addr(), admin.Options{Pin: key.Pin()}).Health(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestARotationCutsOffAHolderOfTheOldKeyThatSharesMemory(t *testing.T) {
	t.Parallel()
	m := startKeyed(t, 1)
	old := must(keyring.NewNode(keyring.Ring{m.key}, "", nil))
	c := must(client.Connect(t.Context(), client.Options{
		Servers: []string{m.brokers[0].Addr()}, Transport: client.IPC,
		Dial: func(ctx context.Context, addr string) (net.Conn, error) {
			conn, _, err := old.Greet(ctx, must(network.Host().Dial(context.WithoutCancel(ctx), addr)), keyring.NodeProtocol)
			return conn, err
		},
	}))
	defer c.Close()
	must(c.Publish(t.Context(), "before", nil))
	if err := (keyring.Ring{keyring.New()}).Save(m.files[0]); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the client to be cut off", func() bool { return c.Stats().Broker == "" })
}
