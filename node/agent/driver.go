package agent

import (
	"context"

	"github.com/aether/aether/node/internal/driver"
	"github.com/aether/aether/node/internal/driver/host"
	"github.com/aether/aether/node/internal/network"
)

// drivers are the values of Config.Driver, the default first.
var drivers = []string{"host"}

// private reports whether the driver will give components a network of their
// own. It must be known even while the driver cannot be opened.
func (c Config) private() bool { return c.Driver == "docker" && network.IsLoopback(c.Host) }

func openDriver(_ context.Context, c Config) (driver.Driver, error) {
	return host.Open(host.Config{Executable: c.Executable, Dir: c.DataDir, ConfigFile: c.ConfigFile})
}
