# From the values of services.aether to each role's config file, and to what is
# wrong with them. It uses only builtins, so that it can be tested with no nixpkgs.
cfg:

let
  inherit (builtins)
    any
    attrNames
    concatMap
    elem
    filter
    isAttrs
    length
    listToAttrs
    ;

  when = condition: values: if condition then values else [ ];
  has = role: elem role cfg.roles;

  # Aether reads `a.b = 1` and `"a.b" = 1` alike, and null as unset.
  flatten =
    let
      leaves =
        prefix: set:
        concatMap (
          name:
          let
            value = set.${name};
          in
          if isAttrs value && !(value ? outPath) then
            leaves "${prefix}${name}." value
          else
            when (value != null) [
              {
                name = prefix + name;
                inherit value;
              }
            ]
        ) (attrNames set);
    in
    set: listToAttrs (leaves "" set);

  given = flatten cfg.settings;
  settings =
    given
    // flatten {
      mqtt_port = cfg.mqttPort;
      nats_port = cfg.natsPort;
    };

  # The files that reach a unit as credentials, each named after its key.
  credentials = flatten {
    mesh_key_file = cfg.meshKeyFile;
    users_file = cfg.usersFile;
    tls.cert_file = cfg.tls.certFile;
    tls.key_file = cfg.tls.keyFile;
    tailnet.auth_key_file = if cfg.tailnet.enable then cfg.tailnet.authKeyFile else null;
  };

  tailnet = flatten {
    tailnet.enabled = true;
    tailnet.control_url = cfg.tailnet.controlUrl;
    tailnet.tags = cfg.tailnet.tags;
    tailnet.peer_tag = cfg.tailnet.peerTag;
  };

  hasAgent = role: role == "agent" || role == "orchestrator";
  stateDirectory = role: "aether/${role}";

  # unit.nix says why an agent reads copies.
  credentialsDirectory =
    role: if hasAgent role then "/run/aether-${role}/credentials" else "/run/credentials/aether-${role}.service";

  place =
    role:
    let
      directory = "/var/lib/${stateDirectory role}";
    in
    {
      broker.data_dir = directory;
      agent."agent.data_dir" = directory;
      orchestrator."orchestrator.data_dir" = directory;
      bootstrap."tailnet.dir" = "${directory}/tailnet";
    }
    .${role};

  use = option: "use services.aether.${option}";
  fixed = "each role keeps its data under /var/lib/aether, where you can mount a disk";
  forClients = "only clients read it, and the Nix store is no place for a token (see `aether context`)";
  reserved = {
    mqtt_port = use "mqttPort";
    nats_port = use "natsPort";
    mesh_key_file = use "meshKeyFile";
    users_file = use "usersFile";
    "tls.cert_file" = use "tls.certFile";
    "tls.key_file" = use "tls.keyFile";
    "tailnet.enabled" = use "tailnet.enable";
    "tailnet.auth_key" = use "tailnet.authKeyFile";
    "tailnet.auth_key_file" = use "tailnet.authKeyFile";
    "tailnet.control_url" = use "tailnet.controlUrl";
    "tailnet.tags" = use "tailnet.tags";
    "tailnet.peer_tag" = use "tailnet.peerTag";
    "tailnet.dir" = fixed;
    data_dir = fixed;
    "agent.data_dir" = fixed;
    "orchestrator.data_dir" = fixed;
    server = forClients;
    token = forClients;
    token_file = forClients;
  };

  brokers = settings.brokers or [ ];
  agentHasSeed =
    settings.join or settings."orchestrator.peers" or [ ] != [ ]
    || cfg.tailnet.enable && cfg.tailnet.peerTag != null;
in
{
  inherit
    credentials
    credentialsDirectory
    hasAgent
    settings
    stateDirectory
    ;

  usesDocker = any hasAgent cfg.roles && settings."agent.driver" or "host" == "docker";

  # JSON is YAML.
  configText =
    role:
    builtins.toJSON (
      settings
      // (if cfg.tailnet.enable then tailnet else { })
      // builtins.mapAttrs (name: _: "${credentialsDirectory role}/${name}") credentials
      // place role
    );

  # Checks the file $target. A warning fails too: no one would see it, and the
  # usual one is of a unit that will refuse to start.
  checkScript = aether: ''
    if ! complaints=$(${aether} config check "$target" 2>&1 >/dev/null) || [ -n "$complaints" ]; then
      echo "services.aether: $complaints" >&2
      exit 1
    fi
  '';

  # What `aether config check` cannot know, or would learn only once a secret was in the store.
  problems =
    map (key: "services.aether.settings.${key} cannot be set: ${reserved.${key}}.") (
      filter (key: given ? ${key}) (attrNames reserved)
    )
    ++ when (any (broker: broker.data_dir or null != null) brokers) [
      "services.aether.settings.brokers cannot have a data_dir: ${fixed}."
    ]
    ++ when (has "orchestrator" && has "agent") [
      "services.aether.roles: an orchestrator has an agent built in, so leave out \"agent\"."
    ]
    ++ when (has "bootstrap" && any hasAgent cfg.roles) [
      "services.aether.roles: an orchestrator or agent runs bootstrap nodes itself, so leave out \"bootstrap\"."
    ]
    ++ when (has "broker" && any hasAgent cfg.roles && (settings ? mqtt_port || settings ? nats_port)) [
      "services.aether: the brokers of both roles would want mqttPort and natsPort, so leave out \"broker\", or give it its ports in settings.brokers."
    ]
    ++ when (has "broker" && length brokers > 1 && !(settings ? "broker.id")) [
      "services.aether.settings.broker.id must say which of settings.brokers this host is."
    ]
    ++ when (has "agent" && !agentHasSeed) [
      "services.aether: an agent needs settings.join, settings.orchestrator.peers or tailnet.peerTag."
    ]
    ++ when (cfg.tailnet.enable && cfg.meshKeyFile == null) [
      "services.aether.tailnet needs meshKeyFile: being on the tailnet gives no rights."
    ];
}
