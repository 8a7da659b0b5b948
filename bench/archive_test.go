package main

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/bench"
)

func TestArchiveGoalsAreJudgedOnMedians(t *testing.T) {
	r := newArchiveReport(&archiveBench{options: bench.DefaultOptions()})
	for setup, rates := range map[string][]float64{
		replayOrdered: {400_000, 100_000, 500_000}, replayPlain: {2_000_000}, replaySingles: {600_000},
		publishBare: {900_000, 1_100_000}, publishRecorded: {700_000}, publishReplicated: {1_020_000},
	} {
		for _, rate := range rates {
			r.Samples.add(setup, bench.Figures{bench.MessagesPerSecond: rate})
		}
	}
	r.Samples.add(growthSmall, bench.Figures{positionSeekP50: 2, replayRSS: 50, restartReady: 100})
	r.Samples.add(growthLarge, bench.Figures{positionSeekP50: 3, replayRSS: 80})
	r.judge()
	got := strings.Join(strings.Fields(r.markdown()), " ")
	for _, row := range []string{
		"| from the home | 400,000/s (100,000–500,000) | 2,000,000/s | 5× | at least 5× | yes |",
		"| batches of one message | 400,000/s (100,000–500,000) | 600,000/s | 1.5× | – | – |",
		"| a recording of `>` | 1,000,000/s (900,000–1,100,000) | 700,000/s | 30.0% | under 30% | **no** |",
		"| 1,020,000/s | -2.0% | – | – |",
		"| seek to a position, p50 | 2 ms | 3 ms | 1.5× | at most 1.5× | yes |",
		"| home's RSS, peak in a full replay | 50 MB | 80 MB | 1.6× | at most 1.5× | **no** |",
	} {
		if !strings.Contains(got, row) {
			t.Errorf("no row %q in\n%s", row, r.markdown())
		}
	}
	if strings.Contains(got, "until ready") {
		t.Errorf("a figure was judged that only one size has:\n%s", r.markdown())
	}
}

func TestArchiveRoundsGoBackAndForth(t *testing.T) {
	var order string
	var contestants []contestant
	for _, setup := range []string{"a", "b", "c"} {
		contestants = append(contestants, contestant{setup, func(context.Context) (float64, error) {
			order += setup
			return float64(len(order)), nil
		}})
	}
	taken := samples{}
	if err := (&archiveBench{progress: io.Discard}).alternate(t.Context(), 3, taken, contestants); err != nil {
		t.Fatal(err)
	}
	if got := taken["a"][bench.MessagesPerSecond]; order != "abccbaabc" || !slices.Equal(got, []float64{1, 6, 7}) {
		t.Errorf("the order was %s, and a's rates are %v", order, got)
	}
}

func TestArchiveRefusesBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--measure seek":        `unknown measure "seek"`,
		"--seeks 0":             "at least 1",
		"--small 50 --large 50": "more for the second",
		"--size 4":              "size 4 is out of range",
		"replay":                `unexpected argument "replay"`,
	} {
		if _, err := parseArchiveFlags(strings.Fields(args)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", args, err, want)
		}
	}
}

// The figures mean nothing at this size, so no goal need be met.
func TestArchiveAtATinySize(t *testing.T) {
	t.Parallel()
	aether, dir := buildAether(t), t.TempDir()
	var stdout, stderr bytes.Buffer
	args := strings.Fields("--json --rounds 1 --duration 40ms --messages 5000 --singles 100 --small 2 --large 8 --restarts 2 --seeks 10 --settle 0 --segment-bytes 262144")
	if err := archiveCommand(t.Context(), append(args, "--aether", aether, "--dir", dir), &stdout, &stderr); err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("files are left: %v, %v", left, err)
	}
	var r archiveReport
	if err := json.Unmarshal(stdout.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	if runtime.GOOS == "linux" && len(r.Verdicts) != len(archiveGoals) {
		t.Errorf("%d verdicts for %d rows:\n%s", len(r.Verdicts), len(archiveGoals), &stdout)
	}
	// The median of one or two rounds is their mean.
	mean := func(values []float64) float64 { return (values[0] + values[len(values)-1]) / 2 }
	for _, v := range r.Verdicts {
		want := mean(r.Samples[v.Setup][v.Figure]) / mean(r.Samples[v.Against][v.Figure])
		if !(want > 0) || math.IsInf(want, 0) || v.Ratio != want {
			t.Errorf("%s: the ratio is %v, and the samples give %v", v.Measure, v.Ratio, want)
		}
	}
	for setup, want := range map[string]float64{growthSmall: 2, growthLarge: 8} {
		if got := r.Samples[setup][recordingSize]; len(got) != 2 || got[0] < want || got[1] <= got[0] || got[1] > 1.25*want {
			t.Errorf("the %s recording had %v MB, want two rounds just above %v", setup, got, want)
		}
	}
	if r.RecordingBytes < 5000*128 || r.CompressedBytes < r.RecordingBytes/3 || r.CompressedBytes >= r.RecordingBytes {
		t.Errorf("the recording had %d bytes, and %d compressed", r.RecordingBytes, r.CompressedBytes)
	}
	bestTry := func(pull string) float64 { return slices.Max(r.NATSCandidates[pull][bench.MessagesPerSecond]) }
	for _, pull := range orderedPulls() {
		if bestTry(pull.String()) > bestTry(r.NATSTuning) {
			t.Errorf("JetStream ran with %s, and %s was faster", r.NATSTuning, pull)
		}
	}
}
