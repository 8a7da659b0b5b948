//go:build unix

package test

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/aether/aether/node/admin"
)

// awaitOffers waits until exactly these operations can be seen.
func (b *tab) awaitOffers(want string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll("[data-action]")].filter(e => e.checkVisibility()).map(e => e.dataset.action).join(" ") == %q`, want)
}

// awaitReplayed waits until a replay shows so many messages, from one position to another.
func (b *tab) awaitReplayed(phase string, count int, first, last string) {
	b.t.Helper()
	b.await(`(p => document.querySelector("#replay-state[data-phase=%s]") && p.length == %d && p[0].textContent == %q && p.at(-1).textContent == %q)
		([...document.querySelectorAll("#replayed .place")])`, phase, count, first, last)
}

func TestTheConsoleRecordsReplaysAndAsksBeforeItDeletes(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	m := startTwoBrokers(t)
	b := openTab(t, m.url+"/console/archive")
	b.fill(`#record [name="recording"]`, "orders")
	b.fill(`#record [name="filter"]`, "orders.>"+kb.Enter)
	b.awaitText("#result-record", "orders records orders.>")
	const markup = "<img src=x onerror=alert(1)>\n\nevent: end\ndata: é"
	m.publishText("orders.<b>", markup)
	m.publishText("orders.new", "second")
	b.awaitText(`[data-recording="orders"][data-state="active"]`, "0 – 2")

	b.click(`[data-recording="orders"] a`)
	b.awaitOffers("stop verify replicate move")
	b.click(`#replay-form [value="merge"]`)
	b.click("#play")
	b.awaitText("#replayed .merge", "at position 2")
	b.await(`document.querySelector("#replayed pre").textContent == %s`, strconv.Quote(markup))
	m.publishText("orders.new", "third")
	b.awaitReplayed("merged", 3, "0", "live")
	b.click("#replay-stop")
	b.confirm(`[data-action="stop"]`, "Stop orders?")
	b.awaitOffers("extend verify delete detach purge truncate compress replicate move")

	b.fill(`#cut [name="position"]`, "9")
	b.click(`[data-action="truncate"]`)
	b.awaitText("#result-segments [role=alert]", "no position 9")
	b.takeRefusal(422)
	b.fill(`#cut [name="position"]`, "0")
	b.click(`[data-action="truncate"]`)
	b.awaitText("dialog[open] p", "its last 3 messages")
	b.press(kb.Enter) // which is Cancel, since that has the focus
	b.fill(`#cut [name="position"]`, "1")
	b.confirm(`[data-action="truncate"]`, "Truncate orders at 1?")
	b.awaitText("#result-segments", "stops at position 1") // and so the first was not done
	b.click(`[data-action="replicate"]`)
	b.awaitShown(`#replicas [data-action="unreplicate"]`)
	b.click(`[data-action="delete"]`)
	b.awaitText("dialog[open] p", "Its replicas lose them too")
	b.click("#confirm-yes")
	b.awaitText("#catalog", "There is no recording yet")

	importAndPage(b, m)
}

func importAndPage(b *tab, m *managed) {
	file := filepath.Join(b.t.TempDir(), "old.jsonl")
	if err := os.WriteFile(file, []byte(numberedLines("old", 0, 120)), 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.awaitShown(`#connection[data-state="live"]`)
	must(b, chromedp.SetUploadFiles(`#import [name="file"]`, []string{file}))
	b.fill(`#import [name="filter"]`, "old.even")
	b.fill(`#import [name="recording"]`, "old"+kb.Enter)
	b.awaitText("#result-import [role=alert]", "line 2")
	b.takeRefusal(422)
	b.fill(`#import [name="filter"]`, "old.>"+kb.Enter)
	b.awaitText("#summary", "0 – 120")
	b.awaitShown(`#connection[data-state="live"]`)

	b.fill(`#replay-form [name="position"]`, "5")
	b.fill(`#replay-form [name="length"]`, "70"+kb.Enter)
	b.awaitReplayed("paged", 50, "5", "54")
	b.click("#replay-on")
	b.awaitReplayed("ended", 20, "55", "74")
	b.click("#replay-back")
	b.awaitReplayed("paged", 50, "5", "54")
	b.fill(`#republish [name="prefix"]`, "again"+kb.Enter)
	b.awaitText("#result-republish", "Published 70 messages")
	m.awaitRecording("old", "with no replay", func(r admin.Recording) bool { return r.Replays == 0 })

	for _, width := range []int64{360, 920, 1100} {
		if must(b, chromedp.EmulateViewport(width, 740)); eval[bool](b, "document.documentElement.scrollWidth > innerWidth") {
			b.t.Errorf("a recording's page is wider than %d px", width)
		}
	}
}
