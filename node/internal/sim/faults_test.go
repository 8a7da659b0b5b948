package sim

import (
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/aether/aether/internal/disk"
	"github.com/aether/aether/internal/wire"
	"github.com/aether/aether/node/admin"
)

type fault struct {
	name   string
	weight int
	// inflict reports whether the fault could be had now.
	inflict func(n *nemesis, b *Broker, span time.Duration) bool
}

var faults = []fault{
	{"reset", 3, (*nemesis).reset},
	{"one-way cuts", 2, (*nemesis).cutAtRandom},
	{"partition", 3, (*nemesis).partition},
	{"pause", 2, func(_ *nemesis, b *Broker, span time.Duration) bool { b.Freeze(span); return true }},
	{"disk stall", 2, func(_ *nemesis, b *Broker, span time.Duration) bool { b.StallDisk(2 * span); return true }},
	{"clock jump", 1, (*nemesis).jumpClock},
	{"kill", 3, (*nemesis).kill},
	{"stop", 1, (*nemesis).stop},
	{"power loss", 3, (*nemesis).cutPower},
	{"blackout", 2, (*nemesis).blackout},
	{"full disk", 2, (*nemesis).fillDisk},
	{"failed sync", 2, (*nemesis).failSyncs},
	{"rot", 4, (*nemesis).rot},
	{"failed reads", 3, (*nemesis).failReads},
	{"wipe", 5, (*nemesis).wipe},
	{"drain", 2, (*nemesis).drain},
	{"reader", 5, (*nemesis).disturbReader},
	{"writer's death", 1, (*nemesis).replaceWriter},
}

func (n *nemesis) strike() {
	for {
		f, b, span := oneOf(n.mesh, faults...), n.any(), n.UpTo(4*time.Second)
		if n.Random.IntN(5) < f.weight && f.inflict(n, b, span) {
			n.Logger.Info("FAULT: "+f.name, "broker", b.Config.Self.BrokerID, "victim", n.victim.Config.Self.BrokerID, "for", span)
			n.faults[f.name]++
			n.quietAt = max(n.quietAt, n.Now()+2*span)
			return
		}
	}
}

func (n *nemesis) reset(*Broker, time.Duration) bool {
	for range 1 + n.Random.IntN(2*len(n.Brokers)) {
		n.ResetOne()
	}
	return true
}

func (n *nemesis) hosts() (all []Host) {
	for _, b := range n.Brokers {
		all = append(all, b)
	}
	for _, s := range n.sources {
		all = append(all, s)
	}
	for _, w := range n.witnesses {
		all = append(all, w)
	}
	return all
}

func (n *nemesis) cutAtRandom(b *Broker, span time.Duration) bool {
	for _, other := range n.hosts() {
		if n.Random.IntN(2) == 0 {
			n.Cut(b, other)
		} else if n.Random.IntN(2) == 0 {
			n.Cut(other, b)
		}
	}
	n.After(2*span, n.Heal)
	return true
}

func (n *nemesis) partition(_ *Broker, span time.Duration) bool {
	var sides [2][]Host
	for _, h := range n.hosts() {
		side := n.Random.IntN(2)
		sides[side] = append(sides[side], h)
	}
	n.Split(sides[0], sides[1])
	n.After(2*span, n.Heal)
	return true
}

var today = time.Date(2026, time.December, 1, 0, 0, 0, 0, time.UTC)

func (n *nemesis) jumpClock(b *Broker, _ time.Duration) bool {
	oneOf(n.mesh, b.process, oneOf(n.mesh, n.sources...).process, oneOf(n.mesh, n.witnesses...).process).
		SetClock(oneOf(n.mesh, time.Unix(0, 0), today, today.AddDate(50, 0, 0)))
	return true
}

// claim takes a broker for a fault that ends with restart, if it is free and
// may suffer it.
func (n *nemesis) claim(b *Broker, costsData bool) bool {
	if n.busy[b] || costsData && b != n.victim {
		return false
	}
	n.busy[b] = true
	return true
}

