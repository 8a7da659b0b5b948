package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/aether/aether/internal/bench"
)

// The parts of the archive's benchmark, by the names that --measure takes.
const (
	partReplay = "replay"
	partCost   = "cost"
	partGrowth = "growth"
)

var archiveParts = []string{partReplay, partCost, partGrowth}

// archiveBench is one run of "bench archive".
type archiveBench struct {
	aether, natsServer     string
	parts                  []string
	rounds, restarts       int
	messages, singles      uint64
	smallBytes, largeBytes int64
	segmentBytes           int64
	seeks                  int
	json                   bool
	options                bench.Options

	report   *archiveReport
	progress io.Writer
}

func archiveCommand(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	b, err := parseArchiveFlags(args)
	if err != nil {
		return err
	}
	b.report, b.progress = newArchiveReport(b), stderr
	if err := b.prepare(ctx); err != nil {
		return err
	}
	failure := b.run(ctx)
	b.report.judge()
	if b.json {
		return errors.Join(failure, writeJSON(stdout, b.report))
	}
	_, err = io.WriteString(stdout, b.report.markdown())
	return errors.Join(failure, err)
}

func parseArchiveFlags(args []string) (*archiveBench, error) {
	b := &archiveBench{options: bench.DefaultOptions()}
	o := &b.options
	o.Measures = []bench.Measure{bench.Throughput}
	flags := pflag.NewFlagSet("bench archive", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&b.aether, "aether", "../bin/aether", "the aether binary")
	flags.StringVar(&b.natsServer, "nats-server", "", "a nats-server binary (default: build the one in go.mod)")
	flags.StringSliceVar(&b.parts, "measure", archiveParts, "what to measure")
	flags.IntVar(&b.rounds, "rounds", 5, "rounds of replay and cost to take the median of")
	flags.IntVar(&o.PayloadBytes, "size", o.PayloadBytes, "payload bytes")
	flags.DurationVar(&o.Duration, "duration", o.Duration, "length of a throughput run; a replay is repeated for a quarter of it")
	flags.Uint64Var(&b.messages, "messages", 1_000_000, "messages to replay")
	flags.Uint64Var(&b.singles, "singles", 50_000, "messages to replay from batches of one")
	small := flags.Int64("small", 500, "megabytes in the recording at first")
	large := flags.Int64("large", 5000, "megabytes that it grows to")
	flags.IntVar(&b.restarts, "restarts", 3, "rounds at each of the two sizes, each of which begins with a restart")
	flags.IntVar(&b.seeks, "seeks", 500, "seeks of each kind in a round")
	flags.DurationVar(&o.Settle, "settle", o.Settle, "how long a restarted broker rests before its memory is read")
	flags.Int64Var(&b.segmentBytes, "segment-bytes", 0, "size of the recordings' segments (default: the broker's)")
	flags.StringVar(&o.Dir, "dir", "", "where the brokers keep their files (default: the temporary directory)")
	flags.BoolVar(&b.json, "json", false, "print every round's figures, and the verdicts, as JSON")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	b.smallBytes, b.largeBytes = *small*1e6, *large*1e6
	for _, part := range b.parts {
		if !slices.Contains(archiveParts, part) {
			return nil, fmt.Errorf("unknown measure %q: choose from %s", part, strings.Join(archiveParts, ", "))
		}
	}
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	case min(b.rounds, b.restarts, b.seeks) < 1 || min(b.messages, b.singles) < 1:
		return nil, errors.New("--rounds, --restarts, --seeks, --messages and --singles must each be at least 1")
	case *small < 1 || *large <= *small:
		return nil, fmt.Errorf("--small %d and --large %d: give at least 1 megabyte, and more for the second", *small, *large)
	}
	return b, o.Validate()
}

// prepare fails at once where a part would fail after minutes.
func (b *archiveBench) prepare(ctx context.Context) (err error) {
	if b.aether, err = locateAether(b.aether); err != nil {
		return err
	}
	if slices.Contains(b.parts, partGrowth) {
		if err := b.options.NeedDisk(b.growthDiskBytes()); err != nil {
			return err
		}
	}
	if slices.Contains(b.parts, partReplay) {
		b.natsServer, b.report.NATS, err = locateNATS(ctx, b.natsServer)
	}
	return err
}

// run goes on after a failure, which should not cost the other parts' figures.
func (b *archiveBench) run(ctx context.Context) error {
	measure := map[string]func(context.Context) error{partReplay: b.measureReplay, partCost: b.measureCost, partGrowth: b.measureGrowth}
	var failures []error
	for _, part := range archiveParts {
		if !slices.Contains(b.parts, part) || ctx.Err() != nil {
			continue
		}
		err := measure[part](ctx)
		if ctx.Err() != nil {
			// Ctrl-C reaches the brokers too, and their exit is not the cause.
			err = errors.New("interrupted")
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", part, err)
			b.say("FAILED: %v", err)
			failures, b.report.Failures = append(failures, err), append(b.report.Failures, err.Error())
		}
	}
	return errors.Join(failures...)
}

// contestant is one of the setups whose rates are compared.
type contestant struct {
	setup string
	rate  func(context.Context) (float64, error)
}

// alternate goes back and forth, so that a machine that drifts favours nobody.
func (b *archiveBench) alternate(ctx context.Context, rounds int, into samples, contestants []contestant) error {
	for range rounds {
		for _, c := range contestants {
			rate, err := c.rate(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", c.setup, err)
			}
			b.note(into, c.setup, bench.Figures{bench.MessagesPerSecond: rate})
		}
		slices.Reverse(contestants)
	}
	return nil
}

func (b *archiveBench) note(into samples, setup string, figures bench.Figures) {
	into.add(setup, figures)
	for _, figure := range slices.Sorted(maps.Keys(figures)) {
		b.say("%s, round %d: %s %s", setup, len(into[setup][figure]), figure, bench.Number(figures[figure]))
	}
}

func (b *archiveBench) say(format string, args ...any) {
	fmt.Fprintf(b.progress, format+"\n", args...)
}
