// Command bench measures a cluster: its requests per second beside bare
// hashicorp/raft, and how long it is without a leader after a kill.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"github.com/aether/aether/internal/bench"
	"github.com/aether/aether/node/cluster"
)

const (
	members      = 3
	requestBytes = 128
	patience     = 30 * time.Second
)

// counter does as little as a service can.
type counter struct {
	cluster.Base
	count uint64
}

func (c *counter) OnStart(snapshot []byte) (err error) {
	if c.count = 0; snapshot != nil {
		c.count, err = strconv.ParseUint(string(snapshot), 10, 64)
	}
	return err
}

func (c *counter) OnMessage(*cluster.Step, cluster.SessionID, []byte) []byte {
	c.count++
	return strconv.AppendUint(nil, c.count, 10)
}

func (c *counter) OnSnapshot() ([]byte, error) { return strconv.AppendUint(nil, c.count, 10), nil }

func main() {
	rounds := flag.Int("rounds", 25, "rounds of throughput")
	duration := flag.Duration("duration", 200*time.Millisecond, "length of each")
	kills := flag.Int("kills", 10, "leaders to kill, and to freeze")
	member := flag.String("member", "", "run one member at this address, with the arguments as its peers")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if *member != "" {
		err = runMember(ctx, *member, flag.Args())
	} else {
		err = run(ctx, *rounds, *duration, *kills)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, duration time.Duration, kills int) (err error) {
	dir, err := os.MkdirTemp("", "aether-bench-cluster")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	fmt.Printf("%s. %d members, %d-byte requests. Median (lowest–highest).\n", bench.Machine(), members, requestBytes)
	if rounds > 0 {
		err = throughput(ctx, dir, rounds, duration)
	}
	if kills > 0 && err == nil {
		err = failover(ctx, dir, kills)
	}
	return err
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func spread(values []float64, unit string) string {
	return fmt.Sprintf("%s%s (%s–%s)", bench.Number(median(values)), unit, bench.Number(slices.Min(values)), bench.Number(slices.Max(values)))
}

func await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; !done(); time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil {
			return fmt.Errorf("wait until %s: %w", what, ctx.Err())
		}
	}
	return nil
}

func whole(s cluster.Status) bool {
	return s.Ready && len(s.Members) == members && !slices.ContainsFunc(s.Members, func(m cluster.Member) bool { return !m.Voter || !m.InTouch })
}
