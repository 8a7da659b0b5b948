//go:build unix

package test

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var consolePages = []string{
	"/", "/console/hosts", "/console/recoveries", "/console/snapshots", "/console/messages", "/console/clients", "/console/archive", "/console/metrics", "/console/events",
}

// confirm presses a control that asks first, and says yes.
func (b *tab) confirm(selector, question string) {
	b.t.Helper()
	b.click(selector)
	b.awaitText("dialog[open] h2", question)
	b.click("#confirm-yes")
}

// takeRefusal accepts the line that a browser logs for a request that was refused.
func (b *tab) takeRefusal(status int) {
	b.t.Helper()
	eventually(b.t, "the browser to log the refusal", func() bool {
		complaints := b.takeComplaints()
		for _, complaint := range complaints {
			if !strings.Contains(complaint, fmt.Sprint("status of ", status)) {
				b.t.Errorf("the browser's console says: %s", complaint)
			}
		}
		return len(complaints) > 0
	})
}

const brokerPlaces = `[...document.querySelectorAll(".node.broker")].map(n => n.dataset.name + " " + n.dataset.at).join()`

func TestTheConsoleShowsBothRecoveriesAndAPublishedMessage(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	demo := startDemo(t, meshDir(t))
	b := openTab(t, demo.url)
	b.await(`document.querySelectorAll(".node.broker").length == 3 && document.querySelectorAll(".node.client").length == 5`)
	b.await(`["publish", "link", "subscribe"].every(kind => [...document.querySelectorAll("#drawing ." + kind + " .flow")]
		.some(path => parseFloat(getComputedStyle(path).strokeDashoffset)))`)

	// These are left half typed through all that follows.
	b.fill(`input[name="low"]`, "17")
	eval[string](b, `document.getElementById("home").value = "broker-3"`)

	b.click(`[data-action="add-broker"]`)
	b.awaitText("#result-mesh", "Added broker-4")
	b.awaitShown(`.node[data-name="broker-4"][data-condition="healthy"]`)
	demo.awaitSettled()
	places := eval[string](b, brokerPlaces)

	b.click(`#row-broker-2 [data-action="kill"]`)
	b.awaitText("dialog[open] h2", "Kill broker-2?")
	b.press(kb.Escape)
	b.confirm(`#row-broker-1 [data-action="kill"]`, "Kill broker-1?")
	b.awaitShown(`#last-recovery [data-path="replacement"][data-result="success"]`)
	demo.awaitRecovery(1, 1, "replacement") // and so broker-2 was spared
	demo.awaitSettled()

	b.click(`.node[data-name="broker-2"] .body`)
	b.confirm(`#chaos [data-action="kill-path-b"]`, "Kill broker-2 for Path B?")
	b.awaitShown(`#last-recovery [data-path="redistribution"][data-result="success"]`)
	demo.awaitRecovery(2, 2, "redistribution")
	b.await(`document.querySelectorAll(".node.broker[data-condition=healthy]").length == 4`)
	b.awaitText("#recent-news", "broker-2 recovered by Path B")

	if now := eval[string](b, brokerPlaces); now != places {
		t.Errorf("recoveries moved the brokers from %s to %s", places, now)
	}
	if form := eval[string](b, `document.querySelector("[name=low]").value + document.getElementById("home").value`); form != "17broker-3" {
		t.Errorf("the half-typed form now holds %q", form)
	}

	b.click(`nav a[href="/console/recoveries"]`)
	b.awaitText("#recovery-1", "Snapshot restored")
	b.awaitText("#recovery-2", "Refill caught up")
	b.awaitText("#recovery-2 .audit .good", "Counted by 3 subscribers")

	// Text that would run, or break the stream, if it were not kept as text.
	const subject, payload = `orders.<b>"new"`, "<img src=x onerror=alert(1)>\n\nevent: beat\ndata: é"
	b.click(`nav a[href="/console/messages"]`)
	b.awaitShown("#tail-state[data-listening]")
	b.fill(`input[name="filter"]`, "orders.>"+kb.Enter)
	b.awaitText("#tail-state[data-listening]", "orders.>")
	b.fill(`input[name="subject"]`, subject)
	b.fill(`textarea`, payload[:10])
	b.await(`document.getElementById("subjects").textContent != %s`, strconv.Quote(eval[string](b, `document.getElementById("subjects").textContent`)))
	b.press(payload[10:])
	b.click(`form[hx-post$="publish"] button`)
	b.awaitText("#result-publish", "Acked as durable")
	b.await(`document.querySelector("#tail pre")?.textContent == %s`, strconv.Quote(payload))
	b.awaitText("#tail .subject", subject)
	b.awaitText("#subjects .last", "<img src=x")
	b.click(`#tail-form input[value="hex"]`)
	b.awaitText("#tail pre", "3c 69 6d 67")

	b.click(`nav a[href="/console/clients"]`)
	b.awaitText("#gateways", demo.broker(1).MQTTAddress)
	b.awaitText("#clients", "subscriber-1")
	b.click(`input[name="protocol"][value="mqtt"]`)
	b.awaitText("#clients", "No listed client matches")

	b.click(`nav a[href="/console/snapshots"]`)
	b.confirm(`[data-action="catch"]`, "Catch messages in flight?")
	b.awaitText("#round h2", "Caught round")
	b.await(`document.querySelector("#round .diagram .arrow.batch") && document.querySelector("#ledgers tr.in-flight .good")`)

	for path, shown := range map[string]string{
		"snapshots?round=latest": "#round .badge.good", "events": "#feed li.bad", "components/broker-1": "#log time", "metrics": `[data-chart="rate"] canvas`,
	} {
		b.visit(demo.url + "/console/" + path)
		b.awaitShown(shown)
	}
	b.visit(demo.url + "/console/components/broker-4") // which joined late, and had to fetch the past
	b.await(`/By repair\s*[1-9]/.test(document.getElementById("summary").textContent)`)
	b.visit(demo.url + "/console/metrics")
	b.await(`/p50:?\s*[\d.]+ .?s/.test(document.querySelector("[data-chart=delivery] .u-legend").innerText)`)
}

