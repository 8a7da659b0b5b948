package broker

import "net"

func (b *Broker) takeMQTT(raw net.Conn) { _ = raw.Close() }
