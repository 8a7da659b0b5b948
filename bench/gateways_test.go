package main

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aether/aether/internal/bench"
)

func TestGatewayGoalsAreJudgedOnMedians(t *testing.T) {
	r := newGatewayReport(&gatewayBench{options: bench.DefaultOptions(), connections: 10_000})
	for _, rate := range []float64{900, 100, 800} {
		r.Samples.add(aetherMemory, bench.Figures{natsRate: rate})
	}
	r.Samples.add(natsCore, bench.Figures{natsRate: 1000})
	r.Samples.add(aetherMemory, bench.Figures{mqttQoS0: 7, mqttQoS1: 90, mqttIdleRSS: 251})
	r.Samples.add(mosquittoSetup, bench.Figures{mqttQoS1: 100, mqttIdleRSS: 502})
	r.Samples.add(aetherDurable, bench.Figures{mqttQoS1: 40})
	got := strings.Join(strings.Fields(r.markdown()), " ")
	for _, row := range []string{
		"| throughput | 800/s (100–900) | 1,000/s | 0.8× | at least 0.8× | yes |",
		"| throughput, QoS 0 | 7/s | – | – | – | – | – |",
		"| throughput, QoS 1 | 90/s | 100/s | 40/s | 0.9× | at least 1× | **no** |",
		"| RSS with 10,000 idle connections | 251 MB | 502 MB | – | 0.5× | at most 250 MB | **no** |",
	} {
		if !strings.Contains(got, row) {
			t.Errorf("no row %q in\n%s", row, r.markdown())
		}
	}
}

// The figures mean nothing at this size, so no goal need be met.
func TestGatewaysAtATinySize(t *testing.T) {
	if _, _, err := locateMosquitto(t.Context(), ""); err != nil && os.Getenv("CI") != "true" {
		t.Skip("this needs mosquitto")
	}
	t.Parallel()
	var stdout, stderr bytes.Buffer
	args := strings.Fields("--json --rounds 1 --duration 20ms --connections 60 --topics 1500 --settle 0")
	if err := gatewaysCommand(t.Context(), append(args, "--aether", buildAether(t), "--dir", t.TempDir()), &stdout, &stderr); err != nil {
		t.Fatalf("%v\n%s", err, &stderr)
	}
	var r gatewayReport
	if err := json.Unmarshal(stdout.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	for setup, rows := range map[string][]gatewayRow{
		aetherMemory: slices.Concat(natsRows, r.mqttRows()), natsCore: natsRows, mosquittoSetup: r.mqttRows(), aetherDurable: r.mqttRows()[:2],
	} {
		for _, row := range rows {
			if got := r.Samples[setup][row.figure]; len(got) != 1 || got[0] <= 0 {
				t.Errorf("%s has %v for %s", setup, got, row.figure)
			}
		}
	}
}
