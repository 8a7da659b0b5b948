//go:build unix

package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// tab is a page in a real Chromium. Anything on its console fails the test,
// unless the test takes it first.
type tab struct {
	t   testing.TB
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// needsChromium comes first in a test, so that a skip wastes no demo.
func needsChromium(t testing.TB) string {
	t.Helper()
	return needs(t, "chromium", "chromium-browser", "google-chrome")
}

func openTab(t testing.TB, url string) *tab {
	t.Helper()
	b := openBrowser(t)
	b.visit(url)
	return b
}

func openBrowser(t testing.TB) *tab {
	t.Helper()
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(needsChromium(t)), chromedp.DisableGPU, chromedp.WindowSize(1440, 900),
		// The browser can reach nothing but loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("no-sandbox", os.Getuid() == 0),
	})
	allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopBrowser := chromedp.NewContext(allocator)
	b := &tab{t: t, ctx: ctx}
	var listening sync.WaitGroup
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := try(b, chromedp.Evaluate[string]("document.body.innerText"))
			t.Logf("the page says:\n%.4000s", text)
		}
		for _, complaint := range b.takeComplaints() {
			t.Errorf("the browser's console says: %s", complaint)
		}
		stopBrowser()
		stopAllocator()
		listening.Wait()
	})
	if err := chromedp.Do(ctx); err != nil {
		t.Fatalf("start Chromium: %v", err)
	}
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			b.mu.Lock()
			b.complaints = append(b.complaints, fmt.Sprintf("%s (%s)", m.Text, m.URL))
			b.mu.Unlock()
		}
	})
	return b
}

func (b *tab) takeComplaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.complaints
	b.complaints = nil
	return taken
}

func try[T any](b *tab, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func must[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	result, err := try(b, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func eval[T any](b *tab, script string, args ...any) T {
	b.t.Helper()
	return must(b, chromedp.Evaluate[T](fmt.Sprintf(script, args...)))
}

// visit returns once the page is live.
func (b *tab) visit(url string) {
	b.t.Helper()
	must(b, chromedp.Navigate(url))
	b.awaitShown(`#connection[data-state="live"]`)
}

// await waits until a script is true, across any navigation.
func (b *tab) await(script string, args ...any) {
	b.t.Helper()
	script = fmt.Sprintf(script, args...)
	eventually(b.t, "the page to have "+script, func() bool {
		holds, _ := try(b, chromedp.Evaluate[bool]("Boolean("+script+")"))
		return holds
	})
}

func (b *tab) awaitShown(selector string) {
	b.t.Helper()
	b.await("document.querySelector(%q)?.checkVisibility()", selector)
}

func (b *tab) awaitText(selector, text string) {
	b.t.Helper()
	b.await("[...document.querySelectorAll(%q)].some(e => e.textContent.includes(%s))", selector, strconv.Quote(text))
}

// aim gives the middle of an element. Should the element be elsewhere when the
// mouse goes down or up, the page hears no more of that click, and missed is set.
const aim = `(selector => {
	const box = () => document.querySelector(selector)?.getBoundingClientRect();
	window.aiming?.abort();
	window.aiming = new AbortController();
	window.missed = false;
	for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
		addEventListener(type, event => {
			if (type.startsWith("pointer")) {
				const now = box();
				missed ||= !now || event.x < now.left || event.x > now.right || event.y < now.top || event.y > now.bottom;
			}
			if (missed) event.preventDefault(), event.stopImmediatePropagation();
		}, {capture: true, signal: aiming.signal});
	}
	document.querySelector(selector).scrollIntoView({block: "nearest"});
	const {x, y, width, height} = box();
	return [x + width/2, y + height/2];
})(%q)`

// click is a real one, on whatever is on top there. It waits for the page's
// scripts and for the element to hold still. An update may yet shift the page
// between aiming and clicking, and then it aims again.
func (b *tab) click(selector string) {
	b.t.Helper()
	var at [2]float64
	eventually(b.t, "a click to land on "+selector, func() bool {
		b.await(`document.readyState == "complete" && document.querySelector(%q)?.checkVisibility()`, selector)
		before := at
		if at = eval[[2]float64](b, aim, selector); at != before {
			time.Sleep(100 * time.Millisecond)
			return false
		}
		must(b, chromedp.MouseClickXY(at[0], at[1]))
		// This fails only if the click is taking the tab to another page.
		missed, _ := try(b, chromedp.Evaluate[bool]("window.missed === true"))
		return !missed
	})
}

func (b *tab) press(keys string) {
	b.t.Helper()
	must(b, chromedp.KeyEvent(keys))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	eval[bool](b, "(e => (e.focus(), e.select(), true))(document.querySelector(%q))", selector)
	b.press(text)
}

func TestAClickLandsThoughThePageShiftsUnderIt(t *testing.T) {
	t.Parallel()
	b := openBrowser(t)
	must(b, chromedp.Navigate("about:blank"))
	eval[bool](b, `(() => {
		document.body.innerHTML = "<p><button id=wanted>button</button><p><button id=other>button</button>";
		window.clicked = [];
		document.addEventListener("click", event => clicked.push(event.target.id));
		addEventListener("pointerdown", () => document.body.append(wanted.parentNode), {capture: true, once: true});
		return true;
	})()`)
	b.click("#wanted")
	if clicked := eval[[]string](b, "clicked"); !slices.Equal(clicked, []string{"wanted"}) {
		t.Errorf("the page heard clicks on %q", clicked)
	}
}
