package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/aether/aether/node/agent"
)

const defaultAgentPort = 9010

// Agent describes the agent. All but its address and directory also hold for
// the one that is built into an orchestrator.
type Agent struct {
	Host    string `koanf:"host" is:"host"`
	Port    *int   `koanf:"port" min:"0" max:"65535"`
	DataDir string `koanf:"data_dir"`

	Driver        string        `koanf:"driver"`
	Image         string        `koanf:"image"`
	Labels        []string      `koanf:"labels"`
	MaxComponents int           `koanf:"max_components" min:"0"`
	BrokerPort    *int          `koanf:"broker_port" min:"0" max:"65535"`
	StopTimeout   time.Duration `koanf:"stop_timeout" env:"COMPONENT_STOP_TIMEOUT"`
}

// AgentConfig describes an agent whose data is in dataDir, unless agent.data_dir is set.
func (c *Config) AgentConfig(dataDir string) agent.Config {
	a := c.Agent
	cfg := agent.Config{
		DataDir: cmp.Or(a.DataDir, dataDir), HostID: c.HostID, MaxComponents: a.MaxComponents,
		Driver: a.Driver, Image: a.Image, ConfigFile: c.file, StopTimeout: a.StopTimeout,
		Host: a.Host, Port: *cmp.Or(a.Port, new(defaultAgentPort)), Advertise: c.Advertise, Insecure: c.Insecure,
		BrokerPort: *cmp.Or(a.BrokerPort, new(defaultPort)), BootstrapPort: c.Bootstrap.Port,
		Join: c.Join, MeshID: c.MeshID, Preset: c.Preset, Trust: c.Trust(),
	}
	if cfg.Join == nil { // so that every host can have the same file
		cfg.Join = c.Orchestrator.Peers
	}
	// Whoever moves the brokers wants to stay clear of the usual ports.
	if a.BrokerPort != nil && c.origin("bootstrap.port") == "" {
		cfg.BootstrapPort = 0
	}
	for _, label := range a.Labels {
		key, value, _ := strings.Cut(label, "=")
		if cfg.Labels == nil {
			cfg.Labels = map[string]string{}
		}
		cfg.Labels[key] = value
	}
	return cfg
}
