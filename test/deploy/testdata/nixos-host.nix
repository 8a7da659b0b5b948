# Calls the module's functions for one host, and returns what they give. This is
# no module system: the options are plain values, with no types or priorities.
{ aether, configDir }:
options:

let
  cfg = {
    roles = [ "broker" ];
    settings = { };
    meshKeyFile = null;
    usersFile = null;
    mqttPort = null;
    natsPort = null;
  }
  // options
  // {
    tls = {
      certFile = null;
      keyFile = null;
    }
    // options.tls or { };
    tailnet = {
      enable = false;
      authKeyFile = null;
      controlUrl = null;
      tags = [ ];
      peerTag = null;
    }
    // options.tailnet or { };
  };

  settings = import ../../../nix/settings.nix cfg;

  byRole =
    f:
    builtins.listToAttrs (
      map (role: {
        name = role;
        value = f role;
      }) (if settings.problems == [ ] then cfg.roles else [ ])
    );
in
{
  inherit (settings) problems;
  check = settings.checkScript "$aether";
  configs = byRole settings.configText;
  firewall = import ../../../nix/firewall.nix cfg;
  units = byRole (
    role:
    import ../../../nix/unit.nix cfg {
      inherit aether role;
      configFile = "${configDir}/${role}.json";
    }
  );
}
