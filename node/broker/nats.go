package broker

import "net"

func (b *Broker) takeNATS(raw net.Conn) { _ = raw.Close() }
