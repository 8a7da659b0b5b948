package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

const (
	// An orchestrator places no broker on a disk with less than minFreeBytes.
	minFreeBytes, ampleFreeBytes = 64 << 20, 1 << 30
	slowSync                     = 250 * time.Millisecond
	// A clock outside these years has not been set.
	firstYear, lastYear = 2026, 2100
)

const setClock = "turn on time synchronisation there, as with 'timedatectl set-ntp true'; order and acks do not depend on it, but 'sub --from TIME', browsers and tailnets do"

func (e *exam) checkClock() {
	if now := e.Now().UTC(); now.Year() < firstYear || now.Year() > lastYear {
		e.add("clock", Failure, setClock, "this machine's clock says %s", now.Format(time.RFC3339))
	} else {
		e.ok("clock", "it is %s, which is plausible", now.Format(time.RFC3339))
	}
}

func (e *exam) checkPorts(ctx context.Context) {
	for _, p := range e.Ports {
		addr := net.JoinHostPort(p.Host, strconv.Itoa(p.Number))
		switch err := bind(ctx, addr); {
		case err == nil:
			e.ok("ports", "%s is free for the %s", addr, p.Role)
		case errors.Is(err, syscall.EACCES):
			e.add("ports", Failure, "choose a port above 1023", "this user may not listen on %s, the %s's address", addr, p.Role)
		case !errors.Is(err, syscall.EADDRINUSE):
			e.add("ports", Failure, "give --host an address of this machine, or 0.0.0.0", "the %s cannot listen: %v", p.Role, err)
		case e.isOurs(ctx, p):
			e.ok("ports", "%s is held by this mesh", addr)
		case p.Movable:
			e.add("ports", Warning, "stop that program, or tell clients and firewalls the port that is taken in its place",
				"another program holds %s, so the %s takes a free port", addr, p.Role)
		default:
			e.add("ports", Failure, "stop that program ('ss -tulpn' names it), or choose another port with --port", "another program holds %s, the %s's address", addr, p.Role)
		}
	}
}

// bind tries TCP and UDP, since members use one number for both.
func bind(ctx context.Context, addr string) error {
	var listener net.ListenConfig
	stream, err := listener.Listen(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer stream.Close()
	packets, err := listener.ListenPacket(ctx, "udp", addr)
	if err != nil {
		return err
	}
	return packets.Close()
}

func (e *exam) isOurs(ctx context.Context, p Port) bool {
	if ip, err := netip.ParseAddr(p.Host); err == nil && ip.IsUnspecified() {
		p.Host = "127.0.0.1"
	}
	addr := net.JoinHostPort(p.Host, strconv.Itoa(p.Number))
	if e.keyed {
		return e.reach(ctx, addr) == nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.Timeout)
	defer cancel()
	var err error
	switch p.Role {
	case "broker":
		_, err = e.Status(ctx, addr)
	case "orchestrator":
		_, err = e.Hosts(ctx, addr)
	default: // with no key, an agent cannot be asked who it is
		err = e.reach(ctx, addr)
	}
	return err == nil
}

func (e *exam) checkDisks() {
	for _, wanted := range e.DataDirs {
		dir := nearestExisting(wanted)
		took, err := writeAndSync(dir)
		if err != nil {
			e.add("disk", Failure, "give this user a directory that it can write to, on a disk with room", "cannot write and sync in %s: %v", dir, err)
			continue
		}
		const makeRoom = "free some space, lower retention.bytes, or move the directory to a larger disk"
		detail := fmt.Sprintf("%s is writable, and a sync takes %v", dir, took.Round(10*time.Microsecond))
		switch free, known := freeBytes(dir); {
		case !known:
		case free < minFreeBytes:
			e.add("disk", Failure, makeRoom, "%s has %d MiB free, and a broker needs %d", dir, free>>20, minFreeBytes>>20)
		case free < ampleFreeBytes:
			e.add("disk", Warning, makeRoom, "%s has only %d MiB free, so messages are kept briefly", dir, free>>20)
		default:
			detail += fmt.Sprintf(", with %.1f GiB free", float64(free)/(1<<30))
		}
		if inMemory(dir) {
			e.add("disk", Warning, "move the directory to a disk", "%s is in memory, so a reboot loses what was acked as durable", dir)
		}
		if took > slowSync {
			e.add("disk", Warning, "use a faster disk, or publish with --ack replicated", "%s; each durable ack waits that long", detail)
		} else {
			e.ok("disk", "%s", detail)
		}
	}
}

// nearestExisting is where a directory would be made.
func nearestExisting(dir string) string {
	if whole, err := filepath.Abs(dir); err == nil {
		dir = whole
	}
	for {
		if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) || filepath.Dir(dir) == dir {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// writeAndSync returns the best of a few tries, since one may wait behind others' writes.
func writeAndSync(dir string) (best time.Duration, err error) {
	file, err := os.CreateTemp(dir, ".doctor-*")
	if err != nil {
		return 0, errors.Unwrap(err) // without the trial's name
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	for try := range 3 {
		if _, err := file.Write(make([]byte, 4096)); err != nil {
			return 0, errors.Unwrap(err)
		}
		began := time.Now()
		if err := file.Sync(); err != nil {
			return 0, errors.Unwrap(err)
		}
		if took := time.Since(began); try == 0 || took < best {
			best = took
		}
	}
	return best, nil
}
