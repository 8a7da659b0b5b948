package test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// faults are the chances that a cable loses, repeats or holds back a packet.
type faults struct{ loss, duplication, reordering float64 }

// tally counts what a cable has done to one kind of traffic.
type tally struct{ packets, lost, duplicated, reordered atomic.Int64 }

func (c *tally) String() string {
	return fmt.Sprintf("%d packets, of which %d were lost, %d duplicated and %d reordered", c.packets.Load(), c.lost.Load(), c.duplicated.Load(), c.reordered.Load())
}

// requireFaults keeps a test from passing because its traffic went some other way.
func (c *tally) requireFaults(t testing.TB) {
	t.Helper()
	if t.Log(c); min(c.lost.Load(), c.duplicated.Load(), c.reordered.Load()) == 0 {
		t.Error("the traffic has not met every fault")
	}
}

// cable is one with faults. Its tallies are of both directions.
type cable struct {
	faults
	udp, multicast, other tally
}

// spoil gives the host's cable faults, in both directions and for multicast too. It relays
// frames between two tap devices, since not every kernel has netem. A tap takes no
// offloaded runs of packets, so each packet meets its own fate.
func (h *host) spoil(f faults, seed uint64) *cable {
	h.t.Helper()
	c, bridge := &cable{faults: f}, h.lan.bridge
	near, far := bridge.openTap(h.name+"-near"), bridge.openTap(h.name+"-far")
	bridge.run(fmt.Sprintf(`link add name %[1]s-cable up type bridge mcast_snooping 0
		link set %[1]s master %[1]s-cable
		link set %[1]s-near up master %[1]s-cable txqueuelen 10000
		link set %[1]s-far up master switch txqueuelen 10000`, h.name), "ip", "-batch", "-")
	var relaying sync.WaitGroup
	relaying.Go(func() { c.relay(near, far, rand.New(rand.NewPCG(seed, 1))) })
	relaying.Go(func() { c.relay(far, near, rand.New(rand.NewPCG(seed, 2))) })
	h.t.Cleanup(func() {
		_, _ = near.Close(), far.Close()
		relaying.Wait()
	})
	return c
}

func (n namespace) openTap(name string) (tap *os.File) {
	n.t.Helper()
	err := n.inside(func() error {
		request, err := unix.NewIfreq(name)
		if err != nil {
			return err
		}
		fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		request.SetUint16(unix.IFF_TAP | unix.IFF_NO_PI)
		if err := unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err != nil {
			return errors.Join(err, unix.Close(fd))
		}
		tap = os.NewFile(uintptr(fd), name) // Go can wait for it only now that it is attached
		return nil
	})
	if err != nil {
		lacks(n.t, fmt.Sprintf("tap devices (%v)", err))
	}
	return tap
}

// tallyOf is nil for a frame that is not IPv4. A lost ARP request would only add a second's wait.
func (c *cable) tallyOf(frame []byte) *tally {
	const typeAt, protocolAt, destinationAt = 12, 23, 30
	switch {
	case len(frame) <= destinationAt || !bytes.HasPrefix(frame[typeAt:], []byte{8, 0}):
		return nil
	case frame[protocolAt] != unix.IPPROTO_UDP:
		return &c.other
	case frame[destinationAt]>>4 == 0xe:
		return &c.multicast
	}
	return &c.udp
}

// heldFrame waits until some others have passed it, or the cable has been quiet for a moment.
type heldFrame struct {
	frame        []byte
	tally        *tally
	passed, want int
}

const (
	// maxOvertakes is beyond the three after which TCP and QUIC take a packet for lost.
	maxOvertakes = 6
	maxQuiet     = 2 * time.Millisecond
)

// relay carries one direction until a tap is closed.
func (c *cable) relay(from, to *os.File, random *rand.Rand) {
	var held []*heldFrame
	for buffer := make([]byte, 1<<16); ; {
		var deadline time.Time
		if len(held) > 0 {
			deadline = time.Now().Add(maxQuiet)
		}
		_ = from.SetReadDeadline(deadline) // Read reports a closed tap too
		n, err := from.Read(buffer)
		quiet := errors.Is(err, os.ErrDeadlineExceeded)
		if err != nil && !quiet {
			return
		}
		if frame := buffer[:n]; !quiet {
			held = c.carry(frame, to, held, random)
		}
		held = slices.DeleteFunc(held, func(h *heldFrame) bool {
			if !quiet && h.passed < h.want {
				return false
			}
			if _, _ = to.Write(h.frame); h.passed > 0 {
				h.tally.reordered.Add(1)
			}
			return true
		})
	}
}

func (c *cable) carry(frame []byte, to *os.File, held []*heldFrame, random *rand.Rand) []*heldFrame {
	if counts := c.tallyOf(frame); counts != nil {
		counts.packets.Add(1)
		switch chance := random.Float64(); {
		case chance < c.loss:
			counts.lost.Add(1)
			return held
		case chance < c.loss+c.duplication:
			counts.duplicated.Add(1)
			_, _ = to.Write(frame)
		case chance < c.loss+c.duplication+c.reordering:
			return append(held, &heldFrame{frame: bytes.Clone(frame), tally: counts, want: 1 + random.IntN(maxOvertakes)})
		}
	}
	_, _ = to.Write(frame) // a failure is one more loss
	for _, h := range held {
		h.passed++
	}
	return held
}
