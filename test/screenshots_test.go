//go:build unix && manual

package test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/aether/aether/internal/orchestrator/api"
)

var (
	screenshotFile = flag.String("screenshot", "", "write the README's picture of the console to this `file`")
	galleryDir     = flag.String("gallery", "", "write pictures of every page, in both themes and widths, to this `directory`")
)

func (b *tab) prefer(scheme string) {
	b.t.Helper()
	params := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, params); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) save(path string, picture chromedp.Action[[]byte]) {
	b.t.Helper()
	if err := os.WriteFile(path, must(b, picture), 0o644); err != nil {
		b.t.Fatal(err)
	}
}

// TestScreenshot is make screenshot.
func TestScreenshot(t *testing.T) {
	if *screenshotFile == "" {
		t.Skip("this needs -screenshot")
	}
	needsChromium(t)
	dir := meshDir(t)
	demo := awaitDemo(command{
		args: []string{"demo", "--data-dir", dir, "--port", "0", "--broker-port", "0"}, env: []string{"AETHER_HOST_ID=demo"},
	}.start(t), dir)
	ask[any](demo, `POST /api/publishers {"interval": 0.002, "broker_ids": [3]}`)
	b := openTab(t, demo.url)
	b.prefer("dark")
	must(b, chromedp.EmulateViewport(1440, 880, chromedp.EmulateScale(1.5)))
	b.awaitText("#stats", "50")
	ask[any](demo, "POST /api/brokers/2/kill")
	demo.awaitRecovery(1, 2, "replacement")
	time.Sleep(4500 * time.Millisecond) // for the rates to settle, while the broker is still marked as back
	b.save(*screenshotFile, chromedp.CaptureScreenshot())
}

// TestGallery is make gallery. Beside taking pictures for a person to judge, it
// checks that no page is wider than its window.
func TestGallery(t *testing.T) {
	if *galleryDir == "" {
		t.Skip("this needs -gallery")
	}
	needsChromium(t)
	o := startOrchestrator(t, meshDir(t), 0, "--stop-components")
	b := openTab(t, o.url)
	b.photograph(o, "empty", "/console/components/bootstrap-1", "/console/components/broker-1")

	ask[any](o, "POST /api/seed")
	ask[any](o, `POST /api/publishers {"interval": 0.00005}`)
	for i, drill := range []string{"1/hang", `2/kill {"path_b": true}`, `3/kill {"wipe": true}`} {
		o.awaitSettled()
		ask[any](o, "POST /api/brokers/"+drill)
		o.await("recover", func() bool { return len(o.recoveries()) > i })
	}
	o.awaitSettled()
	for _, subject := range []string{"orders.eu.new", "orders.eu.paid", "orders.us.new", "sensors.kitchen.temperature"} {
		ask[any](o, fmt.Sprintf(`POST /api/messages {"subject": %q, "payload": "{\"value\": 21.5}"}`, subject))
	}
	for range 50 {
		if ask[api.Round](o, "POST /api/snapshots").InFlightBatches > 1 {
			break
		}
	}
	fillArchive(o)
	b.photograph(o, "demo", "/console/components/broker-1", "/console/components/subscriber-1", "/console/archive/orders", "/console/archive/last-year")

	ask[any](o, "DELETE /api/publishers/3")
	growToThirty(o)
	b.photograph(o, "thirty", "/console/components/broker-1")
}

// fillArchive makes an active recording with a replica, and a stopped one with
// segments of each kind.
func fillArchive(o *managed) {
	o.recording(`POST {"name": "orders", "filter": "orders.>", "from": "start", "home": "broker-1"}`)
	o.recording(`POST /orders/replicate {"to": "broker-2", "follow": true}`)
	o.recording("POST /last-year/import?filter=sensors.>&segment_bytes=4096&home=broker-3 %s", numberedLines("sensors", 0, 100))
	o.recording("POST /last-year/compress")
	o.recording("POST /this-year/import?filter=sensors.>&segment_bytes=4096&home=broker-3 %s", numberedLines("sensors", 100, 60))
	o.recording(`POST /this-year/migrate {"onto": "last-year"}`)
	o.recording(`POST /last-year/detach {"position": 30}`)
}

// growToThirty adds brokers, some of them by hand on other host ids, and leaves a
// few in trouble.
func growToThirty(o *managed) {
	for id := 4; id <= 12; id++ {
		ask[any](o, "POST /api/brokers")
		ask[any](o, fmt.Sprintf(`POST /api/subscribers {"broker_id": %d, "range_low": 0, "range_high": 255}`, id))
	}
	var byHand []*process
	for id := 13; id <= 30; id++ {
		byHand = append(byHand, command{
			args: []string{"broker", "--broker-id", fmt.Sprint(id), "--port", "0", "--data-dir", o.t.TempDir(), "--join", o.broker(1).Address},
			env:  []string{"AETHER_HOST_ID=" + []string{"attic", "garage", "rack"}[(id-13)/6]},
		}.start(o.t))
	}
	o.await("have 30 healthy brokers", func() bool {
		_, body := o.request("GET /api/state")
		return strings.Count(body, `"condition":"healthy"`) == 30+2+12
	})
	byHand[8].kill()
	ask[any](o, "POST /api/brokers/5/freeze")
	ask[any](o, "POST /api/brokers/9/drain")
	time.Sleep(8 * time.Second) // for their clients to move, and a round without them
}

func (b *tab) photograph(o *managed, stage string, morePages ...string) {
	for _, path := range append(morePages, consolePages...) {
		b.visit(o.url + path)
		eval[bool](b, `(document.getElementById("play")?.click(), true)`)
		time.Sleep(2 * time.Second) // for the tail and the charts
		for _, size := range [][2]int64{{1440, 900}, {390, 844}} {
			must(b, chromedp.EmulateViewport(size[0], size[1]))
			for _, scheme := range []string{"light", "dark"} {
				b.prefer(scheme)
				time.Sleep(200 * time.Millisecond)
				name := fmt.Sprintf("%s-%s-%d-%s.png", stage, filepath.Base("mesh"+path), size[0], scheme)
				b.save(filepath.Join(*galleryDir, name), chromedp.FullScreenshot(100))
			}
			if excess := eval[int](b, "document.documentElement.scrollWidth - innerWidth"); excess > 0 {
				b.t.Errorf("%s is %d px too wide for %d px, with the mesh %s", path, excess, size[0], stage)
			}
		}
		if eval[bool](b, `document.body.innerText.includes("no such component")`) {
			b.takeComplaints() // of the 404
		}
	}
}
