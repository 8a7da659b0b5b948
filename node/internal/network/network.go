// Package network is the one way in which Aether reaches other processes.
// Clients, links, memberlist, Raft and HTTP all listen and dial through a
// Network, so a whole mesh runs unchanged on the host's sockets or in memory.
//
// It imports nothing of Aether's.
package network

import (
	"context"
	"net"
)

// Network opens streams and packet sockets. Addresses are "host:port", and
// port 0 asks for a free one.
type Network interface {
	Listen(addr string) (net.Listener, error)
	ListenPacket(addr string) (net.PacketConn, error)
	Dial(ctx context.Context, addr string) (net.Conn, error)
}
