package main

import "github.com/aether/aether/internal/bench"

// goal compares one figure of one of Aether's setups with a rival's.
type goal struct {
	measure      string
	figure       bench.Figure
	ours, theirs string
	// target is empty, and met nil, for a row that only informs.
	target string
	met    func(ours, theirs float64) bool
	// absolute marks a target that holds whatever the rival does.
	absolute bool
}

var goals = []goal{
	{
		measure: "`durable` throughput", figure: bench.MessagesPerSecond, ours: aetherDurable, theirs: jetStreamSync,
		target: "at least 4×", met: func(ours, theirs float64) bool { return ours >= 4*theirs },
	},
	{
		measure: "`durable` throughput, against no sync before the ack", figure: bench.MessagesPerSecond, ours: aetherDurable, theirs: jetStream,
	},
	{
		measure: "`storage: memory`, `replicated` throughput", figure: bench.MessagesPerSecond, ours: aetherMemory, theirs: natsCore,
		target: "at least 1×", met: func(ours, theirs float64) bool { return ours >= theirs },
	},
	{
		measure: "longest stall after `kill -9`", figure: bench.KillStall, ours: aetherDurable, theirs: jetStreamSync,
		target: "at most 0.05×", met: func(ours, theirs float64) bool { return 20*ours <= theirs },
	},
	{
		measure: "longest stall after SIGSTOP", figure: bench.FreezeStall, ours: aetherDurable, theirs: jetStreamSync,
		target: "below 1×", met: func(ours, theirs float64) bool { return ours < theirs },
	},
	{
		measure: "broker RSS, idle", figure: bench.IdleRSS, ours: aetherDurable, theirs: jetStreamSync,
		target: "at most 40 MB", met: func(ours, _ float64) bool { return ours <= 40 }, absolute: true,
	},
	{
		measure: "broker RSS, full load on disk", figure: bench.LoadedRSS, ours: aetherDurable, theirs: jetStreamSync,
		target: "at most 200 MB", met: func(ours, _ float64) bool { return ours <= 200 }, absolute: true,
	},
}