// restart may bring it back on another address. The first broker keeps its own,
// so that a client which missed every other move can find the mesh.
func (n *nemesis) restart(b *Broker, after time.Duration) {
	n.After(after, func() {
		if n.Random.IntN(6) == 0 && b != n.Brokers[0] {
			n.moves++
			b.Config.Self.Addresses = []string{fmt.Sprintf("%s:%d", b.Config.Self.HostID, 8000+n.moves)}
		}
		b.Start()
		delete(n.busy, b)
	})
}

// end has a broker die now, or in the middle of some disk work if that comes soon.
func (n *nemesis) end(b *Broker, die func(), span time.Duration) {
	process := b.process
	once := func() {
		if !process.dead {
			die()
			n.restart(b, span)
		}
	}
	b.AmidDiskWork(1+n.Random.IntN(12), once)
	n.After(oneOf(n.mesh, 0, time.Second), once)
}

func (n *nemesis) kill(b *Broker, span time.Duration) bool {
	ok := n.claim(b, !b.Config.Self.Disk)
	if ok {
		n.end(b, b.Kill, span)
	}
	return ok
}

func (n *nemesis) cutPower(b *Broker, span time.Duration) bool {
	ok := n.claim(b, n.level != wire.Durable)
	if ok {
		n.end(b, oneOf(n.mesh, b.Crash, b.Crash, b.LosePower), span)
	}
	return ok
}

// blackout takes every broker in the same instant, even one that is already down.
func (n *nemesis) blackout(_ *Broker, span time.Duration) bool {
	for _, b := range n.Brokers {
		if n.level != wire.Durable {
			return false
		}
		if b.Crash(); n.claim(b, false) {
			n.restart(b, n.UpTo(span+1))
		} else {
			n.rescue(b, span)
		}
	}
	return true
}

// rescue restarts a broker whose own fault had counted on its still running.
func (n *nemesis) rescue(b *Broker, span time.Duration) {
	process := b.process
	n.After(10*time.Second+span, func() {
		if b.process == process {
			n.restart(b, 0)
		}
	})
}

// when does something once a condition holds, unless the broker dies first.
func (n *nemesis) when(b *Broker, condition func() bool, then func()) {
	process := b.process
	var poll func()
	poll = func() {
		switch {
		case process.dead:
		case condition():
			then()
		default:
			n.After(20*time.Millisecond, poll)
		}
	}
	poll()
}

func (n *nemesis) stop(b *Broker, span time.Duration) bool {
	ok := n.claim(b, !b.Config.Self.Disk)
	if ok {
		stopped := false
		b.Do(func() { b.Engine.Stop(); stopped = true })
		n.when(b, func() bool { return stopped && b.Engine.Idle() }, func() {
			_ = b.Engine.Close() // a disk in memory closes
			b.Kill()
			n.restart(b, span)
		})
	}
	return ok
}

func (n *nemesis) fillDisk(b *Broker, span time.Duration) bool {
	for _, dir := range []*disk.Memory{b.Root, b.Journal} {
		dir.LeaveRoom(n.Random.IntN(3000))
		n.After(2*span, func() { dir.LeaveRoom(-1) })
	}
	return true
}

// failSyncs ends as its error message advises: with a restart.
func (n *nemesis) failSyncs(b *Broker, span time.Duration) bool {
	if !b.Config.Self.Disk || !n.claim(b, n.level != wire.Durable) {
		return false
	}
	dirs := []*disk.Memory{b.Root, b.Journal}
	for _, dir := range dirs {
		dir.Fail(nil, syscall.EIO)
	}
	process := b.process
	n.After(span/2, func() {
		for _, dir := range dirs {
			dir.Fail(nil, nil)
		}
		if !process.dead {
			n.end(b, b.Kill, span/2)
		}
	})
	return true
}

