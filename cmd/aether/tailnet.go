package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/aether/aether/node/tailnet"
)

// tailnetFlags adds what every command that can be on a tailnet takes. The auth
// key has no flag, since any user of a machine can read its processes' arguments.
func tailnetFlags(cmd *cobra.Command) {
	keyFlag(cmd, "tailnet", "tailnet.enabled", "join a tailnet, with no tailscaled")
	keyFlag(cmd, "tailnet-auth-key-file", "tailnet.auth_key_file", "`file` with an auth key or OAuth secret (default $TS_AUTHKEY, or else a login link)")
	keyFlag(cmd, "tailnet-control-url", "tailnet.control_url", "`url` of a control server such as Headscale (default Tailscale's)")
	keyFlag(cmd, "tailnet-hostname", "tailnet.hostname", "`name` to ask for on the tailnet")
	keyFlag(cmd, "tailnet-tags", "tailnet.tags", "tags to ask for, as `tag,...`")
	keyFlag(cmd, "tailnet-peer-tag", "tailnet.peer_tag", "`tag` by which to find the mesh, in place of addresses")
	keyFlag(cmd, "tailnet-ephemeral", "tailnet.ephemeral", "leave the tailnet on exit")
	keyFlag(cmd, "tailnet-dir", "tailnet.dir", "`directory` for its identity on the tailnet")
}

// joinTailnet shows the login link, if one is needed, and waits for the login.
func joinTailnet(ctx context.Context, in invocation, cfg tailnet.Config) (*tailnet.Node, error) {
	cfg.Logger = in.log
	cfg.OnLogin = func(url string) { say(in.cmd, "To put %s on your tailnet, open %s", cfg.Hostname, url) }
	return tailnet.Open(ctx, cfg)
}
