package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/aether/aether/console"
	"github.com/aether/aether/node/orchestrator"
)

var orchestratorDataDir = filepath.Join(".aether", "orchestrator")

func newOrchestratorCommand() *cobra.Command {
	var stopComponents bool
	cmd := &cobra.Command{
		Use:   "orchestrator",
		Short: "Run components, watch them and replace the dead",
		Long: `Run an orchestrator with its console and REST API. It starts with only a bootstrap
node: add brokers, publishers and subscribers in the console, with aether mesh,
or through the API, which /docs describes.

Components outlive it. Run it again on the same data directory, and it adopts
them and finishes whatever it was doing.`,
		Example: `  aether orchestrator --data-dir /var/lib/aether
  aether mesh seed`,
		Args: arguments(),
		RunE: daemon(func(ctx context.Context, in invocation) error {
			cfg := in.cfg.OrchestratorConfig(orchestratorDataDir)
			cfg.Logger, cfg.Console = in.log, console.New
			o, err := orchestrator.Start(context.WithoutCancel(ctx), cfg)
			if err != nil {
				return err
			}
			in.log.Info("the orchestrator is listening", "url", o.URL(), "data_dir", cfg.DataDir, "adopted", o.Status().Adopted)
			<-ctx.Done()
			if stopComponents {
				return o.Shutdown()
			}
			in.log.Info("stopping, and leaving the components running (--stop-components would stop them)")
			return o.Close()
		}),
	}
	orchestratorFlags(cmd, orchestratorDataDir)
	keyFlag(cmd, "join", "join", "members of a running mesh to become part of, as `host:port,...`")
	cmd.Flags().BoolVar(&stopComponents, "stop-components", false, "on SIGINT or SIGTERM, stop every component too")
	return cmd
}

// orchestratorFlags adds what the demo and the orchestrator both take.
func orchestratorFlags(cmd *cobra.Command, dataDir string) {
	keyFlag(cmd, "host", "orchestrator.host", "`address` for the API and every component to listen on (default 127.0.0.1)")
	keyFlag(cmd, "port", "orchestrator.port", "`port` of the console and API, or 0 for a free one (default 9000)")
	keyFlag(cmd, "broker-port", "orchestrator.broker_port", "`port` of the first broker, or 0 for free ones (default 8000 if it is free)")
	keyFlag(cmd, "data-dir", "orchestrator.data_dir", "`directory` for the topology, and the components' data and logs (default "+dataDir+")")
	keyFlag(cmd, "driver", "orchestrator.driver", "`name` of the way to run components: only host, as plain processes")
	keyFlag(cmd, "snapshot-interval", "snapshot.interval", "time between snapshots, or off, so that a dead broker takes Path B (default 30s)")
	keyFlag(cmd, "snapshot-max-age", "orchestrator.snapshot_max_age", "age up to which a snapshot allows Path A (default the interval and 15s)")
	insecureFlag(cmd)
}
