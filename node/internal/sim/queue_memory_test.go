package sim

import (
	"runtime"
	"testing"
	"time"

	"github.com/aether/aether/node/internal/engine"
	"github.com/aether/aether/node/internal/wire"
)

func liveHeapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// It weighs the whole heap, so it does not run in parallel.
func TestMembersThatNeverSettleCostBoundedMemory(t *testing.T) {
	m := newMesh(t, 1, 1, func(c *engine.Config) { c.Joins = false })
	b, c := m.Brokers[0], m.crew(true)
	c.worker(b).leave()
	w := m.writer(wire.Accepted, time.Hour, 1, b)
	w.bytes = 1 << 10
	w.publish(16_000)
	m.Run(time.Second)
	before := liveHeapBytes()

	hoarder := c.worker(b, deciding(func(uint64) fate { return keeps }))
	c.request.AckTimeout = 100 * time.Millisecond
	forgetful := c.worker(b, deciding(func(uint64) fate { return keeps }))
	idle := c.worker(b, stoppingAt(0))
	m.Run(10 * time.Second)
	if grown := liveHeapBytes() - before; grown > 8<<20 || hoarder.taken != 1024 || forgetful.again == 0 || idle.core.Buffered() {
		t.Errorf("the heap grew by %d bytes, one member took %d jobs, and another %d again", grown, hoarder.taken, forgetful.again)
	}
	c.worker(b)
	c.awaitAll(16_000 - 1024)
	hoarder.Kill()
	c.awaitAll(16_000)
}

func TestAFewStubbornMessagesDoNotStopAGroupWithTheirBatches(t *testing.T) {
	m := newMesh(t, 1, 1, func(c *engine.Config) { c.Joins = false })
	b, c := m.Brokers[0], m.crew(true)
	c.request.Window = 4096
	const messages, perBatch = 36_000, 30 // 72 MB, which is more than a group may hold
	c.worker(b, deciding(func(n uint64) fate {
		if n%perBatch == 0 {
			return keeps
		}
		return acks
	}))
	w := m.writer(wire.Accepted, time.Hour, 1, b)
	w.bytes = 2000
	w.publish(messages)
	c.awaitAll(messages - messages/perBatch)
}