// rotAt changes a file a share of the way through it: at the same place in what is
// read and in what is stored, if that reaches so far.
func rotAt(dir *disk.Memory, name string, share float64, change func(data []byte, at int) []byte) {
	content, _ := disk.ReadFile(dir, name)
	at := int(share * float64(len(content)))
	dir.Rot(name, func(data []byte) []byte {
		if at >= len(data) {
			return data
		}
		return change(data, at)
	})
}

func (n *nemesis) rot(b *Broker, _ time.Duration) bool {
	dir := oneOf(n.mesh, b.Journal, b.Journal, b.Root)
	names, _ := dir.List()
	if b != n.victim || len(names) == 0 {
		return false
	}
	name, share, kind, bit := oneOf(n.mesh, names...), n.Random.Float64(), n.Random.IntN(8), byte(1)<<n.Random.IntN(8)
	n.Logger.Info("rot", "file", name, "kind", kind, "at", share)
	n.rotted = true
	rotAt(dir, name, share, func(data []byte, at int) []byte {
		switch kind {
		case 0:
			clear(data)
		case 1:
			clear(data[at:min(at+4096, len(data))])
		case 2:
			return data[:at]
		default:
			data[at] ^= bit
		}
		return data
	})
	if kind == 3 {
		_ = dir.Remove(name) // it was just listed
	}
	return true
}

func (n *nemesis) failReads(b *Broker, span time.Duration) bool {
	if b != n.victim || !b.Config.Self.Disk {
		return false
	}
	n.rotted = true
	b.FailReads(span)
	return true
}

func (n *nemesis) replace(b *Broker, span time.Duration) {
	b.Kill()
	n.ghosts = append(n.ghosts, b.Config.Self.Incarnation)
	b.Wipe()
	n.restart(b, span)
	if address := b.Address(); n.Random.IntN(2) == 0 { // as an orchestrator does on Path A
		n.After(span+time.Millisecond, func() { b.Do(func() { b.Engine.Recover(address, func(admin.Recovery, error) {}) }) })
	}
}

func (n *nemesis) wipe(b *Broker, span time.Duration) bool {
	ok := n.claim(b, true)
	if ok {
		// A publisher that lives on would send again whatever had no second copy.
		for _, s := range n.sources {
			if !s.dead && s.Session.Broker() == b.Address() && n.Random.IntN(2) == 0 {
				s.Kill()
				n.newSource().sendOver(40, span/4+1)
			}
		}
		n.replace(b, span)
	}
	return ok
}

// drain ends with the broker's return to service, or with its replacement.
func (n *nemesis) drain(b *Broker, span time.Duration) bool {
	replace := b == n.victim
	if !n.claim(b, replace) {
		return false
	}
	b.Do(b.Engine.Drain)
	began := n.Now()
	n.when(b, func() bool {
		status := string(b.Engine.Health().Status)
		return replace && status == "drained" || !replace && strings.HasPrefix(status, "drain") && n.Now() > began+span
	}, func() {
		if replace {
			n.replace(b, span)
			return
		}
		b.Do(func() { b.Engine.Undrain() })
		delete(n.busy, b)
	})
	return true
}

func (n *nemesis) disturbReader(b *Broker, span time.Duration) bool {
	switch w := oneOf(n.mesh, n.witnesses...); n.Random.IntN(4) {
	case 0:
		w.paused = !w.paused
	case 1:
		w.Freeze(2 * span)
	case 2:
		w.Do(func() { w.Session.Move(b.Address()) })
	default:
		w = n.witnesses[1]
		w.Do(func() { _, _ = w.core.Commit(0) }) // it is durable
		n.After(span/4, func() { w.restart(n.seeds()...) })
	}
	return true
}

func (n *nemesis) replaceWriter(_ *Broker, span time.Duration) bool {
	s := oneOf(n.mesh, n.sources...)
	if s.dead {
		return false
	}
	s.Kill()
	n.newSource().sendOver(40, span/4+1)
	return true
}
