package bench

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

const memorySampleInterval = 50 * time.Millisecond

// largestResident returns the resident size of the largest broker.
func largestResident(brokers []Broker) (int64, error) {
	var largest int64
	for _, broker := range brokers {
		size, err := broker.ResidentBytes()
		if err != nil {
			return 0, err
		}
		largest = max(largest, size)
	}
	return largest, nil
}

// PeakResident runs load and returns the most that any broker held meanwhile.
func PeakResident(ctx context.Context, brokers []Broker, load func(context.Context) error) (int64, error) {
	group, ctx := errgroup.WithContext(ctx)
	loaded := make(chan struct{})
	group.Go(func() error {
		defer close(loaded)
		return load(ctx)
	})
	var peak int64
	group.Go(func() error {
		tick := time.NewTicker(memorySampleInterval)
		defer tick.Stop()
		for last := false; !last; {
			select {
			case <-loaded:
				last = true
			case <-tick.C:
			}
			size, err := largestResident(brokers)
			if err != nil {
				return err
			}
			peak = max(peak, size)
		}
		return nil
	})
	err := group.Wait()
	return peak, err
}
