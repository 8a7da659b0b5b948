---
# Where the control machine has linux_amd64/aether, linux_arm64/aether and
# linux_armv7/aether, as `make dist` leaves them. Only the hosts' kinds are needed.
aether_dist: "{{ playbook_dir }}/../dist"

# The inventory's hosts that form the mesh, and those of them that are orchestrators.
aether_hosts: "{{ groups['aether'] }}"
aether_orchestrators: >-
  {{ groups['aether_orchestrators'] | default(aether_hosts[:3] if aether_hosts | length >= 3 else aether_hosts[:1]) }}
aether_orchestrator_port: 9000

# Hosts with different ids refuse each other, so choose it before the first run.
aether_mesh_id: lab

# The control machine's copy of the mesh key, the admin's login, backups and former builds.
aether_local_dir: "{{ inventory_dir }}/.aether/{{ aether_mesh_id }}"

# Any keys of Aether's config file. A host's own are merged over those for all.
aether_settings: {}
aether_host_settings: {}

# aether_address, set for a host in the inventory, is the address or name at which
# the others reach it. Without it that is ansible_host, or its name on a tailnet.

# host runs brokers as plain processes, and docker as containers of an engine that is there.
aether_driver: host

# The ports of each host's broker for MQTT and NATS clients, usually 1883 and 4222. 0 leaves one closed.
aether_mqtt_port: 0
aether_nats_port: 0

# A tailnet needs an auth key that can be used again. Keep that in Ansible Vault.
aether_tailnet: false
aether_tailnet_auth_key: ""
aether_tailnet_control_url: ""
aether_tailnet_tags: []

# The first user. aether_admin_replace ends its token, and saves a new one.
aether_admin: admin
aether_admin_replace: false

# The seconds that the mesh has to settle after each step. A new broker copies the whole journal.
aether_timeout: 600

# Whether upgrade.yml goes on without waiting for the mesh to settle, for settings that are to mend it.
aether_force: false

# backup.yml writes to aether_backup_dir, and restore.yml reads aether_backup.
aether_backup_dir: "{{ aether_local_dir }}/backups"
aether_backup: ""

# What drill.yml inflicts. kill: kill -9 of a broker. wipe: that, and the loss of
# its data. host: kill -9 of all of Aether on a host, until the others have taken over.
aether_drill: kill

# Whether teardown.yml and remove-host.yml delete the hosts' data too.
aether_purge: false
