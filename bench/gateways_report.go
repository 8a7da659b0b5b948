package main

import (
	"fmt"
	"strings"

	"github.com/aether/aether/internal/bench"
)

// The gateways' figures.
const (
	natsRate        bench.Figure = "nats_messages_per_second"
	natsDeliveryP50 bench.Figure = "nats_delivery_p50_ms"
	natsRequestP50  bench.Figure = "nats_request_p50_ms"
	natsRequestP99  bench.Figure = "nats_request_p99_ms"
	natsQueueRate   bench.Figure = "nats_queue_messages_per_second"
	mqttQoS0        bench.Figure = "mqtt_qos0_messages_per_second"
	mqttQoS1        bench.Figure = "mqtt_qos1_messages_per_second"
	mqttBareRSS     bench.Figure = "mqtt_bare_rss_mb"
	mqttIdleRSS     bench.Figure = "mqtt_idle_rss_mb"
	retainedTime    bench.Figure = "retained_served_ms"
	retainedStall   bench.Figure = "retained_worst_round_trip_ms"
)

// gatewayRow is one figure of Aether's beside its rival's. Without met, it has no goal.
type gatewayRow struct {
	measure string
	figure  bench.Figure
	target  string
	met     func(ours, theirs float64) bool
}

func shareOfAtLeast(share float64) func(ours, theirs float64) bool {
	return func(ours, theirs float64) bool { return ours >= share*theirs }
}

var natsRows = []gatewayRow{
	{"throughput", natsRate, "at least 0.8×", shareOfAtLeast(0.8)},
	{measure: "throughput to a queue group", figure: natsQueueRate},
	{measure: "delivery latency, p50", figure: natsDeliveryP50},
	{measure: "request and reply, p50", figure: natsRequestP50},
	{measure: "request and reply, p99", figure: natsRequestP99},
}

func (r *gatewayReport) mqttRows() []gatewayRow {
	return []gatewayRow{
		{"throughput, QoS 0", mqttQoS0, "at least 1×", shareOfAtLeast(1)},
		{"throughput, QoS 1", mqttQoS1, "at least 1×", shareOfAtLeast(1)},
		{measure: "RSS with no connection", figure: mqttBareRSS},
		{"RSS with " + bench.Number(float64(r.Connections)) + " idle connections", mqttIdleRSS, "at most 250 MB", func(ours, _ float64) bool { return ours <= 250 }},
		{measure: bench.Number(float64(r.Topics)) + " retained topics to `#`", figure: retainedTime},
		{measure: "another client's worst round trip meanwhile", figure: retainedStall},
	}
}

// gatewayReport gathers every round's figures.
type gatewayReport struct {
	Machine           string   `json:"machine"`
	NATS              string   `json:"nats,omitempty"`
	Mosquitto         string   `json:"mosquitto,omitempty"`
	MosquittoInflight int      `json:"mosquitto_inflight"`
	MQTTLead          int      `json:"mqtt_lead_messages"`
	PayloadBytes      int      `json:"payload_bytes"`
	DurationSeconds   float64  `json:"duration_seconds"`
	Connections       int      `json:"connections"`
	Topics            int      `json:"topics"`
	Rounds            int      `json:"rounds"`
	Samples           samples  `json:"samples"`
	Warning           string   `json:"warning,omitempty"`
	Failures          []string `json:"failures,omitempty"`
}

func newGatewayReport(b *gatewayBench) *gatewayReport {
	return &gatewayReport{
		Machine: bench.Machine(), Warning: b.options.DiskWarning(), MosquittoInflight: b.mosquittoInflight, MQTTLead: b.mqttLead,
		PayloadBytes: b.options.PayloadBytes, DurationSeconds: b.options.Duration.Seconds(),
		Connections: b.connections, Topics: b.topics, Rounds: b.rounds, Samples: samples{},
	}
}

func (r *gatewayReport) markdown() string {
	var out strings.Builder
	fmt.Fprintf(&out, "%s.\n%d-byte messages. Median (lowest–highest) of %d round(s).\n", r.Machine, r.PayloadBytes, r.Rounds)
	for _, version := range []string{r.NATS, r.Mosquitto} {
		if version != "" {
			fmt.Fprintf(&out, "%s.\n", version)
		}
	}
	writeCaveats(&out, r.Warning, r.Failures)
	writeTable(&out, r.table("nats.go, 3 servers", natsRows, aetherMemory, natsCore))
	writeTable(&out, r.table("MQTT, 1 broker", r.mqttRows(), aetherMemory, mosquittoSetup, aetherDurable))
	return out.String()
}

// table compares the first setup with the second, and shows any others beside them.
func (r *gatewayReport) table(title string, rows []gatewayRow, setups ...string) [][]string {
	table := [][]string{append(append([]string{title}, setups...), setups[0]+" ÷ "+setups[1], "Goal", "Met")}
	for _, row := range rows {
		ours, haveOurs := r.Samples.median(setups[0], row.figure)
		theirs, haveTheirs := r.Samples.median(setups[1], row.figure)
		cells := []string{row.measure}
		for _, setup := range setups {
			cells = append(cells, r.Samples.spread(setup, row.figure))
		}
		ratio, target, verdict := absent, absent, absent
		if haveOurs && haveTheirs {
			if ratio = bench.Number(ours/theirs) + "×"; row.met != nil {
				target, verdict = row.target, yesOrNo(row.met(ours, theirs))
			}
		}
		if haveOurs || haveTheirs {
			table = append(table, append(cells, ratio, target, verdict))
		}
	}
	return table
}
