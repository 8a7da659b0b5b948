---
# The defaults are in defaults/main.yml.
argument_specs:
  main:
    short_description: Make the mesh match the inventory, changing hosts that run one at a time.
    options: &options
      aether_dist:
        type: path
        description: The control machine's directory with linux_ARCH/aether.
      aether_hosts:
        type: list
        elements: str
        description: The inventory's hosts that form the mesh.
      aether_orchestrators:
        type: list
        elements: str
        description: Those of them that are orchestrators.
      aether_orchestrator_port:
        type: int
        description: The port of every orchestrator's console and API.
      aether_mesh_id:
        type: str
        description: The name of the mesh.
      aether_local_dir:
        type: path
        description: Where the control machine keeps the key, the admin's login and former builds.
      aether_settings:
        type: dict
        description: Keys of Aether's config file.
      aether_host_settings:
        type: dict
        description: Keys for one host, which are merged over aether_settings.
      aether_address:
        type: str
        description: The address or name at which the other hosts reach this one.
      aether_driver:
        type: str
        choices: [host, docker]
        description: Whether brokers run as plain processes or as containers.
      aether_mqtt_port:
        type: int
        description: The port of each host's broker for MQTT clients, or 0 for none.
      aether_nats_port:
        type: int
        description: The port of each host's broker for NATS clients, or 0 for none.
      aether_tailnet:
        type: bool
        description: Whether the mesh is on a tailnet.
      aether_tailnet_auth_key:
        type: str
        no_log: true
        description: An auth key that can be used again, or an OAuth client secret.
      aether_tailnet_control_url:
        type: str
        description: A control server other than Tailscale's.
      aether_tailnet_tags:
        type: list
        elements: str
        description: The tags that each machine asks for.
      aether_admin:
        type: str
        description: The name of the first user.
      aether_admin_replace:
        type: bool
        description: Whether to end that user's token, and save a new one.
      aether_timeout:
        type: int
        description: The seconds that the mesh has to settle after each step.
      aether_force:
        type: bool
        description: Whether to change each host without waiting for the mesh to settle.
  add:
    short_description: Start the hosts that do not run, and restart none that does.
    options: *options
  upgrade:
    short_description: Stage an upgrade, for a play with serial 1 to finish with the tasks of turn.
    options: *options
  restore:
    short_description: Deploy to empty hosts from a backup.
    options:
      <<: *options
      aether_backup:
        type: path
        description: The backup, on the control machine.
  backup:
    short_description: Save the mesh on the control machine.
    options:
      aether_backup_dir:
        type: path
        description: Where to.
  drill:
    short_description: Inflict a fault under load, and check that nothing acked was lost.
    options:
      aether_drill:
        type: str
        choices: [kill, wipe, host]
        description: The fault.
  remove:
    short_description: Drain the play's one host, and take it out of the mesh.
    options: &purge
      aether_purge:
        type: bool
        description: Whether to delete the data too.
  teardown:
    short_description: Stop and uninstall Aether.
    options: *purge
