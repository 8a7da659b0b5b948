package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
)

// newProgress returns a bar that shows only on a terminal, and that Finish
// clears away. A total of zero or less is an unknown one.
func newProgress(w io.Writer, title string, totalBytes int64, more ...progressbar.Option) *progressbar.ProgressBar {
	if f, ok := w.(*os.File); !ok || !isTerminal(f) {
		w = io.Discard
	}
	if totalBytes <= 0 {
		totalBytes = -1
	}
	return progressbar.NewOptions64(totalBytes, append([]progressbar.Option{
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetDescription(title),
		progressbar.OptionShowBytes(true),
		progressbar.OptionUseIECUnits(true),
		progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(20),
		progressbar.OptionThrottle(100 * time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // or else a goroutine would turn it
		progressbar.OptionClearOnFinish(),
	}, more...)...)
}

// progressLine is a bar that appears with the first report, and whose total may
// grow. Reports may come from any goroutine, and after finish.
type progressLine struct {
	w          io.Writer
	title      string
	inMessages bool

	mu       sync.Mutex
	bar      *progressbar.ProgressBar
	finished bool
}

// show takes a total of 0 for an unknown one.
func (l *progressLine) show(done, total int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished || done+total == 0 {
		return
	}
	if l.bar == nil {
		l.bar = newProgress(l.w, l.title, total, progressbar.OptionShowBytes(!l.inMessages))
	}
	if total > 0 {
		if done = min(done, total-1); total != l.bar.GetMax64() { // a bar that is full has ended
			l.bar.ChangeMax64(total)
		}
	}
	_ = l.bar.Set64(done) // a bar that cannot be drawn is no reason to stop
}

func (l *progressLine) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bar != nil && !l.finished {
		_ = l.bar.Finish()
	}
	l.finished = true
}

// watch shows how much of a file has been read.
func (l *progressLine) watch(f *os.File) io.Reader {
	r := &watchedFile{f: f, line: l}
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		r.total = info.Size()
	}
	return r
}

type watchedFile struct {
	f           *os.File
	line        *progressLine
	done, total int64
}

func (r *watchedFile) Read(p []byte) (int, error) {
	n, err := r.f.Read(p)
	r.done += int64(n)
	r.line.show(r.done, r.total)
	return n, err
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
