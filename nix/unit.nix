# From the values of services.aether to those of systemd.services.aether-ROLE. It
# uses only builtins, so that it can be tested with no nixpkgs. A test keeps it in
# step with packaging/aether.service.
cfg:
{
  role,
  aether,
  configFile,
}:

let
  inherit (import ./settings.nix cfg)
    credentials
    credentialsDirectory
    hasAgent
    stateDirectory
    usesDocker
    ;

  only = condition: set: if condition then set else { };
  docker = hasAgent role && usesDocker;
  copies = hasAgent role && credentials != { };

  service = {
    Type = "notify";
    ExecStart = "${aether} ${role} --config ${configFile}${if hasAgent role then " --stop-components" else ""}";
    # A dynamic user would change under components that outlive the unit.
    User = "aether";
    Group = "aether";
    StateDirectory = stateDirectory role;
    StateDirectoryMode = "0700";
    WorkingDirectory = "/var/lib/${stateDirectory role}";
    LoadCredential = map (name: "${name}:${credentials.${name}}") (builtins.attrNames credentials);
    Restart = "on-failure";
    RestartSec = 2;
    WatchdogSec = 30;
    LimitNOFILE = 65536;
  };

  # The components are children of this service. A stop ends them in good order,
  # and they outlive a restart, a crash and the watchdog.
  parent = {
    KillMode = "process";
    KillSignal = "SIGTERM";
    RestartKillSignal = "SIGUSR2";
    OOMPolicy = "continue";
  };

  # systemd takes a unit's credentials away at each restart, but the components
  # go on reading them, to follow a change of keys. So they get copies, in a
  # directory that lasts until the unit is stopped.
  copiesDirectory = {
    RuntimeDirectory = "aether-${role}";
    RuntimeDirectoryMode = "0700";
    RuntimeDirectoryPreserve = "restart";
  };

  # Each copy is replaced at once, since it may be being read. They are left
  # read-only, or `aether key rotate` would save a key that the next start undoes.
  copyCredentials = ''
    copies=${credentialsDirectory role}
    mkdir -p "$copies"
    chmod 0700 "$copies"
    for name in ${toString (builtins.attrNames credentials)}; do
      install -m 0400 "$CREDENTIALS_DIRECTORY/$name" "$copies/.new"
      mv -f "$copies/.new" "$copies/$name"
    done
    chmod 0500 "$copies"
  '';

  hardening = {
    CapabilityBoundingSet = "";
    LockPersonality = true;
    MemoryDenyWriteExecute = true;
    NoNewPrivileges = true;
    PrivateDevices = true;
    PrivateTmp = true;
    ProtectClock = true;
    ProtectControlGroups = true;
    ProtectHome = true;
    ProtectHostname = true;
    ProtectKernelLogs = true;
    ProtectKernelModules = true;
    ProtectKernelTunables = true;
    ProtectProc = "invisible";
    ProtectSystem = "strict";
    RestrictAddressFamilies = [
      "AF_INET"
      "AF_INET6"
      "AF_NETLINK"
      "AF_UNIX"
    ];
    RestrictNamespaces = true;
    RestrictRealtime = true;
    RestrictSUIDSGID = true;
    SystemCallArchitectures = "native";
    SystemCallErrorNumber = "EPERM";
    SystemCallFilter = [ "@system-service" ];
    UMask = "0077";
  };
in
{
  description = "Aether ${role}";
  documentation = [ "https://github.com/aether/aether/blob/main/docs/nixos.md" ];
  wantedBy = [ "multi-user.target" ];
  wants = [ "network-online.target" ];
  after = [ "network-online.target" ] ++ (if docker then [ "docker.service" ] else [ ]);

  # A switch must restart the unit in one step. To stop it would stop its components.
  stopIfChanged = false;

  serviceConfig =
    service
    // hardening
    // only (hasAgent role) parent
    // only copies copiesDirectory
    // only docker { SupplementaryGroups = [ "docker" ]; };
}
// only copies { preStart = copyCredentials; }
