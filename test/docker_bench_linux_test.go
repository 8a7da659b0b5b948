package test

import (
	"testing"
	"time"
)

// BenchmarkContainerRecovery times docker kill until the demo shows a ready replacement.
func BenchmarkContainerRecovery(b *testing.B) {
	const forgiven = 10 * time.Second // a broker that dies sooner after its start is made to back off
	program := staticBinary(b)
	dir := dockerDir(b)
	c := dockerDemo(dir)
	c.program = program
	demo := awaitDemo(c.start(b), dir)
	var times []time.Duration
	for b.Loop() {
		time.Sleep(forgiven / 2)
		victim := demo.broker(len(times)%3 + 1)
		began := time.Now()
		docker(b, "kill", victim.ContainerName)
		times = append(times, since(b, began, func() bool { return demo.hasReplaced(victim) }))
		demo.awaitSettled()
	}
	reportTimes(b, times)
}
