package chaos

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
)

// fault is one kind. Its inflict also undoes it.
type fault struct {
	name, summary string
	inflict       func(*strike) error
	// network faults need proxies. One that is beyond the promises runs only by
	// name, and is the last of its run.
	network, beyond bool
}

var allFaults = []fault{
	{name: "kill", summary: "kill -9 one broker", inflict: (*strike).kill},
	{name: "kill-all", summary: "kill -9 every broker at once", inflict: (*strike).killAll},
	{name: "freeze", summary: "SIGSTOP, then SIGCONT", inflict: (*strike).freeze},
	{name: "restart", summary: "SIGTERM, and start it again", inflict: (*strike).restart},
	{name: "move", summary: "kill -9, and start it on another port", inflict: (*strike).move},
	{name: "wipe", summary: "kill -9, and replace it with an empty one", inflict: (*strike).wipe},
	{name: "remove", summary: "drain it off the roster, and add an empty one", inflict: (*strike).remove},
	{name: "flip", summary: "flip bits in one of its files", inflict: damage(flipBits)},
	{name: "zero", summary: "fill one of its files with zeros", inflict: damage(zeroFile)},
	{name: "truncate", summary: "cut one of its files short", inflict: damage(truncateFile)},
	{name: "delete", summary: "delete one of its files", inflict: damage(deleteFile)},
	{name: "isolate", summary: "cut it off from the other brokers", inflict: (*strike).isolate, network: true},
	{name: "cut", summary: "silence one direction between two brokers", inflict: (*strike).cut, network: true},
	{name: "cut-clients", summary: "cut it off from its clients", inflict: (*strike).cutClients, network: true},
	{name: "delay", summary: "delay all its traffic", inflict: (*strike).delay, network: true},
	{name: "wipe-all", summary: "wipe every broker, which must fail the run (only by name)", inflict: (*strike).wipeAll, beyond: true},
}

// Faults yields each fault's name and what it does.
func Faults() iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, f := range allFaults {
			if !yield(f.name, f.summary) {
				return
			}
		}
	}
}

func chooseFaults(names []string) (chosen []fault, err error) {
	var known []string
	for _, f := range allFaults {
		known = append(known, f.name)
		named, possible := slices.Contains(names, f.name), !f.network || canProxy
		if named && !possible {
			return nil, fmt.Errorf("the fault %s needs Linux: leave it out of --faults", f.name)
		}
		if named || (len(names) == 0 && possible && !f.beyond) {
			chosen = append(chosen, f)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("unknown fault %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// schedule deals the faults from a deck that it shuffles whenever it runs out,
// so that a short run meets as many kinds as it can. Each gets randomness of its
// own: what one draws depends on the files that it finds, and must not shift the next.
func schedule(faults []fault, seed uint64) iter.Seq2[fault, *rand.Rand] {
	return func(yield func(fault, *rand.Rand) bool) {
		for dealer := rand.New(rand.NewPCG(seed, 0)); ; {
			for _, i := range dealer.Perm(len(faults)) {
				if !yield(faults[i], rand.New(rand.NewPCG(seed, dealer.Uint64()))) {
					return
				}
			}
		}
	}
}
