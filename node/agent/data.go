package agent

import (
	"fmt"

	"github.com/aether/aether/node/internal/driver/host"
)

// DataDirOf is where an agent with this configuration keeps a component's data.
func (c Config) DataDirOf(name Name) string { return host.DataDir(c.DataDir, name.String()) }

func (a *Agent) dataDir(name Name) string { return a.cfg.DataDirOf(name) }

// Forget ends the life of a stopped component, so that the next one of that
// name starts afresh. Its data is deleted, or with keepData moved to the
// directory that Forget returns, which is empty if there was none.
func (a *Agent) Forget(name Name, keepData bool) (keptIn string, err error) {
	a.mu.Lock()
	if p := a.processes[name]; p != nil && p.Running {
		a.mu.Unlock()
		return "", fmt.Errorf("forget %s: it is still running", name)
	}
	delete(a.processes, name)
	a.mu.Unlock()

	if keptIn, err = a.driver.Forget(a.watching, name.String(), keepData); err != nil {
		return "", fmt.Errorf("clear away the data of %s: %w", name, err)
	}
	return keptIn, nil
}
