package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aether/aether/internal/keyring"
	"github.com/aether/aether/internal/secret"
)

const (
	expiryNotice = 30 * 24 * time.Hour

	finishRotation = "run 'aether key rotate' again, with every node in reach"
	presentKey     = "on the machine that is behind, give 'aether up' a fresh secret from 'aether key join-secret', or copy the present key file there"
)

func (e *exam) checkKeyFiles() {
	for _, path := range append([]string{e.KeyFile, e.CertKeyFile}, e.SecretFiles...) {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && runtime.GOOS != "windows" {
			// A group may have been chosen for a service.
			if mode := info.Mode().Perm(); mode&0o066 != 0 {
				report := e.warn
				if mode&0o006 != 0 {
					report = e.fail
				}
				report("keys", "chmod 600 "+path+", and replace the secret if strangers use this machine", "%s is open to other users (mode %04o)", path, mode)
			}
		}
	}
	e.checkCertificate()
	if e.KeyFile == "" {
		e.ok("keys", "no mesh key is set here")
		return
	}
	ring, err := keyring.Load(e.KeyFile)
	switch e.keyed = err == nil; {
	case err != nil:
		e.fail("keys", "give 'aether up' a secret from another machine's 'aether key join-secret', or copy that machine's key file", "%v", err)
	case len(ring) > 1:
		e.warn("keys", finishRotation, "a rotation is unfinished: %s has the keys %s", e.KeyFile, strings.Join(ring.IDs(), ", "))
	default:
		e.ok("keys", "%s has the key %s", e.KeyFile, ring[0].ID())
	}
}

func (e *exam) checkCertificate() {
	if e.CertFile == "" {
		return
	}
	const renew = "renew it; the files are read again with no restart"
	chain, err := secret.Read(e.CertFile)
	key, keyErr := secret.Read(e.CertKeyFile)
	var pair tls.Certificate
	if err = errors.Join(err, keyErr); err == nil {
		pair, err = tls.X509KeyPair([]byte(chain), []byte(key))
	}
	if err != nil {
		e.fail("keys", "give tls.cert_file and tls.key_file a PEM certificate and its key", "the certificate %s cannot be used: %v", e.CertFile, err)
		return
	}
	switch until := pair.Leaf.NotAfter; {
	case e.Now().After(until):
		e.fail("keys", renew, "the certificate %s expired on %s", e.CertFile, until.Format(time.DateOnly))
	case e.Now().Before(pair.Leaf.NotBefore):
		e.fail("keys", "check this machine's clock", "the certificate %s is not valid until %s", e.CertFile, pair.Leaf.NotBefore.Format(time.RFC3339))
	case until.Sub(e.Now()) < expiryNotice:
		e.warn("keys", renew, "the certificate %s expires on %s", e.CertFile, until.Format(time.DateOnly))
	default:
		e.ok("keys", "the certificate %s is valid until %s", e.CertFile, until.Format(time.DateOnly))
	}
}

// timedConn tells when it is closed.
type timedConn struct {
	net.Conn
	closed func()
}

func (c timedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

// checkNodes compares every node's keys and clock with this machine's.
func (e *exam) checkNodes(ctx context.Context) {
	ring, err := keyring.Load(e.KeyFile)
	if !e.keyed || err != nil {
		if len(e.brokers) > 0 {
			e.ok("clock", "the peers' clocks are not compared, which needs a mesh key")
		}
		return
	}
	var mu sync.Mutex
	spans := map[string]span{}
	operator := keyring.Operator{File: e.KeyFile, Seeds: slices.Concat(e.Brokers, e.Orchestrators, e.Join)}
	operator.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
		if e.silent[addr] {
			return nil, os.ErrDeadlineExceeded
		}
		ctx, cancel := context.WithTimeout(ctx, e.Timeout())
		defer cancel()
		from := e.Now()
		conn, err := e.Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		_ = conn.SetDeadline(time.Now().Add(e.Timeout())) // without one, the survey's own holds
		return timedConn{conn, sync.OnceFunc(func() {
			mu.Lock()
			defer mu.Unlock()
			spans[addr] = span{from, e.Now()}
		})}, nil
	}
	if reports, err := operator.Survey(ctx); err == nil {
		e.compareNodes(ring, reports, spans)
	}
}

func (e *exam) compareNodes(ring keyring.Ring, reports []keyring.Report, spans map[string]span) {
	answered := slices.DeleteFunc(slices.Clone(reports), func(r keyring.Report) bool { return r.Problem != "" })
	if len(answered) == 0 { // which the peers' check has explained
		return
	}
	sameKeys, sameTime, readOnly := true, true, 0
	for _, r := range reports {
		if r.Problem != "" {
			if !slices.ContainsFunc(e.findings, func(f Finding) bool { return f.Level != OK && strings.Contains(f.Detail, r.Address) }) {
				e.fail("peers", fixFor(errors.New(r.Problem)), "the node at %s, which others name, does not answer this machine: %s", r.Address, r.Problem)
			}
			continue
		}
		if !slices.Equal(r.Keys, ring.IDs()) {
			sameKeys = false
			e.warn("keys", finishRotation, "a rotation is unfinished: the %s at %s has the keys %s, and this machine has %s",
				r.Role, r.Address, strings.Join(r.Keys, ", "), strings.Join(ring.IDs(), ", "))
		}
		if r.Unsaved != "" {
			readOnly++
		}
		sameTime = e.checkSkew("the "+r.Role+" at "+r.Address, spans[r.Address].skew(r.Clock)) && sameTime
	}
	if readOnly > 0 { // which is as it should be under configuration management
		e.ok("keys", "%d of the nodes cannot write their key files, so a rotation takes 'aether key new --successor'", readOnly)
	}
	if sameKeys {
		e.ok("keys", "every node that answers (%d) has the same", len(answered))
	}
	if sameTime {
		e.ok("clock", "every node that answers (%d) is within %v of it", len(answered), notableSkew)
	}
}
