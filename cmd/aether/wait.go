package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

const (
	defaultWait  = 5 * time.Minute
	waitInterval = 250 * time.Millisecond
)

// keepTrying asks at least once, and until check passes or the time is up. It says now
// and then what it waits for. A refusal ends it, since waiting will not mend one.
func keepTrying(ctx context.Context, cmd *cobra.Command, limit time.Duration, check func(context.Context) error) error {
	const checkTimeout = 30 * time.Second
	deadline, noticeAt := time.Now().Add(limit), time.Now().Add(waitingNoticeInterval)
	for {
		attempt, cancel := context.WithTimeout(ctx, checkTimeout)
		err := check(attempt)
		cancel()
		switch {
		case ctx.Err() != nil:
			return errInterrupted
		case err == nil, isRefusal(err), limit == 0:
			return err
		case time.Now().After(deadline):
			return fmt.Errorf("after %v, %w", limit, err)
		case time.Now().After(noticeAt):
			say(cmd, "Still waiting: %s", firstLine(err.Error()))
			noticeAt = time.Now().Add(waitingNoticeInterval)
		}
		if !pause(ctx, waitInterval) {
			return errInterrupted
		}
	}
}
