package main

import (
	"fmt"
	"strings"

	"github.com/aether/aether/internal/bench"
)

// archiveGoal compares a figure of one setup with the same figure of another.
type archiveGoal struct {
	part, measure  string
	figure         bench.Figure
	setup, against string
	target         target
}

// target judges a ratio. It is zero for a row that only informs.
type target struct {
	text string
	met  func(ratio float64) bool
}

var (
	fiveTimes = target{"at least 5×", func(ratio float64) bool { return ratio >= 5 }}
	cheap     = target{"under 30%", func(ratio float64) bool { return ratio > 0.7 }}
	// flat leaves room for noise. At the default sizes, linear growth is 10×.
	flat = target{"at most 1.5×", func(ratio float64) bool { return ratio <= 1.5 }}
)

var archiveGoals = []archiveGoal{
	{partReplay, "from the home", bench.MessagesPerSecond, replayPlain, replayOrdered, fiveTimes},
	{partReplay, "compressed", bench.MessagesPerSecond, replayCompressed, replayOrdered, target{}},
	{partReplay, "batches of one message", bench.MessagesPerSecond, replaySingles, replayOrdered, target{}},
	{partReplay, "through another broker", bench.MessagesPerSecond, replayForwarded, replayOrdered, target{}},

	{partCost, "a recording of `>`", bench.MessagesPerSecond, publishRecorded, publishBare, cheap},
	{partCost, "that and a following replica", bench.MessagesPerSecond, publishReplicated, publishBare, target{}},

	{partGrowth, "recording's size", recordingSize, growthLarge, growthSmall, target{}},
	{partGrowth, "seek to a position, p50", positionSeekP50, growthLarge, growthSmall, flat},
	{partGrowth, "seek to a position, p99", positionSeekP99, growthLarge, growthSmall, flat},
	{partGrowth, "seek to a time, p50", timeSeekP50, growthLarge, growthSmall, flat},
	{partGrowth, "seek to a time, p99", timeSeekP99, growthLarge, growthSmall, flat},
	{partGrowth, "cold seek to a position, p50", coldSeekP50, growthLarge, growthSmall, target{}},
	{partGrowth, "cold seek to a position, p99", coldSeekP99, growthLarge, growthSmall, target{}},
	{partGrowth, "home's RSS, at rest", restingRSS, growthLarge, growthSmall, flat},
	{partGrowth, "home's RSS, peak in a full replay", replayRSS, growthLarge, growthSmall, flat},
	{partGrowth, "cold full replay", bench.MessagesPerSecond, growthLarge, growthSmall, target{}},
	{partGrowth, "restart, until ready", restartReady, growthLarge, growthSmall, flat},
	{partGrowth, "restart, until it replays", restartServing, growthLarge, growthSmall, flat},
}

// archiveHeadings are those of each part's table. The baseline comes before the figure.
var archiveHeadings = map[string][]string{
	partReplay: {"Replay", "JetStream", "Aether", "Aether ÷ JetStream", "Goal", "Met"},
	partCost:   {"`durable` throughput", "Without", "With", "Cost", "Goal", "Met"},
	partGrowth: {"As a recording grows", "Small", "Large", "Large ÷ small", "Goal", "Met"},
}

// archiveReport gathers every round's figures, and what follows from their medians.
type archiveReport struct {
	Machine         string  `json:"machine"`
	NATS            string  `json:"nats,omitempty"`
	NATSTuning      string  `json:"nats_tuning,omitempty"`
	NATSCandidates  samples `json:"nats_candidates,omitempty"`
	PayloadBytes    int     `json:"payload_bytes"`
	DurationSeconds float64 `json:"duration_seconds"`
	Rounds          int     `json:"rounds"`
	Restarts        int     `json:"restarts"`
	Seeks           int     `json:"seeks"`
	Messages        uint64  `json:"replay_messages"`
	Singles         uint64  `json:"replay_singles"`
	RecordingBytes  int64   `json:"replay_recording_bytes,omitempty"`
	CompressedBytes int64   `json:"replay_compressed_bytes,omitempty"`

	Samples  samples   `json:"samples"`
	Verdicts []verdict `json:"verdicts"`
	Warning  string    `json:"warning,omitempty"`
	Failures []string  `json:"failures,omitempty"`
}

// verdict is a row of a table.
type verdict struct {
	Part    string       `json:"part"`
	Measure string       `json:"measure"`
	Figure  bench.Figure `json:"figure"`
	Setup   string       `json:"setup"`
	Against string       `json:"against"`
	// Ratio is Setup's median over Against's.
	Ratio float64 `json:"ratio"`
	Goal  string  `json:"goal,omitempty"`
	Met   *bool   `json:"met,omitempty"`
}

func newArchiveReport(b *archiveBench) *archiveReport {
	return &archiveReport{
		Machine: bench.Machine(), Warning: b.options.DiskWarning(),
		PayloadBytes: b.options.PayloadBytes, DurationSeconds: b.options.Duration.Seconds(),
		Rounds: b.rounds, Restarts: b.restarts, Seeks: b.seeks, Messages: b.messages, Singles: b.singles,
		Samples: samples{}, NATSCandidates: samples{},
	}
}

// judge gives a verdict wherever both sides were measured.
func (r *archiveReport) judge() {
	for _, g := range archiveGoals {
		value, measured := r.Samples.median(g.setup, g.figure)
		baseline, compared := r.Samples.median(g.against, g.figure)
		if !measured || !compared {
			continue
		}
		v := verdict{Part: g.part, Measure: g.measure, Figure: g.figure, Setup: g.setup, Against: g.against, Ratio: value / baseline, Goal: g.target.text}
		if g.target.met != nil {
			v.Met = new(g.target.met(v.Ratio))
		}
		r.Verdicts = append(r.Verdicts, v)
	}
}

func (r *archiveReport) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s.\n%d brokers, %d-byte messages. Median (lowest–highest) of %d round(s), and of %d at each size.\n",
		r.Machine, bench.ClusterSize, r.PayloadBytes, r.Rounds, r.Restarts)
	if r.NATSTuning != "" {
		fmt.Fprintf(&out, "%s; ordered consumer with %s.\nA replay is of %s messages: %s, or %s compressed.\n", r.NATS, r.NATSTuning,
			bench.Number(float64(r.Messages)), recordingSize.Format(bench.Megabytes(r.RecordingBytes)), recordingSize.Format(bench.Megabytes(r.CompressedBytes)))
	}
	writeCaveats(&out, r.Warning, r.Failures)
	for _, part := range archiveParts {
		rows := [][]string{archiveHeadings[part]}
		for _, v := range r.Verdicts {
			if v.Part == part {
				rows = append(rows, r.row(v))
			}
		}
		writeTable(&out, rows)
	}
	rows := [][]string{{"JetStream's ordered consumer", "Trial rate"}}
	for _, pull := range orderedPulls() {
		if cell := r.NATSCandidates.spread(pull.String(), bench.MessagesPerSecond); cell != absent {
			rows = append(rows, []string{pull.String(), cell})
		}
	}
	writeTable(&out, rows)
	return out.String()
}

func (r *archiveReport) row(v verdict) []string {
	ratio, goal, met := bench.Number(v.Ratio)+"×", absent, absent
	if v.Part == partCost {
		ratio = fmt.Sprintf("%.1f%%", 100*(1-v.Ratio))
	}
	if v.Met != nil {
		goal, met = v.Goal, yesOrNo(*v.Met)
	}
	return []string{v.Measure, r.Samples.spread(v.Against, v.Figure), r.Samples.spread(v.Setup, v.Figure), ratio, goal, met}
}
