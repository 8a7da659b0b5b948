package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/aether/aether/internal/config"
	"github.com/aether/aether/internal/units"
)

// keyFlag adds a flag that overrides a config key. A word in backquotes in the
// usage names the flag's value.
func keyFlag(cmd *cobra.Command, name, key, usage string) {
	config.Flag(cmd.Flags(), name, key, usage)
}

// trustFlags adds what every command that listens takes.
func trustFlags(cmd *cobra.Command) {
	keyFlag(cmd, "mesh-key-file", "mesh_key_file", "`file` with the mesh key, which turns on TLS and logins")
	keyFlag(cmd, "users-file", "users_file", "`file` of users to start with, as aether init writes it")
	keyFlag(cmd, "tls-cert-file", "tls.cert_file", "PEM `file` with a certificate for browsers (default one that the mesh signs)")
	keyFlag(cmd, "tls-key-file", "tls.key_file", "PEM `file` with that certificate's key")
	keyFlag(cmd, "plaintext-clients", "tls.plaintext_clients", "let clients on a LAN do without TLS")
	keyFlag(cmd, "no-login-from", "no_login_from", "addresses and ranges whose callers are admins with no token, as `cidr,...`")
	keyFlag(cmd, "insecure", "insecure", "with no mesh key, allow listening beyond loopback, where anyone who can reach the port is let in")
	keyFlag(cmd, "mesh-key-copy", "mesh_key_copy", "leave the key file to the agent that keeps it")
	_ = cmd.Flags().MarkHidden("mesh-key-copy") // it has just been added
}

func serverFlag(cmd *cobra.Command) {
	keyFlag(cmd, "server", "server", "brokers to try in order, as `host:port,...` (default $AETHER_SERVER, or 127.0.0.1:8000)")
}

func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

// durationFlag adds a flag that is no config key, and reads 30, 30s and 7d as
// the keys do.
func durationFlag(cmd *cobra.Command, p *time.Duration, name string, value time.Duration, usage string) {
	*p = value
	cmd.Flags().Var((*durationValue)(p), name, usage)
}

type durationValue time.Duration

func (d *durationValue) Set(text string) error {
	value, err := units.ParseDuration(text)
	*d = durationValue(value)
	return err
}

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // which the help leaves out
	}
	return time.Duration(*d).String()
}

func (*durationValue) Type() string { return "duration" }

// seedFlag adds --seed, and leaves *p nil unless it is given.
func seedFlag(cmd *cobra.Command, p **uint64) {
	cmd.Flags().Func("seed", "`number` that makes the random bytes the same on every run", func(text string) error {
		seed, err := strconv.ParseUint(text, 10, 64)
		if negative, negErr := strconv.ParseInt(text, 10, 64); err != nil && negErr == nil {
			seed, err = uint64(negative), nil
		}
		if err != nil {
			return errors.New("it is not a whole number of up to 64 bits")
		}
		*p = &seed
		return nil
	})
}

// publishFlags adds what every command that publishes takes.
func publishFlags(cmd *cobra.Command) {
	keyFlag(cmd, "ack", "client.ack", "`level` to wait for: durable, replicated or accepted (default the broker's default_ack)")
	keyFlag(cmd, "redundancy", "client.redundancy", "`number` of brokers to send each message to")
}
