package test

import (
	"net"
	"strconv"
	"testing"

	"github.com/aether/aether/node/orchestrator"
)

// gatewayPorts returns the first of a run that is free, as is its fallback. The
// runs lie apart from freePort's, and from those of a test with another start.
func gatewayPorts(t *testing.T, start int) int {
	t.Helper()
	for port := start + portOffset%20*4; port < start+100; port += 4 {
		if portIsFree(port) && portIsFree(port+1) && portIsFree(port+2) && portIsFree(port+100) {
			return port
		}
	}
	t.Fatal("no run of ports is free")
	return 0
}

func TestDemoOpensTheGatewaysWhereSensorsExpectThem(t *testing.T) {
	t.Parallel()
	mqtt, nats := gatewayPorts(t, 15000), gatewayPorts(t, 15200)
	stranger, err := net.Listen("tcp", loopback(nats))
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	demo := startDemo(t, meshDir(t), "--mqtt-port", strconv.Itoa(mqtt), "--nats-port", strconv.Itoa(nats))
	requirePorts := func() {
		t.Helper()
		for i, natsPort := range []int{nats + 100, nats + 1, nats + 2} {
			if b := demo.broker(i + 1); b.MQTTAddress != loopback(mqtt+i) || b.NATSAddress != loopback(natsPort) {
				t.Errorf("%s has MQTT at %q and NATS at %q, want the ports %d and %d", b.Hostname, b.MQTTAddress, b.NATSAddress, mqtt+i, natsPort)
			}
		}
	}
	requirePorts()
	requireText(t, demo.stdout(), loopback(mqtt)+", "+loopback(mqtt+1), "(port "+strconv.Itoa(nats)+" was taken)")
	requireText(t, run(t, "mesh", "list", "--orchestrator-url", demo.url), "GATEWAYS", "mqtt "+loopback(mqtt+2)+", nats "+loopback(nats+2))

	ask[any](demo, "POST /api/brokers/2/kill {}")
	demo.awaitRecovery(1, 2, "replacement")
	demo.await("replace broker-2", func() bool { return demo.broker(2).Status == orchestrator.Running })
	requirePorts()
}
