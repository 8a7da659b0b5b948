package doctor

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/node/admin"
)

var today = time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)

// patient has some brokers, and opens no socket.
func patient(brokers map[string]admin.Status) Patient {
	return Patient{
		Now: func() time.Time { return today }, Refused: func(error) bool { return false },
		Timeout: func() time.Duration { return 50 * time.Millisecond },
		Dial:    func(context.Context, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
		Account: func(context.Context, string) (Account, error) { return Account{}, syscall.ECONNREFUSED },
		Status: func(ctx context.Context, addr string) (admin.Status, error) {
			s, answers := brokers[addr]
			if !answers {
				<-ctx.Done()
				return s, ctx.Err()
			}
			return s, nil
		},
	}
}

func expect(t *testing.T, findings []Finding, check string, level Level, phrase string) {
	t.Helper()
	if !slices.ContainsFunc(findings, func(f Finding) bool {
		return f.Check == check && f.Level == level && strings.Contains(f.Detail+" "+f.Fix, phrase) && (f.Fix != "") == (level != OK)
	}) {
		t.Errorf("no %s of %s says %q in %+v", level, check, phrase, findings)
	}
}

func TestFaultsBetweenPeers(t *testing.T) {
	roster := func(linked bool) []admin.Member {
		return []admin.Member{
			{BrokerID: 1, Incarnation: "a", Address: "one:1", Linked: true},
			{BrokerID: 2, Incarnation: "b", Address: "two:1", Linked: linked, Path: admin.PathRelayed},
			{BrokerID: 3, Incarnation: "c", Address: "three:1"},
		}
	}
	soon := today.Add(48 * time.Hour)
	for _, linked := range []bool{true, false} {
		p := patient(map[string]admin.Status{
			"one:1": {BrokerID: 1, Incarnation: "a", Members: roster(linked), Orchestrators: []string{"one:9"}, Tailnet: &admin.Tailnet{State: admin.TailnetRunning, KeyExpiresAt: soon}},
			"two:1": {BrokerID: 2, Incarnation: "b", Health: admin.Health{Status: "disk_fault", Detail: "no space"}, Tailnet: &admin.Tailnet{State: admin.TailnetNeedsLogin}},
		})
		p.Brokers, p.Join = []string{"one:1"}, []string{"gone:1"}
		p.Tailnet = &Tailnet{StartsNodes: true, AuthKey: func() (string, error) { return "", nil }, Join: func(context.Context, []string) error { return nil }}
		found := Examine(t.Context(), p)
		expect(t, found, "peers", Failure, "broker-3 at three:1 does not answer: no answer in 50ms check that its machine is on")
		expect(t, found, "peers", Failure, "the orchestrator at one:9 does not answer")
		expect(t, found, "peers", Failure, "aether up --take-over")
		expect(t, found, "peers", OK, "the join address gone:1 does not answer")
		expect(t, found, "disk", Failure, "no space")
		expect(t, found, "tailnet", Failure, "broker-2 is in the state needs_login")
		expect(t, found, "tailnet", Warning, "expires on 2027-03-03")
		expect(t, found, "tailnet", Warning, "no reusable auth key")
		if linked {
			expect(t, found, "tailnet", Warning, "between broker-1 and broker-2 is relayed")
		} else {
			expect(t, found, "peers", Failure, "broker-1 has no link to broker-2")
		}
		p.Tailnet = nil
		expect(t, Examine(t.Context(), p), "peers", Warning, "the join address gone:1")
	}
}

func TestClocksAndKeysOfOtherNodes(t *testing.T) {
	ring, asked := keyring.Ring{keyring.New()}, span{today, today.Add(3 * time.Second)}
	e := &exam{Patient: patient(nil)}
	e.compareNodes(ring, []keyring.Report{
		{Address: "slow:1", Keys: ring.IDs(), Clock: today.Add(3 * time.Second)},
		{Address: "ahead:1", Keys: ring.IDs(), Clock: today.Add(time.Hour), Unsaved: "read-only"},
		{Address: "behind:1", Keys: []string{"other", ring[0].ID()}, Clock: today.Add(-10 * time.Second)},
		{Address: "stale:1", Problem: "refused: wrong mesh key"},
	}, map[string]span{"slow:1": asked, "ahead:1": asked, "behind:1": asked})
	expect(t, e.findings, "clock", Failure, "ahead:1 is 59m57s ahead of")
	expect(t, e.findings, "clock", Warning, "behind:1 is 10s behind")
	expect(t, e.findings, "keys", Warning, "behind:1 has the keys other")
	expect(t, e.findings, "keys", OK, "1 of the nodes cannot write their key files")
	expect(t, e.findings, "peers", Failure, "a fresh secret")
	if len(e.findings) != 5 {
		t.Errorf("a slow answer passed for a fault: %+v", e.findings)
	}
}

func TestAnUnsetClockAndACertificatesEnd(t *testing.T) {
	p, dir := patient(nil), t.TempDir()
	p.CertFile, p.CertKeyFile = filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	expect(t, Examine(t.Context(), p), "keys", Failure, "cannot be used")
	issued, err := keyring.New().Issue(nil, today)
	if err != nil {
		t.Fatal(err)
	}
	private, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	if err = errors.Join(err,
		os.WriteFile(p.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issued.Certificate[0]}), 0o600),
		os.WriteFile(p.CertKeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	at := func(now time.Time) []Finding {
		p.Now = func() time.Time { return now }
		return Examine(t.Context(), p)
	}
	expect(t, at(today), "keys", OK, "is valid until")
	expect(t, at(issued.Leaf.NotAfter.Add(-time.Hour)), "keys", Warning, "expires on")
	expect(t, at(issued.Leaf.NotAfter.Add(time.Hour)), "keys", Failure, "expired on")
	expect(t, at(time.Unix(60, 0)), "clock", Failure, "1970")
}

func TestAPeerOnTheTailnetGetsTheTimeoutThatHoldsOnceItIsJoined(t *testing.T) {
	p, timeout := patient(nil), time.Millisecond
	p.Brokers, p.Timeout = []string{"one:1"}, func() time.Duration { return timeout }
	p.Tailnet = &Tailnet{
		AuthKey: func() (string, error) { return "", nil },
		Join:    func(context.Context, []string) error { timeout = 20 * time.Millisecond; return nil },
	}
	expect(t, Examine(t.Context(), p), "peers", Failure, "no answer in 20ms")
}
