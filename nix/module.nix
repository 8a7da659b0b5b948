{
  config,
  lib,
  pkgs,
  ...
}:

let
  inherit (lib) mkOption types;

  cfg = config.services.aether;
  settings = import ./settings.nix cfg;

  configFile =
    role:
    pkgs.writeTextFile {
      name = "aether-${role}.json";
      text = settings.configText role;
      checkPhase = lib.optionalString (pkgs.stdenv.buildPlatform.canExecute pkgs.stdenv.hostPlatform) (
        settings.checkScript (lib.getExe cfg.package)
      );
    };

  unit =
    role:
    lib.nameValuePair "aether-${role}" (
      import ./unit.nix cfg {
        inherit role;
        aether = lib.getExe cfg.package;
        configFile = configFile role;
      }
    );

  gatewayOption =
    protocol: example:
    mkOption {
      type = types.nullOr types.port;
      default = null;
      inherit example;
      description = ''
        The port of this host's broker for ${protocol} clients, which is closed
        with null. Further brokers of an orchestrator or agent take the next ports.
      '';
    };

  credentialOption =
    example: description:
    mkOption {
      type = types.nullOr (
        types.pathWith {
          absolute = true;
          inStore = false;
        }
      );
      default = null;
      inherit example;
      description = ''
        ${description}

        systemd reads it as a credential when a unit starts, so only root needs
        access to it, and a change takes a restart.
      '';
    };
in
{
  options.services.aether = {
    enable = lib.mkEnableOption "Aether, a pub-sub broker mesh";

    package = lib.mkPackageOption pkgs "aether" { };

    roles = mkOption {
      type = types.nonEmptyListOf (
        types.enum [
          "agent"
          "bootstrap"
          "broker"
          "orchestrator"
        ]
      );
      default = [ "broker" ];
      example = [ "orchestrator" ];
      description = ''
        What this host runs, each as the unit `aether-ROLE.service`.

        - `broker`: one broker, which systemd keeps running.
        - `orchestrator`: the console and the API. It starts brokers here and on
          agents' hosts, and replaces those that die.
        - `agent`: runs brokers for the orchestrators.
        - `bootstrap`: a member with no data, as a fixed address to join.
      '';
    };

    settings = mkOption {
      inherit (pkgs.formats.json { }) type;
      default = { };
      example = {
        broker.id = 2;
        broker.host = "0.0.0.0";
        join = [ "192.0.2.1:8000" ];
        retention.bytes = "20GiB";
      };
      description = ''
        Aether's [configuration](https://github.com/aether/aether/blob/main/docs/configuration.md),
        for all of this host's roles. It is checked when the system is built.
        Secrets and data directories cannot be set here.
      '';
    };

    mqttPort = gatewayOption "MQTT" 1883;

    natsPort = gatewayOption "NATS" 4222;

    meshKeyFile = credentialOption "/run/secrets/aether-mesh-key" ''
      The mesh key, as {command}`aether key new` writes it, and the same on every
      host. It turns on TLS and logins, and is needed to listen beyond loopback.
    '';

    usersFile = credentialOption "/run/secrets/aether-users" ''
      The users to start with, as {command}`aether init` writes them.
    '';

    tls = {
      certFile = credentialOption "/var/lib/acme/aether.example.org/fullchain.pem" ''
        A PEM certificate for browsers, in place of the one that the mesh signs.
      '';

      keyFile = credentialOption "/var/lib/acme/aether.example.org/key.pem" ''
        The key of {option}`services.aether.tls.certFile`.
      '';
    };

    tailnet = {
      enable = lib.mkEnableOption "" // {
        description = ''
          Whether each of Aether's processes joins a tailnet as a machine of its
          own. This does not use {option}`services.tailscale`.
        '';
      };

      authKeyFile = credentialOption "/run/secrets/aether-tailnet-key" ''
        A reusable auth key, or an OAuth client secret. With none, each new
        process logs a login link, and its unit is not ready until that is followed.
      '';

      controlUrl = mkOption {
        type = types.nullOr types.str;
        default = null;
        example = "https://headscale.example.org";
        description = "A control server to use in place of Tailscale's.";
      };

      tags = mkOption {
        type = types.listOf types.str;
        default = [ ];
        example = [ "tag:aether" ];
        description = "The tags to ask for. An OAuth client secret needs one.";
      };

      peerTag = mkOption {
        type = types.nullOr types.str;
        default = null;
        example = "tag:aether";
        description = "The tag by which to find the mesh, in place of addresses.";
      };
    };

    openFirewall = mkOption {
      type = types.bool;
      default = false;
      description = ''
        Whether to open the ports of this host's roles. For an orchestrator or
        agent, that takes in those of brokers 1 to 100, and 20000 to 31999, from
        which its other components pick, and ten from each of `mqttPort` and
        `natsPort`. A tailnet needs none of them.
      '';
    };
  };

  config = lib.mkIf cfg.enable {
    assertions =
      map (message: {
        assertion = false;
        inherit message;
      }) settings.problems
      ++ [
        {
          assertion = settings.usesDocker -> config.virtualisation.docker.enable;
          message = "services.aether: the docker driver needs virtualisation.docker.enable.";
        }
      ];

    environment.systemPackages = [ cfg.package ];

    networking.firewall = lib.mkIf cfg.openFirewall (import ./firewall.nix cfg);

    systemd.services = lib.listToAttrs (map unit cfg.roles);

    users.groups.aether = { };
    users.users.aether = {
      description = "Aether";
      group = "aether";
      isSystemUser = true;
    };
  };
}
