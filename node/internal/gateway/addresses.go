package gateway

import (
	"net"
	"strconv"
	"strings"

	"github.com/aether/aether/internal/codec"
	"github.com/aether/aether/internal/wire"
)

// Each broker that has ever had a gateway open writes its Ports under its incarnation.
const portsPrefix = "ports/"

// Protocol names a gateway.
type Protocol string

// The protocols.
const (
	MQTT Protocol = "mqtt"
	NATS Protocol = "nats"
	HTTP Protocol = "http"
)

// Ports are zero where they are closed.
type Ports struct{ MQTT, NATS int }

func (p *Ports) Code(c *codec.Coder) {
	codec.Int(c, &p.MQTT)
	codec.Int(c, &p.NATS)
}

func (h *Host) portsOf(id wire.Incarnation) (ports Ports) {
	_ = codec.Unmarshal([]byte(h.Table.Get(portsPrefix+id.String()).Value), &ports) // with no entry both are closed
	return ports
}

func (h *Host) advertise() {
	if h.portsOf(h.Self.Incarnation) != h.Ports {
		h.Table.Put(portsPrefix+h.Self.Incarnation.String(), string(codec.Marshal(&h.Ports)), nil)
	}
}

// TableChanged is told of every key that changes.
func (h *Host) TableChanged(key string) {
	if strings.HasPrefix(key, portsPrefix) {
		h.addressesVersion++
	}
}

// AddressesVersion changes whenever Addresses may have.
func (h *Host) AddressesVersion() uint64 { return h.addressesVersion }

// Addresses lists where the brokers that take clients serve MQTT or NATS: for each of them
// that does, its addresses as host:port, best first. This broker is left out unless withSelf.
func (h *Host) Addresses(protocol Protocol, withSelf bool) (brokers [][]string) {
	for _, m := range h.live {
		ports := h.portsOf(m.Incarnation)
		port := ports.MQTT
		if protocol == NATS {
			port = ports.NATS
		}
		if port == 0 || (m.Incarnation == h.Self.Incarnation && !withSelf) {
			continue
		}
		var addresses []string
		for _, address := range m.Addresses {
			host, _, _ := net.SplitHostPort(address)
			addresses = append(addresses, net.JoinHostPort(host, strconv.Itoa(port)))
		}
		brokers = append(brokers, addresses)
	}
	return brokers
}
