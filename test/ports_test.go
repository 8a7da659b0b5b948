package test

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
)

// Ports come from below the ranges that the kernel and the agents pick from by
// themselves, so that neither takes one between freePort and the process's bind.
const firstPort, portCount = 11500, 3500

var (
	portOffset = rand.IntN(portCount) // keeps runs on one machine apart
	portsTried atomic.Int64
)

// freePort returns a loopback port that is free for TCP and UDP, and that no
// other test is given until the whole range has been used.
func freePort(t testing.TB) int {
	t.Helper()
	return freePortRun(t, 1)
}

// freePortRun is freePort for n ports in a row, and returns the first.
func freePortRun(t testing.TB, n int) int {
	t.Helper()
	for range portCount {
		first := firstPort + (portOffset+int(portsTried.Add(int64(n)))-n)%portCount
		free := first+n <= firstPort+portCount
		for i := 0; free && i < n; i++ {
			free = portIsFree(first + i)
		}
		if free {
			return first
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
