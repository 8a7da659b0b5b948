package cluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// newRaftLogger forwards Raft's log to logger.
func newRaftLogger(logger *slog.Logger) hclog.Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(raftSink{logger})
	return intercept
}

type raftSink struct{ logger *slog.Logger }

// routine starts the errors that Raft repeats while a member is away or behind.
// The node says so once.
var routine = []string{
	"failed to heartbeat", "failed to appendEntries", "failed to pipeline", "failed to start pipeline",
	"failed to make requestVote", "failed to decode incoming", "failed to flush response",
	"failed to get log", "failed to install snapshot", "peer has newer term",
}

// Accept keeps only errors above the debug level: Raft warns of every
// election, and a start always holds one.
func (s raftSink) Accept(_ string, level hclog.Level, msg string, args ...any) {
	to := slog.LevelDebug
	if level >= hclog.Error && !slices.ContainsFunc(routine, func(start string) bool { return strings.HasPrefix(msg, start) }) {
		to = slog.LevelError
	}
	if !s.logger.Enabled(context.Background(), to) {
		return
	}
	attrs := make([]slog.Attr, 0, len(args)/2)
	for i := 0; i+1 < len(args); i += 2 {
		attrs = append(attrs, slog.String(fmt.Sprint(args[i]), fmt.Sprint(args[i+1])))
	}
	s.logger.LogAttrs(context.Background(), to, "raft: "+msg, attrs...)
}
