---
- name: Read root's context
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", context, show, "{{ aether_mesh_id }}", --json]
  register: _aether_context
  changed_when: false
  failed_when: false
  check_mode: false

- name: Let root's commands find the mesh
  ansible.builtin.command:
    argv: "{{ [_aether_bin, 'context', 'add', aether_mesh_id, '--replace'] + _aether_flags + (_aether_tailnet_flags if aether_tailnet | bool else []) }}"
  vars:
    _aether_saved: "{{ _aether_context.stdout | default('{}', true) | from_json }}"
    _aether_own_servers: >-
      {{ _aether_brokers | selectattr('host_id', 'eq', inventory_hostname) | selectattr('address', 'defined') | map(attribute='address') | list }}
    _aether_nearest_first: "{{ (_aether_own_servers + _aether_servers) | unique | list }}"
    _aether_flags:
      - --server={{ _aether_nearest_first | join(',') }}
      - --orchestrator-url={{ _aether_urls | join(',') }}
      - --mesh-key-file={{ _aether_key_file }}
    _aether_tailnet_flags:
      - --tailnet
      - --tailnet-auth-key-file={{ _aether_auth_key_file }}
      - --tailnet-control-url={{ aether_tailnet_control_url }}
      - --tailnet-tags={{ aether_tailnet_tags | join(',') }}
  changed_when: true
  when: >-
    _aether_saved.servers | default([]) != _aether_nearest_first
    or _aether_saved.orchestrator_urls | default([]) != _aether_urls
    or (_aether_saved.tailnet | default(none) is mapping) != aether_tailnet | bool
    or aether_tailnet | bool and (
    _aether_saved.tailnet.control_url | default('') != aether_tailnet_control_url
    or _aether_saved.tailnet.tags | default([], true) != aether_tailnet_tags)
