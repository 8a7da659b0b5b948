// Command bench measures Aether and NATS in turn, with one harness, and prints
// the figures and their ratios as Markdown. "bench archive" does the same for
// the archive, and "bench gateways" for NATS and MQTT clients. It is a module of
// its own, so that NATS never enters the product's dependencies.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/pflag"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/internal/bench/mesh"
	"github.com/aether/aether/node/client"
)

// The setups, by the names that --setup takes.
const (
	aetherDurable = "aether-durable"
	aetherMemory  = "aether-memory"
	natsCore      = "nats-core"
	jetStream     = "jetstream"
	jetStreamSync = "jetstream-sync"
)

// setupNames is in running order: each of Aether's is next to its rival.
var setupNames = []string{aetherDurable, jetStreamSync, jetStream, aetherMemory, natsCore}

// clientGCPercent spares the clients, which share this small process, most
// garbage collections. It matters to NATS's, which allocates for each message.
const clientGCPercent = 800

type settings struct {
	aether, natsServer string
	setups             []string
	rounds             int
	json               bool
	options            bench.Options
	tuning             tuning
}

type contender struct {
	name string
	bench.Setup
}

func main() {
	debug.SetGCPercent(clientGCPercent)
	if err := command(os.Args[1:]); err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func command(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if len(args) > 0 && args[0] == "archive" {
		return archiveCommand(ctx, args[1:], os.Stdout, os.Stderr)
	}
	if len(args) > 0 && args[0] == "gateways" {
		return gatewaysCommand(ctx, args[1:], os.Stdout, os.Stderr)
	}
	s, err := parseFlags(args)
	if err != nil {
		return err
	}
	return run(ctx, s)
}

func parseFlags(args []string) (settings, error) {
	s := settings{options: bench.DefaultOptions(), tuning: bestTuning}
	o, t := &s.options, &s.tuning
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&s.aether, "aether", "../bin/aether", "the aether binary")
	flags.StringVar(&s.natsServer, "nats-server", "", "a nats-server binary (default: build the one in go.mod)")
	flags.StringSliceVar(&s.setups, "setup", setupNames, "what to run")
	measures := flags.StringSlice("measure", nil, "what to measure: throughput, latency, memory, kill, freeze (default all)")
	flags.IntVar(&s.rounds, "rounds", 3, "rounds to take the median of")
	flags.IntVar(&o.PayloadBytes, "size", o.PayloadBytes, "payload bytes")
	flags.DurationVar(&o.Duration, "duration", o.Duration, "length of a throughput run; each latency run takes half")
	flags.IntVar(&o.Rate, "rate", o.Rate, "messages per second in the delivery latency run")
	flags.IntVar(&o.LeadBytes, "lead", o.LeadBytes, "most payload bytes sent but not yet delivered")
	flags.StringVar(&o.Dir, "dir", "", "where the brokers keep their files (default: the temporary directory)")
	flags.BoolVar(&s.json, "json", false, "print every round's figures as JSON")
	flags.StringVar(&t.publish, "nats-publish", t.publish, "how JetStream is loaded: fast, async or atomic (default: fast, and atomic for jetstream-sync)")
	flags.IntVar(&t.window, "nats-window", t.window, "most JetStream messages without an ack")
	flags.IntVar(&t.atomicBatch, "nats-atomic-batch", t.atomicBatch, "messages in an atomic batch")
	flags.StringVar(&t.consumer, "nats-consumer", t.consumer, "JetStream consumer: push or pull")
	flags.BoolVar(&t.consumerOnLeader, "nats-consumer-on-leader", t.consumerOnLeader, "under load, run the consumer on the stream leader and not on the subscriber's server")
	flags.IntVar(&t.writeBufferBytes, "nats-write-buffer", t.writeBufferBytes, "bytes in the NATS client's write buffer")
	err := flags.Parse(args)
	if err != nil {
		return s, err
	}
	if flags.NArg() > 0 {
		return s, fmt.Errorf("unexpected argument %q: see --help", flags.Arg(0))
	}
	if s.rounds < 1 {
		return s, fmt.Errorf("--rounds %d: give at least 1", s.rounds)
	}
	for _, name := range s.setups {
		if !slices.Contains(setupNames, name) {
			return s, fmt.Errorf("unknown setup %q: choose from %s", name, strings.Join(setupNames, ", "))
		}
	}
	if o.Measures, err = bench.ParseMeasures(*measures); err != nil {
		return s, err
	}
	return s, errors.Join(o.Validate(), t.validate())
}

