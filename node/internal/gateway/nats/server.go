// Package nats serves the NATS core client protocol. It is stepped logic: a connection is a
// wire.Parser that turns operations into calls of a gateway.Guest, and a gateway.Door that
// writes that guest's messages.
package nats

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"github.com/aether/aether/internal/auth"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/internal/gateway"
)

const (
	// protocolVersion stands where clients look for nats-server's version. Some refuse
	// one that they cannot parse, and some choose features by it.
	protocolVersion = "2.10.0"
	// maxListings bounds the cache, since a listener on all addresses has millions on loopback.
	maxListings = 64
)

// Server is what a broker's NATS connections share. It is not safe for concurrent use.
type Server struct {
	host   *gateway.Host
	keyed  bool
	lastID uint64

	// listings holds what describes the mesh in INFO, by the address at which a client
	// reached the broker. Thousands of connections compare theirs with it at each sweep.
	listings       map[string]string
	listingVersion uint64

	// These are scratch space for one message on its way in, and one on its way out.
	in  struct{ headers []byte }
	out struct{ line, headers []byte }
}

// NewServer makes one. A keyed one asks for tokens and offers TLS.
func NewServer(host *gateway.Host, keyed bool) *Server {
	return &Server{host: host, keyed: keyed, listings: map[string]string{}}
}

// Peer describes a connection that has yet to speak.
type Peer struct {
	// Local and Remote are its two ends, as host:port.
	Local, Remote string
	NeedsTLS      bool
}

// Accept takes a connection that has had its greeting. It calls caller only once bytes have arrived.
type Accept func(stream wire.Stream, caller func() auth.Caller) wire.Parser

// Greet returns the first bytes for a new connection, which are sent before any TLS.
func (s *Server) Greet(peer Peer) (greeting []byte, accept Accept) {
	s.lastID++
	c := &conn{server: s, peer: peer, id: s.lastID, options: defaultOptions}
	if !s.keyed { // otherwise a stranger learns nothing of the mesh
		c.listed = s.listing(peer.Local)
	}
	return c.info(false), func(stream wire.Stream, caller func() auth.Caller) wire.Parser {
		c.caller, c.movedAt = caller, s.host.Now()
		c.guest = s.host.Attach(stream, gateway.NATS, c)
		return c
	}
}

// listing returns members of a JSON object.
func (s *Server) listing(local string) string {
	if version := s.host.AddressesVersion(); version != s.listingVersion || len(s.listings) > maxListings {
		s.listingVersion = version
		clear(s.listings)
	}
	listing, known := s.listings[local]
	if !known {
		object, _ := json.Marshal(struct { // its types cannot fail
			Name    string   `json:"server_name"`
			Cluster string   `json:"cluster"`
			URLs    []string `json:"connect_urls,omitempty"`
		}{s.host.Self.Name(), s.host.Mesh, connectURLs(local, s.host.Addresses(gateway.NATS, true))})
		listing = string(object[1 : len(object)-1])
		s.listings[local] = listing
	}
	return listing
}

// connectURLs picks one address of each broker. Clients try them in random order, so a
// second would only cost them a timeout.
func connectURLs(local string, brokers [][]string) (urls []string) {
	for _, addresses := range brokers {
		if seen := wire.SeenFrom(local, addresses); len(seen) > 0 && (isLoopback(local) || !isLoopback(seen[0])) {
			urls = append(urls, seen[0])
		}
	}
	return urls
}

func isLoopback(address string) bool {
	at, _ := netip.ParseAddrPort(address)
	return at.Addr().IsLoopback()
}

// info is always whole, since clients replace what they knew with it.
func (c *conn) info(lameDuck bool) []byte {
	s := c.server
	host, portText, _ := net.SplitHostPort(c.peer.Local)
	port, _ := strconv.Atoi(portText)
	clientIP, _, _ := net.SplitHostPort(c.peer.Remote)
	object, _ := json.Marshal(struct { // its types cannot fail
		ID           string `json:"server_id"`
		Version      string `json:"version"`
		Go           string `json:"go"`
		Proto        int    `json:"proto"`
		Host         string `json:"host"`
		Port         int    `json:"port"`
		Headers      bool   `json:"headers"`
		MaxPayload   int    `json:"max_payload"`
		ClientID     uint64 `json:"client_id"`
		ClientIP     string `json:"client_ip"`
		AuthRequired bool   `json:"auth_required,omitempty"`
		TLSRequired  bool   `json:"tls_required,omitempty"`
		TLSAvailable bool   `json:"tls_available,omitempty"`
		LameDuck     bool   `json:"ldm,omitempty"`
	}{
		ID: fmt.Sprintf("AETHER%016X", s.host.Boot), Version: protocolVersion, Go: "go", Proto: 1, Host: host, Port: port,
		Headers: true, MaxPayload: s.host.Limits.MessageBytes, ClientID: c.id, ClientIP: clientIP,
		AuthRequired: s.keyed, TLSRequired: c.peer.NeedsTLS, TLSAvailable: s.keyed && !c.peer.NeedsTLS, LameDuck: lameDuck,
	})
	line := append([]byte("INFO "), object[:len(object)-1]...)
	if c.listed != "" {
		line = append(append(line, ','), c.listed...)
	}
	return append(line, "}\r\n"...)
}

// announce sends a new INFO if the mesh has changed.
func (c *conn) announce() {
	if !c.takesInfo() {
		return
	}
	if listing := c.server.listing(c.peer.Local); listing != c.listed {
		c.listed = listing
		c.guest.Send(c.info(false), nil)
	}
}

// takesInfo is false before the first PONG, which clients expect with nothing ahead of it.
func (c *conn) takesInfo() bool { return c.ponged && c.options.Protocol >= 1 }
