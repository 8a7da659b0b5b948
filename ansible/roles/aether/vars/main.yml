---
# What follows from the inventory, and from what tasks have registered.

_aether_bin: /usr/local/bin/aether
_aether_config_file: /etc/aether/config.yaml
_aether_unit_file: /etc/systemd/system/aether.service
_aether_auth_key_file: /etc/aether/tailnet.key
_aether_state_dir: /var/lib/aether
_aether_data_dir: /var/lib/aether/node
# The service rewrites this in a rotation, so it cannot be in /etc.
_aether_key_file: /var/lib/aether/mesh.key
_aether_lib_dir: /usr/local/lib/aether
# New files wait here for the host's turn, so that a reboot or a crash does not put them to use early.
_aether_stage_dir: /usr/local/lib/aether/next
# This exists from the start of a host's change until the mesh has settled with it, and names its brokers.
_aether_unfinished_file: /usr/local/lib/aether/unfinished

_aether_local_dir: "{{ aether_local_dir | expanduser | realpath }}"
_aether_kept_key: "{{ _aether_local_dir }}/mesh.key"
_aether_kept_authority: "{{ _aether_local_dir }}/mesh.pem"

# By the kernel's word, and not the userland's: a static binary needs no libraries.
_aether_platforms:
  x86_64: linux_amd64
  aarch64: linux_arm64
  arm64: linux_arm64
  armv7l: linux_armv7
  armv8l: linux_armv7
_aether_platform: "{{ _aether_platforms[ansible_facts['machine']] }}"
_aether_build: "{{ aether_dist | expanduser | realpath }}/{{ _aether_platform }}/aether"

_aether_role: "{{ 'orchestrator' if inventory_hostname in aether_orchestrators else 'agent' }}"

# Of this host and the orchestrators. Only the inventory goes into it, so that it is the same under --limit.
_aether_addresses: >-
  {%- set addresses = {} -%}
  {%- for name in aether_orchestrators + [inventory_hostname] -%}
  {%-   set usual = 'aether-' ~ name.split('.')[0] | lower | replace('_', '-') if aether_tailnet | bool else hostvars[name].ansible_host | default(name) -%}
  {%-   set _ = addresses.update({name: hostvars[name].aether_address | default(usual)}) -%}
  {%- endfor -%}
  {{ addresses }}
_aether_peers: >-
  {{ aether_orchestrators | map('extract', _aether_addresses) | map('regex_replace', '^(.*:.*)$', '[\1]')
  | map('regex_replace', '$', ':' ~ aether_orchestrator_port) | list }}
_aether_urls: "{{ _aether_peers | map('regex_replace', '^', 'https://') | list }}"

# The role's other variables set these, and aether_settings may not.
_aether_fixed_settings:
  mesh_id: "{{ aether_mesh_id }}"
  host_id: "{{ inventory_hostname }}"
  mesh_key_file: "{{ _aether_key_file }}"
  orchestrator:
    port: "{{ aether_orchestrator_port }}"
    peers: "{{ _aether_peers }}"
    data_dir: "{{ _aether_data_dir }}"
  agent:
    driver: "{{ aether_driver }}"
    data_dir: "{{ _aether_data_dir }}"
  tailnet: "{{ _aether_tailnet_settings | dict2items | selectattr('value') | items2dict if aether_tailnet | bool else {'enabled': false} }}"
_aether_tailnet_settings:
  enabled: true
  auth_key_file: "{{ _aether_auth_key_file }}"
  control_url: "{{ aether_tailnet_control_url }}"
  tags: "{{ aether_tailnet_tags }}"
_aether_given_settings: "{{ aether_settings | combine(aether_host_settings, recursive=true) }}"
_aether_overruled: >-
  {%- set keys = [] -%}
  {%- for key, fixed in _aether_fixed_settings.items() if key in _aether_given_settings -%}
  {%-   set _ = keys.extend(fixed | intersect(_aether_given_settings[key] or []) | map('regex_replace', '^', key ~ '.') if fixed is mapping else [key]) -%}
  {%- endfor -%}
  {{ keys }}

# The environment of the role's own commands.
_aether_cli:
  AETHER_CONTEXT: none
  AETHER_ORCHESTRATOR_URL: "{{ _aether_urls | join(',') }}"
  AETHER_MESH_KEY_FILE: "{{ _aether_key_file }}"
  AETHER_CLIENT_CONNECT_TIMEOUT: 15s
  AETHER_TAILNET_ENABLED: "{{ aether_tailnet | bool | string | lower }}"
  AETHER_TAILNET_AUTH_KEY_FILE: "{{ _aether_auth_key_file if aether_tailnet | bool else '' }}"
  AETHER_TAILNET_CONTROL_URL: "{{ aether_tailnet_control_url }}"
  AETHER_TAILNET_TAGS: "{{ aether_tailnet_tags | join(',') }}"

# From survey.yml.
_aether_checksums: >-
  {{ dict(_aether_files.files | map(attribute='path') | zip(_aether_files.files | map(attribute='checksum', default=''))) }}
_aether_installed: "{{ _aether_bin in _aether_checksums }}"
_aether_targets:
  aether: "{{ _aether_bin }}"
  config.yaml: "{{ _aether_config_file }}"
  aether.service: "{{ _aether_unit_file }}"
# The names of the staged files that differ from those in use. Check mode has staged nothing.
_aether_changes: >-
  {%- set names = [] -%}
  {%- set sums = _aether_checksums -%}
  {%- set staging = {'aether': _aether_staged_binary, 'config.yaml': _aether_staged_config, 'aether.service': _aether_staged_unit} -%}
  {%- for name, target in _aether_targets.items() -%}
  {%-   if sums.get(_aether_stage_dir ~ '/' ~ name, 'none') != sums.get(target) or ansible_check_mode and staging[name] is changed -%}
  {%-     set _ = names.append(name) -%}
  {%-   endif -%}
  {%- endfor -%}
  {{ names }}

# The refusals of a move that are worth a wait: the orchestrator moves and recovers brokers too.
_aether_move_later: cannot move now|wait until that is over|has changed since

# From look.yml.
_aether_mesh: "{{ _aether_listed.stdout | from_json }}"
_aether_drained: "{{ _aether_mesh.hosts.hosts | selectattr('drain') | map(attribute='name') | list }}"
_aether_brokers: "{{ _aether_mesh.brokers | selectattr('managed') | list }}"
_aether_homed_brokers: "{{ _aether_brokers | selectattr('on', 'defined') | list }}"
_aether_away: >-
  {{ _aether_brokers | selectattr('hostname', 'in', _aether_own) | rejectattr('host_id', 'eq', inventory_hostname)
  | map(attribute='hostname') | list }}
_aether_servers: "{{ _aether_brokers | selectattr('address', 'defined') | map(attribute='address') | list }}"