func run(ctx context.Context, s settings) error {
	report := newReport(s)
	setups, err := s.prepare(ctx, report)
	if err != nil {
		return err
	}
	var failures []error
	for round := 1; round <= s.rounds && ctx.Err() == nil; round++ {
		for _, setup := range setups {
			where := fmt.Sprintf("round %d of %d, %s", round, s.rounds, setup.name)
			s.options.Progress = func(line string) { fmt.Fprintf(os.Stderr, "%s: %s\n", where, line) }
			figures, err := bench.Run(ctx, setup.Setup, s.options)
			report.Samples.add(setup.name, figures)
			if ctx.Err() != nil {
				failures = append(failures, errors.New("interrupted"))
				break
			}
			if err != nil {
				// One failure should not cost the minutes spent on the rest.
				s.options.Progress("FAILED: " + err.Error())
				failures = append(failures, fmt.Errorf("%s: %w", where, err))
			}
		}
		// Going back and forth lets a machine that drifts favour nobody.
		slices.Reverse(setups)
	}
	for _, failure := range failures {
		report.Failures = append(report.Failures, failure.Error())
	}
	if s.json {
		return errors.Join(append(failures, writeJSON(os.Stdout, report))...)
	}
	_, err = fmt.Print(report.markdown())
	return errors.Join(append(failures, err)...)
}

// prepare finds the binaries that the chosen setups need, and no others.
func (s settings) prepare(ctx context.Context, r *report) ([]contender, error) {
	var setups []contender
	for _, name := range setupNames {
		if !slices.Contains(s.setups, name) {
			continue
		}
		var err error
		if name == aetherDurable || name == aetherMemory {
			if s.aether, err = locateAether(s.aether); err != nil {
				return nil, err
			}
		} else if r.NATS == "" {
			if s.natsServer, r.NATS, err = locateNATS(ctx, s.natsServer); err != nil {
				return nil, err
			}
		}
		setups = append(setups, contender{name, s.setup(name, r)})
	}
	return setups, nil
}

// setup gives victims only to the two setups that promise the same: an acked
// message is on disk on two brokers.
func (s settings) setup(name string, r *report) bench.Setup {
	var setup bench.Setup
	switch name {
	case aetherDurable:
		setup = mesh.Own(s.aether, "disk", client.Durable)
	case aetherMemory:
		setup = mesh.Own(s.aether, "memory", client.Replicated)
		setup.Victims = nil
	case natsCore:
		setup = s.nats(name, core, r)
	case jetStream:
		setup = s.nats(name, jetStreamDefaultSync, r)
	case jetStreamSync:
		setup = s.nats(name, jetStreamSyncAlways, r)
		setup.Victims = []bench.Role{streamLeader}
	}
	return setup
}

// nats also notes in the report how JetStream is driven.
func (s settings) nats(name string, mode natsMode, r *report) bench.Setup {
	tuning := s.tuning.settle(mode, s.options.Lead())
	if mode != core {
		r.NATSTuning = append(r.NATSTuning, fmt.Sprintf("%s: %s", name, tuning))
	}
	return natsSetup(s.natsServer, mode, tuning)
}

// locate makes a binary's path absolute, as brokers run in their own directories.
func locate(binary string) (string, error) {
	path, err := exec.LookPath(binary)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}

func locateAether(binary string) (string, error) {
	path, err := locate(binary)
	if err != nil {
		return "", fmt.Errorf("find aether (run make build, or pass --aether): %w", err)
	}
	return path, nil
}

func locateNATS(ctx context.Context, binary string) (path, version string, err error) {
	if binary == "" {
		if binary, err = buildNATS(ctx); err != nil {
			return "", "", err
		}
	}
	if path, err = locate(binary); err != nil {
		return "", "", fmt.Errorf("find nats-server: %w", err)
	}
	out, err := exec.CommandContext(ctx, path, "--version").Output()
	if err != nil {
		return "", "", fmt.Errorf("ask %s for its version: %w", path, err)
	}
	return path, strings.ReplaceAll(strings.TrimSpace(string(out)), ":", ""), nil
}
