package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

// newProgress returns a bar that shows only on a terminal, and that Finish
// clears away. A total of zero or less is an unknown one.
func newProgress(w io.Writer, title string, totalBytes int64) *progressbar.ProgressBar {
	if f, ok := w.(*os.File); !ok || !isTerminal(f) {
		w = io.Discard
	}
	if totalBytes <= 0 {
		totalBytes = -1
	}
	return progressbar.NewOptions64(totalBytes,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(title),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // or else a goroutine would turn it
		progressbar.OptionClearOnFinish(),
	)
}
