package config

import (
	"cmp"
	"time"

	"github.com/aether/aether/node/orchestrator"
)

const defaultOrchestratorPort = 9000

// Orchestrator describes the orchestrator, alone or within the demo.
type Orchestrator struct {
	Host       string `koanf:"host" is:"host"`
	Port       *int   `koanf:"port" min:"0" max:"65535"`
	BrokerPort *int   `koanf:"broker_port" min:"0" max:"65535"`
	DataDir    string `koanf:"data_dir"`
	Driver     string `koanf:"driver"`

	SnapshotMaxAge   time.Duration `koanf:"snapshot_max_age" env:"SNAPSHOT_MAX_AGE"`
	PollInterval     time.Duration `koanf:"poll_interval" env:"HEALTH_BROKER_POLL_INTERVAL"`
	PollTimeout      time.Duration `koanf:"poll_timeout" env:"HEALTH_BROKER_REQUEST_TIMEOUT"`
	FailureThreshold int           `koanf:"failure_threshold" min:"1" env:"HEALTH_BROKER_FAILURE_THRESHOLD"`
	StartTimeout     time.Duration `koanf:"start_timeout" env:"HEALTH_BROKER_STARTUP_GRACE_SECONDS"`
	DrainTimeout     time.Duration `koanf:"drain_timeout"`
	StopTimeout      time.Duration `koanf:"stop_timeout" env:"COMPONENT_STOP_TIMEOUT"`
}

// OrchestratorConfig describes an orchestrator whose data is in dataDir, unless
// orchestrator.data_dir is set.
func (c *Config) OrchestratorConfig(dataDir string) orchestrator.Config {
	o := c.Orchestrator
	cfg := orchestrator.Config{
		Host:      o.Host,
		Port:      *cmp.Or(o.Port, new(defaultOrchestratorPort)),
		Advertise: c.Advertise,
		Insecure:  c.Insecure,
		DataDir:   cmp.Or(o.DataDir, dataDir),

		AllowedHosts: c.AllowedHosts,

		BrokerPort:        *cmp.Or(o.BrokerPort, new(defaultPort)),
		RequireBrokerPort: o.BrokerPort != nil,
		BootstrapPort:     c.Bootstrap.Port,
		Join:              c.Join,

		Driver:     o.Driver,
		ConfigFile: c.file,

		SnapshotInterval: c.Snapshot.Interval,
		SnapshotMaxAge:   o.SnapshotMaxAge,
		PollInterval:     o.PollInterval,
		PollTimeout:      o.PollTimeout,
		FailureThreshold: o.FailureThreshold,
		StartTimeout:     o.StartTimeout,
		DrainTimeout:     o.DrainTimeout,
		StopTimeout:      o.StopTimeout,
	}
	// Whoever moves the brokers wants to stay clear of the usual ports.
	if o.BrokerPort != nil && c.origin("bootstrap.port") == "" {
		cfg.BootstrapPort = 0
	}
	return cfg
}
