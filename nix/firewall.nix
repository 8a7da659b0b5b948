# From the values of services.aether to those of networking.firewall, by the
# ports in docs/hosts.md. It uses only builtins, so that it can be tested with no nixpkgs.
cfg:

let
  inherit (builtins) concatMap filter;
  inherit (import ./settings.nix cfg) settings;

  # Aether takes "8000" for 8000.
  number = value: if builtins.isString value then builtins.fromJSON value else value;
  setting = key: default: number (settings.${key} or default);

  httpOffset = 10000;
  maxPort = 65535;
  brokersPerMesh = 100;
  gatewaysPerHost = 10;

  # Port 0 asks for a free one, which cannot be known here. A gateway does so by -1, and 0 closes it.
  span =
    from: count:
    let
      to = from + count - 1;
    in
    if from <= 0 || from > maxPort then
      [ ]
    else
      [
        {
          inherit from;
          to = if to > maxPort then maxPort else to;
        }
      ];

  # A member has one port for both protocols. Some have HTTP on another.
  members = port: count: {
    tcp = span port count;
    udp = span port count;
  };
  stream = port: count: {
    tcp = span port count;
    udp = [ ];
  };
  withHTTP = port: statusPort: count: [
    (members port count)
    (stream (if statusPort != 0 || port == 0 then statusPort else port + httpOffset) count)
  ];

  listed = filter (broker: number broker.id == setting "broker.id" broker.id) (settings.brokers or [ ]);
  entry =
    key: default:
    let
      value = if listed == [ ] then null else (builtins.head listed).${key} or null;
    in
    if value == null then default else number value;
  own = key: default: setting "broker.${key}" (entry key default);

  gateways = portOf: count: map (key: stream (portOf key) count) [
    "mqtt_port"
    "nats_port"
  ];

  # Any component may be placed here. Workloads, and whatever finds its usual
  # port taken, pick from the last range.
  components =
    withHTTP (setting "agent.broker_port" 8000) 0 brokersPerMesh
    ++ withHTTP (setting "bootstrap.port" 7000) 0 1
    ++ [ (members 20000 12000) ]
    ++ gateways (key: setting key 0) gatewaysPerHost;

  byRole = {
    broker = withHTTP (own "port" 8000) (own "status_port" 0) 1 ++ gateways (key: entry key (setting key 0)) 1;
    bootstrap = withHTTP (setting "bootstrap.port" 7000) (setting "bootstrap.status_port" 0) 1;
    agent = [ (members (setting "agent.port" 9010) 1) ] ++ components;
    orchestrator = [ (members (setting "orchestrator.port" 9000) 1) ] ++ components;
  };

  ranges = protocol: concatMap (role: concatMap (use: use.${protocol}) byRole.${role}) cfg.roles;
  single = protocol: map (range: range.from) (filter (range: range.from == range.to) (ranges protocol));
  wide = protocol: filter (range: range.from != range.to) (ranges protocol);
in
{
  allowedTCPPorts = single "tcp";
  allowedUDPPorts = single "udp";
  allowedTCPPortRanges = wide "tcp";
  allowedUDPPortRanges = wide "udp";
}