func TestTheConsoleWorksByKeyboardAndShowsErrorsBesideTheControl(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	demo := startDemo(t, meshDir(t))
	b := openTab(t, demo.url)
	tabTo := func(selector string) {
		t.Helper()
		for presses := 0; !eval[bool](b, "document.activeElement.matches(%q)", selector); presses++ {
			if b.press(kb.Tab); presses > 100 {
				t.Fatalf("Tab never reaches %s", selector)
			}
		}
	}
	tabTo("#viewport")
	b.press("+" + kb.ArrowLeft)
	camera := eval[string](b, `document.getElementById("scene").getAttribute("transform")`)
	if !strings.Contains(camera, "scale(1.3)") {
		t.Errorf("+ left the scene at %s", camera)
	}
	tabTo(`.node[data-name="broker-3"]`)
	b.press(kb.Enter)
	tabTo(`#chaos [data-action="freeze"]`)
	b.press(kb.Enter)
	b.awaitText("dialog[open] h2", "Freeze broker-3?")
	tabTo("#confirm-yes")
	b.press(kb.Enter)
	b.awaitText(`.node[data-name="broker-3"] .flag`, "Frozen")

	// Focus is on a row's button while updates change that very button.
	tabTo(`#row-broker-3 [data-action="thaw"]`)
	b.press(kb.Enter)
	b.await(`document.activeElement.matches("#row-broker-3[data-condition=healthy] [data-action=freeze]")`)
	if now := eval[string](b, `document.getElementById("scene").getAttribute("transform")`); now != camera {
		t.Errorf("updates moved the scene from %s to %s", camera, now)
	}

	tabTo(`input[name="low"]`)
	b.press("200" + kb.Tab + "100" + kb.Enter)
	b.awaitText("#result-add-subscriber [role=alert]", "inverted")
	b.takeRefusal(422)
	b.click(`#chaos [data-action="thaw"]`)
	b.awaitText("#result-chaos [role=alert]", "broker-3 is not frozen")
	b.takeRefusal(409)

	// Auto-partition answers even while its form waits for an answer of its own.
	eval[bool](b, `(e => (e.form.requestSubmit(), e.click(), true))(document.querySelector('[hx-get="/console/range"]'))`)
	b.await(`document.querySelector("[name=low]").value == "170"`)
	b.awaitText("#result-add-subscriber [role=alert]", "inverted")
	b.takeRefusal(422)
	b.click(`form[hx-post$="add-subscriber"] button:last-of-type`)
	b.awaitText("#row-subscriber-4", "170–212")

	// Auto-partition has halved a range, since all were covered. It fills a hole first.
	ask[any](demo, "DELETE /api/subscribers/2")
	b.click(`[hx-get="/console/range"]`)
	b.await(`[...document.querySelectorAll("#range input")].map(field => field.value).join() == "85,169"`)

	// With one publisher left, its way through the mesh is numbered.
	ask[any](demo, "DELETE /api/publishers/2")
	b.awaitText("#topology-note", "The messages of publisher-1 enter at")
	b.awaitText(".broker .hop", "Entry")
	b.await(`document.querySelector('#drawing .link .flow[marker-mid^="url"]')`)

	// A broker that was chosen and then removed must not turn into "any".
	b.confirm(`#row-broker-3 [data-action="remove"]`, "Remove broker-3?")
	b.await(`!document.getElementById("row-broker-3")`)
	b.confirm(`#chaos [data-action="kill"]`, "Kill broker-3?")
	b.awaitText("#result-chaos [role=alert]", "no component called")
	b.takeRefusal(404)

	must(b, chromedp.EmulateViewport(360, 740))
	for _, path := range append([]string{"/console/components/broker-1"}, consolePages...) {
		if b.visit(demo.url + path); eval[bool](b, "document.documentElement.scrollWidth > innerWidth") {
			t.Errorf("%s is wider than a phone", path)
		}
	}
}

