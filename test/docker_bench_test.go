//go:build unix

package test

import (
	"slices"
	"testing"
	"time"

	"github.com/aether/aether/node/orchestrator"
)

// BenchmarkContainerRecovery times docker kill, from its start until the demo
// shows the broker's replacement as running.
func BenchmarkContainerRecovery(b *testing.B) {
	program := staticBinary(b)
	dir := dockerDir(b)
	c := dockerDemo(dir)
	c.program = program
	demo := awaitDemo(c.start(b), dir)
	var times []time.Duration
	for b.Loop() {
		// A broker that dies again soon after its start would be made to back off.
		victim := demo.broker(len(times)%3 + 1)
		demo.cli("snapshot")
		killed := time.Now()
		docker(b, "kill", victim.ContainerName)
		demo.await("replace "+victim.Hostname, func() bool {
			now := demo.broker(victim.ID)
			return now.Status == orchestrator.Running && *now.ContainerID != *victim.ContainerID
		})
		times = append(times, time.Since(killed))
		demo.awaitSettled()
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
}
