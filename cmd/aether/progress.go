package main

import (
	"fmt"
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

// waitLine tells what a long action waits for: on a terminal in one line that
// turns and is cleared away, and elsewhere in a line for each change.
type waitLine struct {
	w       io.Writer
	spinner *progressbar.ProgressBar
	last    string
}

func newWaitLine(w io.Writer) *waitLine {
	l := &waitLine{w: w}
	if f, ok := w.(*os.File); ok && isTerminal(f) {
		l.spinner = progressbar.NewOptions(-1, progressbar.OptionSetWriter(w), progressbar.OptionSpinnerType(14),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	}
	return l
}

// maxWaitRunes keeps the line from wrapping, after which it could not be redrawn.
const maxWaitRunes = 68

func (l *waitLine) show(text string) {
	switch text = escapeControls(text); {
	case l.spinner != nil:
		l.spinner.Describe(fmt.Sprintf("%.*s", maxWaitRunes, text))
		_ = l.spinner.Add(1) // a line that cannot be drawn stops nothing
	case text != l.last:
		fmt.Fprintln(l.w, text)
	}
	l.last = text
}

func (l *waitLine) finish() {
	if l.spinner != nil && l.last != "" {
		_ = l.spinner.Finish()
	}
}