func TestTheConsoleSaysWhenItIsOfflineAndComesBack(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	dir, port := meshDir(t), freePort(t)
	o := startOrchestrator(t, dir, port)
	b := openTab(t, o.url)
	b.click(`#topology [data-action="seed"]`)
	b.await(`document.querySelectorAll("tr[data-condition=healthy]").length == 8`)

	o.signal(syscall.SIGSTOP) // the connection stays open, and only its silence tells
	b.awaitShown("#offline")
	o.signal(syscall.SIGCONT)
	b.awaitShown(`#connection[data-state="live"]`)

	o.kill()
	b.awaitShown("#offline")
	b.click(`[data-action="add-broker"]`)
	b.awaitText("#result-mesh [role=alert]", "did not answer")
	o = startOrchestrator(t, dir, port, "--stop-components")
	ask[any](o, "POST /api/brokers")
	b.awaitShown("#row-broker-4")
	b.await(`document.getElementById("offline").hidden`)
	// This orchestrator stops before the browser does, and the page would complain of that too.
	must(b, chromedp.Navigate("about:blank"))
	for _, complaint := range b.takeComplaints() {
		if !strings.Contains(complaint, "net::ERR_") && !strings.Contains(complaint, "htmx:") {
			t.Errorf("the browser's console says: %s", complaint)
		}
	}
}

func TestTheTailSamplesAFloodAndSaysSo(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	demo := startDemo(t, meshDir(t))
	b := openTab(t, demo.url+"/console/messages?filter="+url.QueryEscape("demo.>"))
	b.awaitText("#tail .subject", "demo.publisher-1")
	ask[any](demo, `POST /api/publishers {"interval": 0.001}`)
	b.awaitText("#tail-state", "Sampled")
	b.awaitText("#tail .break", "skipped")
	b.awaitText("#tail .subject", "demo.publisher-3")
	ask[any](demo, "DELETE /api/publishers/3")
	b.awaitText("#tail-state", "Listening")

	b.fill(`input[name="filter"]`, "a.>.b"+kb.Enter)
	b.awaitText("#tail-state [role=alert]", "a.>.b")
}

func TestTheConsoleWarnsOfTooFewBrokersAndAnEmptiedMeshComesBack(t *testing.T) {
	t.Parallel()
	needsChromium(t)
	demo := startDemo(t, meshDir(t))
	b := openTab(t, demo.url)
	ask[any](demo, "POST /api/brokers/3/freeze")
	b.awaitText("#row-broker-1 td:nth-child(4)", "1")
	demo.await("name the missing link", func() bool { // a peer that is slow to answer is another reason to refuse
		status, body := demo.request(`POST /api/brokers/3/kill {"wipe": true}`)
		if status != 409 {
			t.Fatalf("wiping a frozen broker answers %d %s", status, body)
		}
		return strings.Contains(body, "has no link to it")
	})
	ask[any](demo, "DELETE /api/brokers/3")
	ask[any](demo, "DELETE /api/brokers/2")
	b.awaitText("#ack-warning", "2 copies are needed")

	b.click(`#row-broker-1 [data-action="remove"]`)
	b.awaitText("dialog[open] p", "the last broker")
	b.press(kb.Escape)
	if _, body := demo.request("DELETE /api/brokers/1"); !strings.Contains(body, "its data is kept in") {
		t.Errorf("removing the last broker answers %s", body)
	}
	b.awaitText("#row-publisher-1", "No broker")

	b.click(`#topology [data-action="seed"]`) // on other ports
	b.await(`document.querySelectorAll("tr[data-condition=healthy]").length == 8 && document.querySelectorAll("#drawing .publish .flow").length >= 2`)
}
