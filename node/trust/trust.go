// Package trust describes how a node knows its mesh and its callers. Every role's
// Config has one of these. docs/security.md gives the threat model.
//
// It imports nothing of Aether's.
package trust

import (
	"errors"
	"fmt"
	"net/netip"
)

// Config is empty for a mesh with no key, which lets everybody in as an admin and
// so listens only on loopback.
type Config struct {
	// KeyFile holds the mesh key, as "aether key new" writes it. With one, nodes
	// speak TLS to each other, and every other caller must log in. It is read
	// again when it changes, and a rotation rewrites it.
	KeyFile string
	// KeyIsCopy says that another process keeps the key, as an agent does for its
	// components. A rotation then leaves KeyFile alone.
	KeyIsCopy bool
	// UsersFile lists users to start with, as "aether init" writes it. One who is
	// removed from the mesh stays removed. Brokers and orchestrators read it.
	UsersFile string

	// CertFile and CertKeyFile are PEM files with the certificate for browsers and
	// for other clients that know no pin. They are read again when they change.
	// Empty means a certificate that the mesh signs itself.
	CertFile, CertKeyFile string
	// PlaintextClients lets clients on any network do without TLS. Those on
	// loopback and on the tailnet always may.
	PlaintextClients bool
	// NoLoginFrom lists addresses and CIDR ranges whose callers are admins, with no
	// token and no TLS. They still cannot pass for nodes.
	NoLoginFrom []string
}

// Validate touches nothing.
func (c Config) Validate() error {
	switch {
	case (c.CertFile == "") != (c.CertKeyFile == ""):
		return errors.New("tls.cert_file and tls.key_file go together")
	case c.KeyFile == "" && (c.CertFile != "" || c.UsersFile != ""):
		return errors.New("tls.cert_file and users_file need a mesh key: without one, everybody is let in (set mesh_key_file; 'aether key new' makes one)")
	}
	_, err := c.Exempt()
	return err
}

// Exempt parses NoLoginFrom.
func (c Config) Exempt() (ranges []netip.Prefix, err error) {
	for _, text := range c.NoLoginFrom {
		prefix, err := netip.ParsePrefix(text)
		if addr, notAddr := netip.ParseAddr(text); notAddr == nil {
			prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("no_login_from: %q is not an IP address, or a range such as 192.168.1.0/24", text)
		}
		ranges = append(ranges, prefix)
	}
	return ranges, nil
}
