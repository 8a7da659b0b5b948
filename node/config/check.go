package config

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Check loads a file and lists what it warns of.
// It touches nothing but the file.
func Check(path string) (warnings []string, err error) {
	c, err := Load(Sources{File: path})
	if err != nil {
		return nil, err
	}
	brokers := c.Brokers
	if c.Broker.ID != nil || len(brokers) == 0 {
		self, err := c.self()
		if err != nil {
			return c.warnings, err
		}
		brokers = []ListedBroker{self}
	}
	exposed := []string{c.Bootstrap.Host, c.Publishers.LocalHost, c.Subscribers.LocalHost}
	for _, b := range brokers {
		cfg := c.brokerConfig(b)
		exposed = append(exposed, cfg.Host)
	}
	exposed = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(exposed, isLoopback))))
	if len(exposed) > 0 && !c.Insecure {
		c.warnings = append(c.warnings, fmt.Sprintf("%s: listening beyond loopback (on %s) needs --insecure, or insecure: true",
			path, strings.Join(exposed, ", ")))
	}
	return c.warnings, nil
}

// isLoopback judges by spelling, so as to ask no name server.
func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "" || strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}
