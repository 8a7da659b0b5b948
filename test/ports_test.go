package test

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
)

// Ports come from below the range that the kernel hands out by itself, so that
// no outgoing connection takes one between freePort and the process's bind.
const firstPort, portCount = 20000, 12000

var (
	portOffset = rand.IntN(portCount) // keeps runs on one machine apart
	portsTried atomic.Int64
)

// freePort returns a loopback port that is free for TCP and UDP, and that no
// other test of this run is given.
func freePort(t testing.TB) int {
	t.Helper()
	for n := portsTried.Add(1); n <= portCount; n = portsTried.Add(1) {
		if port := firstPort + (portOffset+int(n))%portCount; portIsFree(port) {
			return port
		}
	}
	t.Fatal("no loopback port is free")
	return 0
}

func portIsFree(port int) bool {
	stream, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return false
	}
	defer stream.Close()
	packet, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return false
	}
	defer packet.Close()
	return true
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }
